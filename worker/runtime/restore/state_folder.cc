#include "worker/runtime/restore/state_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <tuple>

#include "worker/assignment/control_record.h"
#include "worker/runtime/config/errors.h"

namespace millrace::runtime {
namespace {

namespace fs = std::filesystem;

// One decimal number. The name carries the format's version.
constexpr const char* kHintFile = "offset-hint.v1";

class DiskFolder final : public StateFolder {
 public:
  DiskFolder(fs::path folder, std::shared_ptr<state::Resources> resources);
  ~DiskFolder() override { close(lock_); }

  [[nodiscard]] std::unique_ptr<state::TaskState> open(const fs::path& folder,
                                                       std::vector<state::StoreDefinition> stores) const override {
    return state::TaskState::open(resources_, folder, std::move(stores));
  }
  void note_offset(const fs::path& folder, std::int64_t offset) const override;
  [[nodiscard]] std::map<assignment::TaskId, std::int64_t> list_tasks() const override;
  void remove_copy(const fs::path& folder) const override;

 private:
  std::shared_ptr<state::Resources> resources_;
  int lock_ = -1;
};

DiskFolder::DiskFolder(fs::path folder, std::shared_ptr<state::Resources> resources)
    : StateFolder(std::move(folder)), resources_(std::move(resources)) {
  std::error_code error;
  fs::create_directories(path() / "tasks", error);
  if (!error) lock_ = ::open((path() / "lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  if (lock_ < 0) {
    throw Fatal("StateFolder",
                fmt::format("cannot write to {}: {}; give another --state-dir", path().string(),
                            (error ? error : std::error_code(errno, std::generic_category())).message()));
  }
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0) {
    close(lock_);
    throw Fatal("StateFolder",
                fmt::format("another worker is using {}; give each worker its own --state-dir", path().string()));
  }
  fs::remove_all(scratch(), error);
  fs::create_directory(scratch(), error);
}

void DiskFolder::note_offset(const fs::path& folder, std::int64_t offset) const {
  // In place: a file system may wait for the disk when a file is truncated, and stream threads call this.
  const int file = ::open((folder / kHintFile).c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0644);
  if (file < 0) return;
  const std::string text = fmt::format("{:<20}\n", offset);
  std::ignore = write(file, text.data(), text.size());
  close(file);
}

std::map<assignment::TaskId, std::int64_t> DiskFolder::list_tasks() const {
  std::map<assignment::TaskId, std::int64_t> tasks;
  for (const fs::directory_entry& entry : fs::directory_iterator(path() / "tasks")) {
    const auto task = assignment::parse_task_id(entry.path().filename().string());
    if (!task) continue;
    std::int64_t offset = 0;
    std::ifstream(entry.path() / kHintFile) >> offset;
    // Any copy counts for more than none.
    tasks[*task] = std::max<std::int64_t>(offset, 1);
  }
  return tasks;
}

void DiskFolder::remove_copy(const fs::path& folder) const {
  static std::atomic<std::uint64_t> removals = 0;
  if (!fs::exists(folder)) return;
  const fs::path trash = scratch() / fmt::format("trash.{}", ++removals);
  fs::create_directories(scratch());
  fs::rename(folder, trash);
  fs::remove_all(trash);
}

}  // namespace

fs::path StateFolder::of_task(const assignment::TaskId& task) const {
  return path_ / "tasks" / assignment::to_string(task);
}

fs::path StateFolder::for_download(const assignment::TaskId& task) const {
  return scratch() / assignment::to_string(task);
}

fs::path StateFolder::of_global(const std::string& store) const { return path_ / "global" / store; }

std::unique_ptr<StateFolder> lock_state_folder(fs::path path, std::shared_ptr<state::Resources> resources) {
  return std::make_unique<DiskFolder>(std::move(path), std::move(resources));
}

}  // namespace millrace::runtime
