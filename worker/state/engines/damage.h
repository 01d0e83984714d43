#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>

#include "common/base/guarded.h"
#include "worker/state/engines/store_unavailable.h"

namespace millrace::state {

// A copy's files do not hold what was written to them, so it must be dropped and restored. A disk that is full, or that
// fails a read or a write, is not this: a new copy would fare no better.
class StateDamaged : public StoreUnavailable {
 public:
  // `folder` may be empty where it is not known.
  StateDamaged(const std::string& folder, const std::string& why)
      : StoreUnavailable("the local state" + (folder.empty() ? "" : " in " + folder) + " is damaged: " + why) {}
};

// Whether a copy has been found damaged. Any thread may find that, also one that cannot act on it, such as a query's or
// a compaction's. The copy's owner asks from time to time.
class DamageFlag {
 public:
  explicit DamageFlag(std::string folder) : folder_(std::move(folder)) {}

  // The first reason is kept.
  void raise(const std::string& why);
  [[nodiscard]] bool raised() const { return raised_; }
  // Throws StateDamaged.
  void throw_if_raised() const;

 private:
  std::string folder_;
  Guarded<std::string> why_;
  std::atomic<bool> raised_ = false;
};

// Reads all of a checkpoint's file, if it is a table, and says what is wrong with it. Throws std::runtime_error if the
// disk fails.
std::optional<std::string> find_damage(const std::filesystem::path& file);

// Ask before RocksDB opens a folder: it loops for ever on a MANIFEST record whose type has turned into a log's.
std::optional<std::string> find_manifest_damage(const std::filesystem::path& folder);

}  // namespace millrace::state
