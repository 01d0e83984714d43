#pragma once

#include <atomic>
#include <map>
#include <set>

#include "common/base/loop_thread.h"
#include "worker/runtime/fetch/data_consumer.h"
#include "worker/runtime/restore/task_copy.h"

namespace millrace::runtime {

// The thread that holds all state that is not running: global tables, standbys, and assigned tasks until they have
// caught up. Stream threads never wait for a restore. It posts Restored for each claim. Long replays write to
// their stores on ReplayThreads.
class Restorer {
 public:
  struct Claim {
    assignment::AssignmentEpoch epoch = 0;
    TaskHistory history;
  };

  struct DesiredTasks {
    std::map<assignment::TaskId, Claim> claims;  // Read from the control topic before this call.
    std::set<assignment::TaskId> following;      // The claimed among them.
  };

  // Its ties to the rest of the worker instance.
  struct Links {
    LocalState& state;
    backup::Repository* repository;  // Null for an app without snapshots.
    Published<RestorerReport>& report;
    Mailbox<Event>& events;
    Wakeup& main_thread;  // Signalled when the global tables have loaded, and when a copy turns warm or cold.
  };

  Restorer(const Context& context, const Links& links);
  ~Restorer();
  Restorer(const Restorer&) = delete;
  Restorer& operator=(const Restorer&) = delete;

  // Replaces the last. State on disk is kept for ever until the first call.
  void set_desired(DesiredTasks desired) { commands_.post(std::move(desired)); }

  // Returns a replica that Restored took away.
  void give_back(assignment::TaskId task, ReplicaLease replica) {
    commands_.post(Returned{std::move(task), std::move(replica)});
  }

  // Whether each global table has been read to its end.
  [[nodiscard]] bool globals_loaded() const { return globals_loaded_; }

  // In the layout's order. They live as long as the restorer.
  [[nodiscard]] std::span<state::TaskState* const> globals() const { return global_states_; }

 private:
  struct Returned {
    assignment::TaskId task;
    ReplicaLease replica;
  };

  struct Held {
    std::unique_ptr<TaskCopy> copy;
    std::optional<Millis> unwanted_since;
    bool persisted = false;  // Since then.
  };

  std::vector<std::unique_ptr<Follower>> open_globals();
  Millis step();
  void take_commands();
  [[nodiscard]] bool has_fresh_claim(Millis now) const;
  void open_one_wanted(bool only_claimed);
  void close_unwanted(Millis now);
  void remove_unused(Millis now);
  void follow_globals(Millis now);
  void follow_tasks(Millis now);
  bool start_task(const assignment::TaskId& task, const Claim& claim);
  void note_claims();
  void count_restore(const assignment::TaskId& task);
  void publish();
  void pace(Follower::Turn turn, bool far_behind = false);

  const Context& context_;
  Links links_;
  Wakeup wakeup_;
  Mailbox<std::variant<DesiredTasks, Returned>> commands_{wakeup_};
  DataConsumer consumer_;
  ReplayThreads replay_threads_;
  RestoreTools tools_;
  std::vector<state::TaskState*> global_states_;
  std::vector<std::unique_ptr<Follower>> globals_;
  std::atomic<bool> globals_loaded_ = false;
  std::atomic<bool> stopping_ = false;  // With the brokers out of reach, each copy's turn takes a whole time-out.
  std::optional<DesiredTasks> desired_;
  std::map<assignment::TaskId, Held> held_;
  std::set<assignment::TaskId> lent_;
  std::map<assignment::TaskId, std::shared_ptr<Published<TaskReport>>> task_reports_;  // Of the held and the lent.
  std::map<assignment::TaskId, std::int64_t> unused_;                                  // As in RestorerReport.
  std::map<assignment::TaskId, Millis> unused_since_;
  Statistics statistics_;
  std::map<assignment::TaskId, Millis> claimed_at_;  // Of stateful tasks that have yet to start.
  Millis sleep_ms_ = 0;                              // The longest that this step may sleep.
  bool backlog_moved_ = false;                       // A long replay has advanced since the thread last slept.
  Every publishing_{250};
  Every ending_threads_{1000};
  std::unique_ptr<Loop> thread_;
};

}  // namespace millrace::runtime
