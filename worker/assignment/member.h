#pragma once

#include <map>
#include <set>
#include <vector>

#include "worker/assignment/protocol.h"

namespace millrace::assignment {

// One worker instance's side of a hand-over. It does no I/O. Under each epoch, a task moves one way:
//
//   (assigned) --> restoring --started()--> running --(revoked)--> stopping --stopped()--> released
//                      \_______________________(revoked)_________________________________/
//
// Only a task that is running or stopping may commit.
class Member {
 public:
  explicit Member(InstanceId self) : self_(std::move(self)) {}

  // Takes in an assignment. Assignments must come in order, but some may be skipped. Returns the tasks that must now
  // stop: commit each one last time, then call `stopped`.
  [[nodiscard]] std::vector<TaskId> follow(const Assignment& assignment);

  // Gives up every task, now and in all later assignments, without waiting for a successor. Returns as `follow` does.
  [[nodiscard]] std::vector<TaskId> leave();

  // The task's state has caught up with all that was committed before the assignment `epoch` was read. Returns whether
  // it may run.
  [[nodiscard]] bool started(const TaskId& task, AssignmentEpoch epoch);

  // The task will commit no more.
  void stopped(const TaskId& task);

  // The tasks to restore and then start.
  [[nodiscard]] std::map<TaskId, AssignmentEpoch> restoring() const;

  // The tasks whose state to keep up to date without running them.
  [[nodiscard]] const std::set<TaskId>& following() const { return following_; }

  // For the report.
  [[nodiscard]] const std::map<TaskId, AssignmentEpoch>& released() const { return released_; }

  [[nodiscard]] bool owns_tasks() const { return !owned_.empty(); }

  // Whether a draining worker has nothing to wait for: its tasks have new owners, or nobody is left to take them.
  [[nodiscard]] bool drained(const ControlState& control) const;

  // Its producers are dead, and the worker must rejoin.
  [[nodiscard]] bool fenced() const { return fenced_; }

  // Whether an assignment has taken this worker instance into account.
  [[nodiscard]] bool assigned() const { return assigned_; }

 private:
  enum class Phase : std::uint8_t { kRestoring, kRunning, kStopping };
  struct Held {
    AssignmentEpoch epoch = 0;
    Phase phase = Phase::kRestoring;
  };

  void give_up(const TaskId& task, std::vector<TaskId>& to_stop);

  InstanceId self_;
  std::map<TaskId, Held> owned_;
  std::set<TaskId> following_;
  std::map<TaskId, AssignmentEpoch> released_;
  bool leaving_ = false;
  bool fenced_ = false;
  bool assigned_ = false;
};

}  // namespace millrace::assignment
