#include "worker/assignment/member.h"

#include <algorithm>

namespace millrace::assignment {

std::vector<TaskId> Member::follow(const Assignment& assignment) {
  assigned_ = assigned_ || assignment.workers.contains(self_);
  const auto holds = [&](const TaskId& task, AssignmentEpoch epoch) {
    const auto entry = assignment.tasks.find(task);
    return entry != assignment.tasks.end() && entry->second.owner == self_ && entry->second.epoch == epoch;
  };
  // Only fencing takes away a task that was not released, and the assignment's list of the fenced is not kept for ever.
  fenced_ = fenced_ ||
            std::find(assignment.fenced.begin(), assignment.fenced.end(), self_) != assignment.fenced.end() ||
            std::any_of(owned_.begin(), owned_.end(),
                        [&](const auto& held) { return !holds(held.first, held.second.epoch); });
  if (fenced_) return {};

  // A release needs reporting only until an assignment has taken it in.
  std::erase_if(released_, [&](const auto& release) { return !holds(release.first, release.second); });

  std::vector<TaskId> to_stop;
  following_.clear();
  for (const auto& [task, entry] : assignment.tasks) {
    // A revoked owner keeps following: it may be the next standby.
    if (entry.owner == self_ || entry.successor == self_ || entry.standbys.contains(self_)) following_.insert(task);
    if (entry.owner != self_ || released_.contains(task)) continue;
    owned_.try_emplace(task, Held{entry.epoch});
    if (entry.revoked || leaving_) give_up(task, to_stop);
  }
  return to_stop;
}

std::vector<TaskId> Member::leave() {
  leaving_ = true;
  std::vector<TaskId> to_stop;
  for (auto held = owned_.begin(); held != owned_.end();) give_up(TaskId((held++)->first), to_stop);
  return to_stop;
}

void Member::give_up(const TaskId& task, std::vector<TaskId>& to_stop) {
  Held& held = owned_.at(task);
  if (held.phase == Phase::kRunning) {
    held.phase = Phase::kStopping;
    to_stop.push_back(task);
  } else if (held.phase == Phase::kRestoring) {
    stopped(task);
  }
}

bool Member::started(const TaskId& task, AssignmentEpoch epoch) {
  const auto held = owned_.find(task);
  if (fenced_ || held == owned_.end() || held->second.epoch != epoch || held->second.phase != Phase::kRestoring) {
    return false;
  }
  held->second.phase = Phase::kRunning;
  return true;
}

void Member::stopped(const TaskId& task) {
  released_[task] = owned_.at(task).epoch;
  owned_.erase(task);
}

bool Member::drained(const ControlState& control) const {
  const auto owned = [&](const auto& task) { return task.second.owner == self_; };
  const auto is_heir = [&](const auto& worker) {
    const auto report = control.reports.find(worker.first);
    return worker.first != self_ && report != control.reports.end() && !report->second.worker.draining;
  };
  return std::none_of(control.assignment.tasks.begin(), control.assignment.tasks.end(), owned) ||
         std::none_of(control.assignment.workers.begin(), control.assignment.workers.end(), is_heir);
}

std::map<TaskId, AssignmentEpoch> Member::restoring() const {
  std::map<TaskId, AssignmentEpoch> tasks;
  for (const auto& [task, held] : owned_) {
    if (held.phase == Phase::kRestoring) tasks[task] = held.epoch;
  }
  return tasks;
}

}  // namespace millrace::assignment
