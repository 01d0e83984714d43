#include "worker/runtime/status/worker_status.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace millrace::runtime {
namespace {

// The metrics sampler is waiting for the broker by then.
constexpr Millis kMeasurementsLastMs = 4000;

bool has_moving_tasks(const assignment::Assignment& assignment) {
  return std::ranges::any_of(assignment.tasks, [](const auto& task) {
    return task.second.owner.empty() || task.second.revoked || !task.second.successor.empty();
  });
}

// What ended the last instance stands until the next one has heard from the broker.
std::optional<WorkerProblem> current_problem(const WorkerReport& worker) {
  const bool ended = worker.state == WorkerState::kFailed || worker.state == WorkerState::kStopped;
  const auto monitor = worker.registry->topic_monitor.get();
  return monitor->checked && !ended ? monitor->problem : worker.problem;
}

}  // namespace

WorkerReport between_instances(WorkerReport worker, WorkerProblem problem) {
  worker.rejoins += worker.registry->instance.empty() ? 0 : 1;
  worker.earlier = total_statistics(worker);
  worker.registry = std::make_shared<StatusRegistry>();
  worker.problem = std::move(problem);
  return worker;
}

Statistics total_statistics(const WorkerReport& worker) {
  Statistics total = worker.earlier;
  total.add(worker.registry->statistics());
  return total;
}

WorkerStatus to_status(const WorkerReport& worker, Millis now) {
  const StatusRegistry& registry = *worker.registry;
  const auto member = registry.member.get();
  const Statistics statistics = total_statistics(worker);
  const std::vector<std::uint64_t>& commits = statistics.commits.counts();
  WorkerStatus status{.instance = registry.instance,
                      .state = worker.state,
                      .problem = current_problem(worker),
                      .throttled = statistics.throttled(now),
                      .leader = member->leader,
                      .layout_version = registry.fingerprint.version,
                      .commits = std::accumulate(commits.begin(), commits.end(), std::uint64_t{0}),
                      .rejoins = worker.rejoins,
                      .data_client = worker.data_client};
  for (const auto& [name, tasks] : registry.fingerprint.subtopologies) status.total_tasks += tasks.partitions;
  if (member->control) {
    status.standbys = member->control->assignment.standbys.count;
    status.tasks_moving = has_moving_tasks(member->control->assignment);
  }
  // The main thread is waiting for the stuck one to end, and so cannot say this.
  if (member->stuck) {
    status.state = WorkerState::kWaiting;
    status.leader = false;
    status.problem = {"Stuck", "a stream thread is stuck, so this worker has left the group until it goes on"};
    return status;
  }
  const auto sampled = registry.metrics_sampler.get();
  if (const std::optional<Measurements>& measured = *sampled; measured && now - measured->at < kMeasurementsLastMs) {
    status.measured = measured;
  }
  if (worker.state == WorkerState::kRunning || worker.state == WorkerState::kDraining) status.lag = 0;
  for (const auto& [id, task] : registry.tasks()) {
    if (!task->has_role) continue;
    status.tasks.push_back(task->status);
    if (!task->status.active) continue;
    status.lag = status.lag && task->status.lag ? std::optional(*status.lag + *task->status.lag) : std::nullopt;
  }
  return status;
}

}  // namespace millrace::runtime
