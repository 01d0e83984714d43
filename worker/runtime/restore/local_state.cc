#include "worker/runtime/restore/local_state.h"

#include <utility>

namespace millrace::runtime {

void ReturnReplica::operator()(Replica* replica) const {
  std::unique_ptr<Replica> returned(replica);
  if (returned->prepare_for_reuse()) owner->idle_.lock()->emplace(replica->folder(), std::move(returned));
}

ReplicaLease LocalState::open_task(const assignment::TaskId& task, const std::vector<state::StoreDefinition>& stores) {
  return open(stores.empty() ? std::filesystem::path() : folder_->of_task(task), stores);
}

ReplicaLease LocalState::open_global(const state::StoreDefinition& store) {
  return open(folder_->of_global(store.name), {store});
}

ReplicaLease LocalState::open(const std::filesystem::path& folder, const std::vector<state::StoreDefinition>& stores) {
  std::unique_ptr<Replica> replica = take_idle(folder);
  if (!replica) replica = std::make_unique<Replica>(*folder_, clock_, folder, stores);
  return ReplicaLease(replica.release(), ReturnReplica{this});
}

std::unique_ptr<Replica> LocalState::take_idle(const std::filesystem::path& folder) {
  auto found = idle_.lock()->extract(folder);
  return found ? std::move(found.mapped()) : nullptr;
}

void LocalState::close_idle() {
  Replicas closing;  // After the lock has been released.
  idle_.lock()->swap(closing);
}

void LocalState::remove(const std::filesystem::path& folder) {
  take_idle(folder);
  folder_->remove_copy(folder);
}

void LocalState::replace_with_download(const assignment::TaskId& task) {
  remove_task(task);
  std::filesystem::rename(folder_->for_download(task), folder_->of_task(task));
}

}  // namespace millrace::runtime
