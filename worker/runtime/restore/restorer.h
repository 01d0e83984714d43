#pragma once

#include <atomic>
#include <map>
#include <set>

#include "common/base/loop_thread.h"
#include "worker/runtime/data_consumer.h"
#include "worker/runtime/restore/task_copy.h"

namespace millrace::runtime {

// The thread that holds all state that is not running: global tables, standbys, and granted tasks until they have
// caught up. Stream threads never wait for a restore. It posts Restored for each claim.
class Restorer {
 public:
  struct Claim {
    assignment::GrantNumber grant = 0;
    TaskHistory history;
  };

  struct Wishes {
    std::map<assignment::TaskId, Claim> claims;  // Read from the control topic before this call.
    std::set<assignment::TaskId> following;      // The claimed among them.
  };

  Restorer(const Context& context, const StateFolder& folder, std::shared_ptr<state::Resources> resources);

  // Replaces the last. State on disk is kept for ever until the first call.
  void wish(Wishes wishes) { commands_.post(std::move(wishes)); }

  // Returns a replica that Restored took away.
  void give_back(assignment::TaskId task, std::unique_ptr<Replica> replica) {
    commands_.post(Returned{std::move(task), std::move(replica)});
  }

  // Whether each global table has been read to its end.
  [[nodiscard]] bool globals_loaded() const { return globals_loaded_; }

  // In the layout's order. They live as long as the restorer.
  [[nodiscard]] std::span<state::TaskState* const> globals() const { return global_states_; }

 private:
  struct Returned {
    assignment::TaskId task;
    std::unique_ptr<Replica> replica;
  };

  struct Held {
    std::unique_ptr<TaskCopy> copy;
    std::optional<Millis> unwanted_since;
  };

  std::vector<std::unique_ptr<Follower>> open_globals();
  Millis step();
  void take_commands();
  void open_one_wanted();
  void shelve_unwanted(Millis now);
  void remove_unused(Millis now);
  void follow_globals(Millis now);
  void follow_tasks(Millis now);
  bool start_task(const assignment::TaskId& task, const Claim& claim);
  void note_claims();
  void count_restore(const assignment::TaskId& task);
  void pace(Follower::Turn turn, bool far_behind = false);

  const Context& context_;
  Wakeup wakeup_;
  Mailbox<std::variant<Wishes, Returned>> commands_{wakeup_};
  DataConsumer consumer_;
  RestoreTools tools_;
  std::vector<state::TaskState*> global_states_;
  std::vector<std::unique_ptr<Follower>> globals_;
  std::atomic<bool> globals_loaded_ = false;
  std::optional<Wishes> wishes_;
  std::map<assignment::TaskId, Held> held_;
  std::set<assignment::TaskId> lent_;
  std::map<assignment::TaskId, Millis> shelved_at_;
  std::map<assignment::TaskId, Millis> claimed_at_;  // Of stateful tasks that have yet to start.
  Millis sleep_ms_ = 0;                              // The longest that this step may sleep.
  bool backlog_moved_ = false;                       // A long replay has advanced since the thread last slept.
  Every publishing_{250};
  LoopThread thread_;
};

}  // namespace millrace::runtime
