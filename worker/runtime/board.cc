#include "worker/runtime/board.h"

#include <algorithm>

namespace millrace::runtime {
namespace {

// The gauge is waiting for the broker by then.
constexpr Millis kMeasurementsLastMs = 4000;

bool has_moving_tasks(const assignment::Plan& plan) {
  return std::any_of(plan.tasks.begin(), plan.tasks.end(), [](const auto& task) {
    return task.second.owner.empty() || task.second.revoked || !task.second.successor.empty();
  });
}

}  // namespace

WorkerStatus to_status(const BoardData& board) {
  const Progress& progress = board.progress;
  WorkerStatus status{.instance = progress.instance,
                      .state = board.state,
                      .problem = board.problem,
                      .throttled = board.throttled(steady_clock_ms()),
                      .leader = progress.leader,
                      .commits = board.commits,
                      .rejoins = board.rejoins};
  for (const auto& [name, shape] : progress.shape.subtopologies) status.total_tasks += shape.partitions;
  status.layout_version = progress.shape.version;
  if (progress.control) {
    status.standbys = progress.control->plan.standbys.count;
    status.tasks_moving = has_moving_tasks(progress.control->plan);
  }
  // The worker's own thread is waiting for the stuck one, and so cannot say this.
  if (progress.stuck) {
    status.state = WorkerState::kWaiting;
    status.leader = false;
    status.problem = {"Stuck", "a stream thread is stuck, so this worker has left the group until it goes on"};
    return status;
  }
  if (progress.measured && steady_clock_ms() - progress.measured->at < kMeasurementsLastMs) {
    status.measured = progress.measured;
  }
  if (board.state == WorkerState::kRunning || board.state == WorkerState::kDraining) status.lag = 0;
  for (const auto& [task, entry] : progress.tasks) {
    if (!entry.listed) continue;
    status.tasks.push_back(entry.status);
    if (!entry.status.active) continue;
    status.lag = status.lag && entry.status.lag ? std::optional(*status.lag + *entry.status.lag) : std::nullopt;
  }
  return status;
}

StoreRoute route_to(const Progress& progress, const assignment::TaskId& task, std::size_t store, Millis now) {
  StoreRoute route;
  if (!progress.control) return route;
  const assignment::Plan& plan = progress.control->plan;
  const auto planned = plan.tasks.find(task);
  if (planned == plan.tasks.end()) return route;

  const auto endpoint_of = [&](const assignment::InstanceId& worker) {
    const auto found = plan.workers.find(worker);
    return found == plan.workers.end() || worker == progress.instance ? std::string() : found->second.endpoint;
  };
  route.owner_endpoint = endpoint_of(planned->second.owner);
  for (const assignment::InstanceId& standby : planned->second.standbys) {
    if (std::string endpoint = endpoint_of(standby); !endpoint.empty())
      route.standby_endpoints.push_back(std::move(endpoint));
  }

  const auto held = progress.tasks.find(task);
  if (held == progress.tasks.end() || !held->second.listed) return route;
  const TaskEntry& entry = held->second;
  route.local = entry.readers.at(store);
  if (entry.grant == planned->second.grant && planned->second.owner == progress.instance &&
      now < progress.confirmed_until) {
    route.grant = entry.grant;
  }
  if (!entry.status.active) route.local_lag = entry.status.lag;
  return route;
}

}  // namespace millrace::runtime
