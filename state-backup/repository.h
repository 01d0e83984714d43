#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/base/clock.h"

namespace millrace::spec {
struct Snapshots;
}

// Snapshots of tasks' state in an object store. docs/snapshots.md gives the format.
namespace millrace::backup {

// The object store failed, or holds something that cannot be used. The message says which, and holds no secret.
class Error : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A file that was to go into a snapshot has failed its check.
class DamagedFile : public Error {
  using Error::Error;
};

// Says what is wrong with a file's content, if anything. A checksum cannot tell if it came about before that was taken.
// Threads call it at once.
using FileCheck = std::function<std::optional<std::string>(const std::filesystem::path& file)>;

// One of the task's stores, as it is in a snapshot.
struct StoreState {
  std::string name;
  std::string definition;  // Opaque here. State fits only a store with the same text.
  std::string topic_id;    // Of its changelog.
  std::int64_t offset = 0;
  Millis caught_up_at_ms = 0;
  bool operator==(const StoreState&) const = default;
};

struct File {
  std::string name;    // In the task's folder; never a path.
  std::string object;  // Below the task's prefix.
  std::uint64_t bytes = 0;
  std::string checksum;
  bool operator==(const File&) const = default;
};

struct Manifest {
  std::string id;  // Unique. Later snapshots sort later.
  std::string task;
  Millis taken_at_ms = 0;
  std::set<std::string> labels;  // The names of the requests that it answers.
  std::vector<StoreState> stores;
  std::vector<File> files;
  std::uint64_t uploaded_bytes = 0;  // The files that were not in the store already.
  std::string cluster_id;            // Of Kafka. An app of the same id on another cluster may share the folder.
  bool files_checked = false;  // Each has passed the uploader's FileCheck, with the content that its checksum is of.

  [[nodiscard]] std::uint64_t bytes() const;
};

struct Listing {
  std::vector<Manifest> snapshots;      // Newest first.
  std::vector<std::string> unreadable;  // For each manifest that was passed over, its id and why.
};

// Asked often, from any thread. Once it is true the call throws Error, once a silent store has timed out.
using Cancelled = std::function<bool()>;

// The labels whose snapshots must stay. It is asked after the snapshots were listed, so an answer that is up to date
// covers them all. It may throw.
using Pins = std::function<std::set<std::string>()>;

// One app's snapshots. Threads may share it. Calls block, retry for a few seconds at most, and throw Error.
class Repository {
 public:
  // Does no I/O. Credentials come from the environment. Throws std::invalid_argument for settings that cannot work.
  // `check` sees each file that is new to an upload, and each that is downloaded unless its uploader has checked it.
  static std::unique_ptr<Repository> open(const spec::Snapshots& settings, const std::string& application_id,
                                          FileCheck check = {});
  virtual ~Repository() = default;

  // Uploads the files in `folder`, which must not change meanwhile, within the bandwidth limit. `draft` gives the task,
  // time, labels and stores. Readers see all of the snapshot or none. Several workers may upload one task at once.
  // Throws DamagedFile, and leaves no snapshot, if a file fails its check.
  virtual Manifest upload(Manifest draft, const std::filesystem::path& folder, const Cancelled& cancelled) = 0;

  virtual std::vector<std::string> tasks() = 0;
  virtual Listing list(const std::string& task, const Cancelled& cancelled) = 0;

  // Creates `folder` with the snapshot's files, checked. After a failure it may hold anything. A stored file whose
  // content is wrong is removed, so that later snapshots do not share it.
  virtual void download(const Manifest& snapshot, const std::filesystem::path& folder, const Cancelled& cancelled) = 0;

  // Reads every file and checks it, keeping nothing.
  virtual void verify(const Manifest& snapshot, const Cancelled& cancelled) = 0;

  // Removes all but the cluster's newest few snapshots and its pinned ones, and then the files that no snapshot and no
  // upload in flight needs. It is safe beside uploads and other collections, on any worker.
  virtual void collect(const std::string& task, const std::string& cluster_id, const Pins& pins,
                       const Cancelled& cancelled) = 0;

  // Removes the cluster's snapshots of the task, and nothing in any other folder. None of its workers may be running.
  virtual void erase(const std::string& task, const std::string& cluster_id, const Cancelled& cancelled) = 0;
};

}  // namespace millrace::backup
