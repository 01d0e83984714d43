#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include "worker/state/task_state.h"

namespace millrace::state {

class DamageFlag;

// Copies a task's committed state on disk. Threads may share it, and commits go on while it works.
class Checkpointer {
 public:
  virtual ~Checkpointer() = default;

  // Makes `folder`, which must not exist and should be on the state's file system, so that files can be hard links. It
  // has no subfolders, and TaskState::open takes it as a task's folder. Returns each store's position in the copy; a
  // store that is not in RocksDB is left out of it, and has the default position.
  //
  // A copy that would be mostly new files anyway is compacted first, which takes seconds per GiB, so that later ones
  // share its files. Closing the state cuts that short; then, as afterwards, it throws StoreUnavailable.
  [[nodiscard]] virtual std::vector<StorePosition> write(const std::filesystem::path& folder) const = 0;

  // Writes what RocksDB holds in memory to its files, and waits for that. It leaves `freeze` little to do.
  virtual void flush() const = 0;

  // As `write`, but it compacts nothing, and so is quick. Nothing may be committed meanwhile.
  virtual void freeze(const std::filesystem::path& folder) const = 0;

  // Gives each of a store's entries that has not expired, as its changelog would have it. Commits wait meanwhile.
  virtual void export_entries(std::size_t store, ChangelogWriter& writer) const = 0;

  // The state's own. Whoever finds a copy's file damaged raises it, since that is the state's file too.
  [[nodiscard]] virtual DamageFlag& damage() const = 0;
};

}  // namespace millrace::state
