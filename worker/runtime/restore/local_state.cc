#include "worker/runtime/restore/local_state.h"

#include <utility>

namespace millrace::runtime {

void ReturnReplica::operator()(Replica* replica) const {
  using Idle = LocalState::Idle;
  std::unique_ptr<Replica> returned(replica);
  if (returned->prepare_for_reuse()) owner->idle_.lock()->emplace(replica->folder(), Idle{std::move(returned)});
}

ReplicaLease LocalState::open_task(const assignment::TaskId& task, const std::vector<state::StoreDefinition>& stores) {
  ReplicaLease replica = open(stores.empty() ? std::filesystem::path() : folder_->of_task(task), stores);
  // No changelog can tell whether another worker has run the task since, so such a store starts empty, as after a
  // close.
  for (std::size_t index = 0; index < stores.size(); ++index) {
    const state::StoreDefinition& store = stores[index];
    if (!store.logged && store.engine == state::StoreEngine::kMemory && !store.open_engine)
      replica->state().wipe(index);
  }
  return replica;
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
  return found ? std::move(found.mapped().replica) : nullptr;
}

void LocalState::close_idle() {
  Replicas closing;  // After the lock has been released.
  idle_.lock()->swap(closing);
}

void LocalState::close_idle_after(Millis keep_ms) {
  const Millis now = clock_.steady_ms();
  Replicas closing;  // After the lock has been released.
  const auto idle = idle_.lock();
  for (auto next = idle->begin(); next != idle->end();) {
    const auto current = next++;
    std::optional<Millis>& close_at = current->second.close_at;
    if (!close_at) close_at = now + keep_ms;
    if (now >= *close_at) closing.insert(idle->extract(current));
  }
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
