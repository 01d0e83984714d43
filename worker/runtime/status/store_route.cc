#include "worker/runtime/status/store_route.h"

#include <utility>

#include "worker/runtime/status/status_registry.h"

namespace millrace::runtime {

StoreRoute route_to(const StatusRegistry& registry, const assignment::TaskId& task, std::size_t store, Millis now) {
  // A confirmation rests on the assignments that had been read by then. Reading it first makes ours at least as new.
  const bool confirmed = now < *registry.confirmed_until.get();
  const auto control = registry.member.get()->control;
  StoreRoute route;
  if (!control) return route;
  const assignment::Assignment& current = control->assignment;
  const auto found = current.tasks.find(task);
  if (found == current.tasks.end()) return route;
  const assignment::TaskAssignment& assigned = found->second;

  const auto endpoint_of = [&](const assignment::InstanceId& id) {
    const auto worker = current.workers.find(id);
    return worker == current.workers.end() || id == registry.instance ? std::string() : worker->second.endpoint;
  };
  route.owner_endpoint = endpoint_of(assigned.owner);
  for (const assignment::InstanceId& standby : assigned.standbys) {
    if (std::string endpoint = endpoint_of(standby); !endpoint.empty())
      route.standby_endpoints.push_back(std::move(endpoint));
  }

  const auto local = registry.task(task);
  if (!local || !local->has_role) return route;
  route.local = local->readers.at(store);
  if (confirmed && assigned.owner == registry.instance && local->epoch == assigned.epoch) route.epoch = local->epoch;
  if (!local->status.active) route.local_lag = local->status.lag;
  return route;
}

StoreRoute route_to_global(const StatusRegistry& registry, std::size_t table) {
  const auto restorer = registry.restorer.get();
  if (table >= restorer->global_readers.size()) return {};
  return {.local = restorer->global_readers[table], .epoch = 1};
}

}  // namespace millrace::runtime
