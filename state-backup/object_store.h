#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "state-backup/repository.h"

namespace millrace::backup {

class NotFound : public Error {
  using Error::Error;
};

// The same call may succeed if it is made again.
class Transient : public Error {
  using Error::Error;
};

// A flat space of objects, in which a listing shows every write and delete that has returned. Threads may share one.
// Each call makes one attempt, and throws Error.
class ObjectStore {
 public:
  static constexpr std::size_t kPartBytes = std::size_t{8} << 20U;

  // Gives the object's next `bytes` bytes, never more than kPartBytes. They are needed only until the next call.
  using Source = std::function<std::string_view(std::size_t bytes)>;
  using Sink = std::function<void(std::string_view piece)>;

  virtual ~ObjectStore() = default;

  // Readers see the whole object or none.
  virtual void put(const std::string& key, std::uint64_t bytes, const Source& source, const Cancelled& cancelled) = 0;

  // If it throws, what `sink` was given means nothing.
  virtual void get(const std::string& key, const Sink& sink, const Cancelled& cancelled) = 0;

  // The sizes of the objects below `folder`, which is empty or ends in a slash, by the rest of their keys.
  virtual std::map<std::string, std::uint64_t> list(const std::string& folder, const Cancelled& cancelled) = 0;

  // An object that is not there is no error.
  virtual void remove(const std::string& key, const Cancelled& cancelled) = 0;

 protected:
  static constexpr std::size_t kMaxListed = 200'000;
};

// On a volume that all workers share.
std::unique_ptr<ObjectStore> open_folder_store(const std::filesystem::path& root);

struct S3Location {
  std::string bucket;
  std::string prefix;    // Empty, or ends in a slash.
  std::string endpoint;  // Empty for AWS itself.
  std::string region;
  bool instance_metadata = false;
};

// Credentials are those of identity::aws_environment; else, if asked for, the instance's. It trusts the authorities of
// the StoreSecret, or else those in AWS_CA_BUNDLE, or else the system's.
std::unique_ptr<ObjectStore> open_s3_store(const S3Location& location);

struct AzureLocation {
  std::string container;
  std::string prefix;    // Empty, or ends in a slash.
  std::string endpoint;  // The storage account's.
  bool instance_metadata = false;
};

// Credentials are the StoreSecret's AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN; else the workload identity in
// AZURE_FEDERATED_TOKEN_FILE; else, if asked for, the node's managed identity.
std::unique_ptr<ObjectStore> open_azure_store(const AzureLocation& location);

// The one that `settings` name, below `folder` of its prefix. Throws std::invalid_argument if they cannot work.
std::unique_ptr<ObjectStore> open_store(const spec::Snapshots& settings, const std::string& folder);

struct RepositoryLimits {
  int keep = 3;
  std::uint64_t upload_bytes_per_second = 0;  // 0 for no limit.
};

// The repository of one app, on a store that holds nothing else.
std::unique_ptr<Repository> make_repository(std::shared_ptr<ObjectStore> store, const RepositoryLimits& limits,
                                            FileCheck check = {});

}  // namespace millrace::backup
