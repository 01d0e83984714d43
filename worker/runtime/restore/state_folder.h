#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "worker/assignment/protocol.h"
#include "worker/state/task_state.h"

namespace millrace::runtime {

// Where a worker keeps an app's state: tasks/TASK, global/STORE, and scratch/ for what is on its way in or out.
class StateFolder {
 public:
  virtual ~StateFolder() = default;
  StateFolder(const StateFolder&) = delete;
  StateFolder& operator=(const StateFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path of_task(const assignment::TaskId& task) const;
  [[nodiscard]] std::filesystem::path of_global(const std::string& store) const;

  // Emptied at each start.
  [[nodiscard]] std::filesystem::path scratch() const { return path_ / "scratch"; }
  // Where a checkpoint may be made, and a snapshot downloaded to. Neither exists.
  [[nodiscard]] std::filesystem::path for_upload() const { return scratch() / "upload"; }
  [[nodiscard]] std::filesystem::path for_download(const assignment::TaskId& task) const;

  // A task's or a global table's folder. Throws as state::TaskState::open does.
  [[nodiscard]] virtual std::unique_ptr<state::TaskState> open(const std::filesystem::path& folder,
                                                               std::vector<state::StoreDefinition> stores) const = 0;

  // For `list_tasks`.
  virtual void note_offset(const std::filesystem::path& folder, std::int64_t offset) const = 0;

  // The tasks that have state here, with Replica::offset as it was last noted. Only a hint for the assignor: it spares
  // opening every store.
  [[nodiscard]] virtual std::map<assignment::TaskId, std::int64_t> list_tasks() const = 0;

  // Removes a task's or a global table's folder, which must not be open. It leaves all of it or none, even if the
  // process dies meanwhile. Threads may call it at once.
  virtual void remove_copy(const std::filesystem::path& folder) const = 0;

 protected:
  explicit StateFolder(std::filesystem::path path) : path_(std::move(path)) {}

 private:
  std::filesystem::path path_;
};

// The one on the disk, locked against other workers. Throws Fatal if it cannot be made, or another worker has it.
std::unique_ptr<StateFolder> lock_state_folder(std::filesystem::path path, std::shared_ptr<state::Resources> resources);

}  // namespace millrace::runtime
