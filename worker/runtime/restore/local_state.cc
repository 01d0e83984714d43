#include "worker/runtime/restore/local_state.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <fstream>

#include "common/base/log.h"
#include "worker/assignment/control_record.h"
#include "worker/runtime/config/errors.h"
#include "worker/state/checkpointer.h"
#include "worker/state/damage.h"

namespace millrace::runtime {
namespace {

namespace fs = std::filesystem;

constexpr Millis kPersistIntervalMs = 60'000;
// One decimal number. The name carries the format's version.
constexpr const char* kHintFile = "offset-hint.v1";

}  // namespace

Replica::Replica(const StateFolder& root, const std::shared_ptr<state::Resources>& resources, fs::path folder,
                 const std::vector<state::StoreDefinition>& stores)
    : root_(root),
      folder_(std::move(folder)),
      stores_(stores.size()),
      state_(folder_.empty() ? state::TaskState::in_memory(stores) : open(resources, stores)),
      persisted_at_(steady_clock_ms()) {}

std::unique_ptr<state::TaskState> Replica::open(const std::shared_ptr<state::Resources>& resources,
                                                const std::vector<state::StoreDefinition>& stores) {
  try {
    return state::TaskState::open(resources, folder_, stores);
  } catch (const state::StateDamaged& error) {
    damage_at_open_ = error.what();
  }
  root_.remove_copy(folder_);
  try {
    return state::TaskState::open(resources, folder_, stores);
  } catch (const state::StateDamaged& error) {
    throw Fatal("StateFolder",
                fmt::format("even an empty copy cannot be opened; check the disk, and any store's own engine: {}",
                            error.what()));
  }
}

Replica::~Replica() {
  const state::DamageFlag& damage = checkpointer_->damage();
  try {
    state_->discard();
    if (!damage.raised()) state_->persist(true);
    write_hint();
  } catch (const std::exception& error) {
    log::warn("could not save the state in {}, so more of its changelog will be replayed: {}", folder_.string(),
              error.what());
  }
  state_.reset();
  if (!damage.raised()) return;
  try {
    root_.remove_copy(folder_);
    log::warn("removed the damaged state in {}", folder_.string());
  } catch (const std::exception& error) {
    log::warn("could not remove the damaged state in {}: {}", folder_.string(), error.what());
  }
}

std::int64_t Replica::offset() const {
  std::int64_t sum = 0;
  for (std::size_t store = 0; store < stores_; ++store) sum += state_->position(store).offset;
  return sum;
}

void Replica::persist(bool now) {
  checkpointer_->damage().throw_if_raised();
  if (!now && steady_clock_ms() - persisted_at_ < kPersistIntervalMs) return;
  persisted_at_ = steady_clock_ms();
  state_->persist(false);
  write_hint();
}

void Replica::write_hint() const {
  if (!folder_.empty()) std::ofstream(folder_ / kHintFile) << offset() << '\n';
}

StateFolder::StateFolder(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  fs::create_directories(path_ / "tasks", error);
  if (!error) lock_ = open((path_ / "lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  if (lock_ < 0) {
    throw Fatal("StateFolder",
                fmt::format("cannot write to {}: {}; give another --state-dir", path_.string(),
                            (error ? error : std::error_code(errno, std::generic_category())).message()));
  }
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0) {
    close(lock_);
    throw Fatal("StateFolder",
                fmt::format("another worker is using {}; give each worker its own --state-dir", path_.string()));
  }
  fs::remove_all(scratch(), error);
  fs::create_directory(scratch(), error);
}

StateFolder::~StateFolder() { close(lock_); }

fs::path StateFolder::of_task(const assignment::TaskId& task) const {
  return path_ / "tasks" / assignment::to_string(task);
}

fs::path StateFolder::for_download(const assignment::TaskId& task) const {
  return scratch() / assignment::to_string(task);
}

void StateFolder::replace_with_download(const assignment::TaskId& task) const {
  remove(task);
  fs::rename(for_download(task), of_task(task));
}

fs::path StateFolder::of_global(const std::string& store) const { return path_ / "global" / store; }

std::map<assignment::TaskId, std::int64_t> StateFolder::list_tasks() const {
  std::map<assignment::TaskId, std::int64_t> tasks;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_ / "tasks")) {
    const auto task = assignment::parse_task_id(entry.path().filename().string());
    if (!task) continue;
    std::int64_t offset = 0;
    std::ifstream(entry.path() / kHintFile) >> offset;
    // Any copy counts for more than none.
    tasks[*task] = std::max<std::int64_t>(offset, 1);
  }
  return tasks;
}

void StateFolder::remove_copy(const fs::path& folder) const {
  static std::atomic<std::uint64_t> removals = 0;
  if (!fs::exists(folder)) return;
  const fs::path trash = scratch() / fmt::format("trash.{}", ++removals);
  fs::create_directories(scratch());
  fs::rename(folder, trash);
  fs::remove_all(trash);
}

}  // namespace millrace::runtime
