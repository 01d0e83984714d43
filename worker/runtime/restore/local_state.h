#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/guarded.h"
#include "worker/runtime/restore/replica.h"
#include "worker/runtime/restore/state_folder.h"

namespace millrace::runtime {

class LocalState;

struct ReturnReplica {
  LocalState* owner = nullptr;
  void operator()(Replica* replica) const;
};

// The right to use a replica. Dropping it discards the uncommitted writes, and leaves the stores open in LocalState.
using ReplicaLease = std::unique_ptr<Replica, ReturnReplica>;

// Opens, closes and removes a worker's state. It outlives worker instances, so a rejoin finds its stores open, with
// their caches and their in-memory contents.
//
// That an open replica is handed out again says nothing of whether it is still valid. It holds what a close and an open
// would have left, a committed prefix of its changelogs, and the restorer checks it against those in the same way.
//
// Any thread may call anything, but not about a task or table whose replica is leased.
class LocalState {
 public:
  // It must outlive its leases.
  LocalState(std::unique_ptr<StateFolder> folder, const TimeSource& clock)
      : folder_(std::move(folder)), clock_(clock) {}
  // On the disk. Throws as `lock_state_folder` does.
  LocalState(std::filesystem::path path, std::shared_ptr<state::Resources> resources)
      : LocalState(lock_state_folder(std::move(path), std::move(resources)), system_time()) {}

  [[nodiscard]] const StateFolder& folder() const { return *folder_; }

  [[nodiscard]] ReplicaLease open_task(const assignment::TaskId& task,
                                       const std::vector<state::StoreDefinition>& stores);
  [[nodiscard]] ReplicaLease open_global(const state::StoreDefinition& store);

  // These write the state to disk and free its memory, if it is open.
  void close_task(const assignment::TaskId& task) { take_idle(folder_->of_task(task)); }
  void close_idle();  // All that are not leased.
  // Closes each replica that has not been leased for `keep_ms`, counted from the first such call that found it idle.
  void close_idle_after(Millis keep_ms);

  void remove_task(const assignment::TaskId& task) { remove(folder_->of_task(task)); }
  void remove_global(const std::string& store) { remove(folder_->of_global(store)); }
  void replace_with_download(const assignment::TaskId& task);

 private:
  friend ReturnReplica;
  struct Idle {
    std::unique_ptr<Replica> replica;
    std::optional<Millis> close_at;
  };
  using Replicas = std::map<std::filesystem::path, Idle>;

  [[nodiscard]] ReplicaLease open(const std::filesystem::path& folder,
                                  const std::vector<state::StoreDefinition>& stores);
  // Null if there is none. Dropping it closes it.
  std::unique_ptr<Replica> take_idle(const std::filesystem::path& folder);
  void remove(const std::filesystem::path& folder);

  std::unique_ptr<StateFolder> folder_;
  const TimeSource& clock_;
  // At most one for each task and global table. The restorer closes those that it does not need.
  Guarded<Replicas> idle_;
};

}  // namespace millrace::runtime
