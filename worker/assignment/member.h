#pragma once

#include <map>
#include <set>
#include <vector>

#include "worker/assignment/protocol.h"

namespace millrace::assignment {

// One worker instance's side of a hand-over. It does no I/O. Each grant moves one way:
//
//   (granted) --> restoring --started()--> running --(revoked)--> stopping --stopped()--> released
//                     \_______________________(revoked)_________________________________/
//
// Only a task that is running or stopping may commit.
class Member {
 public:
  explicit Member(InstanceId self) : self_(std::move(self)) {}

  // Takes in a plan. Plans must come in order, but some may be skipped. Returns the tasks that must now stop: commit
  // each one last time, then call `stopped`.
  [[nodiscard]] std::vector<TaskId> follow(const Plan& plan);

  // Gives up every task, now and in all later plans, without waiting for a successor. Returns as `follow` does.
  [[nodiscard]] std::vector<TaskId> leave();

  // The task's state has caught up with all that was committed before `grant` was read. Returns whether it may run.
  [[nodiscard]] bool started(const TaskId& task, GrantNumber grant);

  // The task will commit no more.
  void stopped(const TaskId& task);

  // The tasks to restore and then start.
  [[nodiscard]] std::map<TaskId, GrantNumber> restoring() const;

  // The tasks whose state to keep up to date without running them.
  [[nodiscard]] const std::set<TaskId>& following() const { return following_; }

  // For the report.
  [[nodiscard]] const std::map<TaskId, GrantNumber>& released() const { return released_; }

  [[nodiscard]] bool holds_grants() const { return !grants_.empty(); }

  // Whether a draining worker has nothing to wait for: its tasks have new owners, or nobody is left to take them.
  [[nodiscard]] bool drained(const ControlState& control) const;

  // Its producers are dead, and the worker must become a new worker instance.
  [[nodiscard]] bool fenced() const { return fenced_; }

  // Whether a plan has taken this worker instance into account.
  [[nodiscard]] bool planned() const { return planned_; }

 private:
  enum class Phase : std::uint8_t { kRestoring, kRunning, kStopping };
  struct Held {
    GrantNumber grant = 0;
    Phase phase = Phase::kRestoring;
  };

  void give_up(const TaskId& task, std::vector<TaskId>& to_stop);

  InstanceId self_;
  std::map<TaskId, Held> grants_;
  std::set<TaskId> following_;
  std::map<TaskId, GrantNumber> released_;
  bool leaving_ = false;
  bool fenced_ = false;
  bool planned_ = false;
};

}  // namespace millrace::assignment
