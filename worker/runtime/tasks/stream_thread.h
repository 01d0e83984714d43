#pragma once

#include <atomic>
#include <memory>
#include <variant>
#include <vector>

#include "common/base/loop_thread.h"
#include "worker/runtime/commit/commit_timer.h"
#include "worker/runtime/commit/transaction_size.h"
#include "worker/runtime/data_consumer.h"
#include "worker/runtime/tasks/active_task.h"
#include "worker/runtime/tasks/watermark_poller.h"

namespace millrace::runtime {

// Runs tasks, and commits them together in one transaction. It owns them outright, so no lock is on a record's path.
class StreamThread {
 public:
  // Initialises `transactional_id`, which nothing may have used before. Throws kafka::Error.
  StreamThread(const Context& context, const std::string& transactional_id, std::span<state::TaskState* const> globals,
               WatermarkPoller& poller, std::filesystem::path scratch_folder);
  ~StreamThread() { poller_.remove_listener(wakeup_); }
  StreamThread(const StreamThread&) = delete;
  StreamThread& operator=(const StreamThread&) = delete;

  void run(Restored restored) { commands_.post(std::move(restored)); }

  // Commits the task one last time, then posts Stopped.
  void stop(assignment::TaskId task) { commands_.post(std::move(task)); }

  // When it last came round its loop, on the steady clock.
  [[nodiscard]] Millis last_turn() const { return last_turn_; }

 private:
  struct Producers {
    Producers(const Context& context, const std::string& transactional_id);
    kafka::Producer& results() { return plain ? *plain : transactional; }
    bool was_throttled;  // This worker has met a quota, now or in an earlier worker instance.
    Millis timeout_ms;
    kafka::Producer transactional;
    std::optional<kafka::Producer> plain;  // For results, under atLeastOnce.
  };

  Millis step();
  bool work(Millis deadline);
  [[nodiscard]] std::size_t room() const;
  bool ran_dry();
  void take_commands();
  void follow_poller();
  void align_tasks();
  void distribute();
  bool take_fetch_turns(Millis now);
  void bound_waiting_records();
  void bound_fetched_records();
  void commit();
  void count_commit(Millis duration, Millis waited);
  void publish_counters();
  void after(CommitStep step) const;

  const Context& context_;
  std::span<state::TaskState* const> globals_;
  WatermarkPoller& poller_;
  std::filesystem::path scratch_folder_;
  SpillFiles spill_files_{scratch_folder_};
  std::shared_ptr<const ordering::View> view_;  // The last that the tasks were shown.
  Wakeup wakeup_;
  Mailbox<std::variant<Restored, assignment::TaskId>> commands_{wakeup_};
  DataConsumer consumer_;
  kafka::Queue shared_queue_;
  std::vector<kafka::Message> batch_;
  FetchTurns fetch_turns_;
  std::vector<std::unique_ptr<ActiveTask>> tasks_;  // Before the producers, whose deliveries write to them.
  Producers producers_;
  CommitTimer timer_{context_.options.commit_interval_ms};
  TransactionSize size_{context_.options.commit_interval_ms};
  std::size_t first_turn_ = 0;
  Every publishing_{250};
  Every counting_{250};
  std::atomic<Millis> last_turn_ = steady_clock_ms();
  std::optional<LoopThread> thread_;
};

}  // namespace millrace::runtime
