#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "worker/assignment/protocol.h"
#include "worker/state/task_state.h"

namespace millrace::runtime {

class StateFolder;

// One task's state, open. It passes between the restorer and a stream thread, and only its holder touches it.
class Replica {
 public:
  // `folder` is one of `root`'s, or empty to keep it in memory. What cannot be opened for damage is removed first.
  Replica(const StateFolder& root, const std::shared_ptr<state::Resources>& resources, std::filesystem::path folder,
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

 private:
  [[nodiscard]] std::unique_ptr<state::TaskState> open(const std::shared_ptr<state::Resources>& resources,
                                                       const std::vector<state::StoreDefinition>& stores);
  void write_hint() const;

  const StateFolder& root_;
  std::filesystem::path folder_;
  std::size_t stores_;
  std::optional<std::string> damage_at_open_;
  std::unique_ptr<state::TaskState> state_;
  std::shared_ptr<const state::Checkpointer> checkpointer_ = state_->checkpointer();
  Millis persisted_at_;
};

// An app's folder on this worker's disk: tasks/TASK, global/STORE, and scratch/ for what is on its way in or out. It is
// locked against other workers.
class StateFolder {
 public:
  // Throws Fatal if it cannot be made, or another worker has it.
  explicit StateFolder(std::filesystem::path path);
  ~StateFolder();
  StateFolder(const StateFolder&) = delete;
  StateFolder& operator=(const StateFolder&) = delete;

  [[nodiscard]] std::filesystem::path of_task(const assignment::TaskId& task) const;
  [[nodiscard]] std::filesystem::path of_global(const std::string& store) const;

  // Emptied at each start.
  [[nodiscard]] std::filesystem::path scratch() const { return path_ / "scratch"; }
  // Where a checkpoint may be made, and a snapshot downloaded to. Neither exists.
  [[nodiscard]] std::filesystem::path for_upload() const { return scratch() / "upload"; }
  [[nodiscard]] std::filesystem::path for_download(const assignment::TaskId& task) const;

  void replace_with_download(const assignment::TaskId& task) const;

  // The tasks that have state here, with Replica::offset as it was last noted. Only a hint for the planner: it spares
  // opening every store.
  [[nodiscard]] std::map<assignment::TaskId, std::int64_t> list_tasks() const;

  // Leaves all of the task's state or none of it, even if the process dies meanwhile.
  void remove(const assignment::TaskId& task) const { remove_copy(of_task(task)); }
  // The same for a task's or a global table's folder. Threads may call it at once.
  void remove_copy(const std::filesystem::path& folder) const;

 private:
  std::filesystem::path path_;
  int lock_ = -1;
};

}  // namespace millrace::runtime
