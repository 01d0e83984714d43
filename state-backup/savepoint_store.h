#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "state-backup/savepoint.h"
#include "state-backup/transfer.h"

namespace millrace::backup {

// One app's savepoints. They share no file with each other or with snapshots, and retention never sees them. Each
// attempt at one writes to a folder of its own. Threads may share it. Calls block, and throw Error.
class SavepointStore {
 public:
  // Does no I/O. Throws std::invalid_argument for settings that cannot work.
  SavepointStore(const spec::Snapshots& settings, const std::string& application_id);
  // On a store that holds nothing else.
  SavepointStore(std::shared_ptr<ObjectStore> store, std::uint64_t upload_bytes_per_second)
      : transfer_(std::move(store), upload_bytes_per_second) {}

  // Of `savepoint`, these two need only the name and the attempt.
  File put_file(const Savepoint& savepoint, const SavedTask& task, const std::filesystem::path& path,
                const Cancelled& cancelled);
  // Checks the file, and writes it to `path` unless that is empty.
  void get_file(const Savepoint& savepoint, const SavedTask& task, const File& file, const std::filesystem::path& path,
                const Cancelled& cancelled);

  // Once all its files are stored.
  void put_part(const Savepoint& part, std::size_t number, const Cancelled& cancelled);

  // Joins the attempt's parts, which makes the savepoint exist.
  Savepoint complete(const std::string& name, const std::string& attempt, std::size_t parts,
                     const Cancelled& cancelled);

  // Of several attempts that were completed, the last by name.
  std::optional<Savepoint> find(const std::string& name, const Cancelled& cancelled);

  std::vector<std::string> names(const Cancelled& cancelled);

  // Removes those attempts at a savepoint that `which` picks. One that can be found is whole throughout.
  void erase(const std::string& name, const std::function<bool(std::string_view attempt)>& which,
             const Cancelled& cancelled);

 private:
  Savepoint read(const std::string& key, const std::string& name, const std::string& attempt,
                 const Cancelled& cancelled);

  Transfer transfer_;
};

}  // namespace millrace::backup
