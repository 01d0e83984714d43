#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/scheduler.h"
#include "worker/runtime/restore/state_folder.h"
#include "worker/state/task_state.h"

namespace millrace::runtime {

// One task's state, open. It passes between the restorer and a stream thread, and only its holder touches it.
class Replica {
 public:
  // `folder` is one of `root`'s, or empty to keep it in memory. What cannot be opened for damage is removed first.
  Replica(const StateFolder& root, const TimeSource& clock, std::filesystem::path folder,
          const std::vector<state::StoreDefinition>& stores);
  // Drops what is not committed, and writes the rest to disk. A copy that was found damaged is removed instead.
  ~Replica();
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  [[nodiscard]] state::TaskState& state() const { return *state_; }

  // What was wrong with the copy that was removed at the open, if one was.
  [[nodiscard]] const std::optional<std::string>& damage_at_open() const { return damage_at_open_; }

  // The sum of its stores' changelog offsets: of two copies, the greater is further along.
  [[nodiscard]] std::int64_t offset() const;

  // Starts a write to disk if there is anything new, at most once a minute unless `now`. A crash replays what came
  // after. Call it often: it throws state::StateDamaged once any thread has found the copy so.
  void persist(bool now = false);

  // Drops what is not committed and starts a write to disk, so that the next holder finds it as if it had just been
  // opened. Returns false if it must be closed instead: it is damaged, the disk fails, or it has no folder.
  [[nodiscard]] bool prepare_for_reuse();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  [[nodiscard]] std::unique_ptr<state::TaskState> open(const std::vector<state::StoreDefinition>& stores);
  void write_hint() const;

  const StateFolder& root_;
  const TimeSource& clock_;
  std::filesystem::path folder_;
  std::size_t stores_;
  std::optional<std::string> damage_at_open_;
  std::unique_ptr<state::TaskState> state_;
  std::shared_ptr<const state::Checkpointer> checkpointer_ = state_->checkpointer();
  Millis persisted_at_;
};

}  // namespace millrace::runtime
