#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include "worker/assignment/protocol.h"

namespace millrace::runtime {

// An app's folder on this worker's disk: tasks/TASK, global/STORE, and scratch/ for what is on its way in or out. It is
// locked against other workers.
class StateFolder {
 public:
  // Throws Fatal if it cannot be made, or another worker has it.
  explicit StateFolder(std::filesystem::path path);
  ~StateFolder();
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

  // For `list_tasks`.
  static void note_offset(const std::filesystem::path& folder, std::int64_t offset);

  // The tasks that have state here, with Replica::offset as it was last noted. Only a hint for the assignor: it spares
  // opening every store.
  [[nodiscard]] std::map<assignment::TaskId, std::int64_t> list_tasks() const;

  // Removes a task's or a global table's folder, which must not be open. It leaves all of it or none, even if the
  // process dies meanwhile. Threads may call it at once.
  void remove_copy(const std::filesystem::path& folder) const;

 private:
  std::filesystem::path path_;
  int lock_ = -1;
};

}  // namespace millrace::runtime
