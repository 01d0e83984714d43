#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "common/base/loop_thread.h"
#include "worker/runtime/fetch/data_consumer.h"
#include "worker/runtime/tasks/active_task.h"
#include "worker/runtime/tasks/committer.h"
#include "worker/runtime/tasks/watermark_poller.h"

namespace millrace::runtime {

// Runs tasks, and commits them together in one transaction, during which they go on. It owns them outright, so no lock
// is on a record's path.
class StreamThread {
 public:
  // Its ties to the rest of the worker instance.
  struct Links {
    std::span<state::TaskState* const> globals;
    WatermarkPoller& poller;
    std::filesystem::path scratch_folder;
    Published<StreamThreadReport>& report;
    Mailbox<Event>& events;
    std::optional<Millis> throttled_at;  // When an earlier instance last met a quota.
  };

  // Initialises `transactional_id`, which nothing may have used before. Throws kafka::Error.
  StreamThread(const Context& context, const std::string& transactional_id, Links links);
  ~StreamThread();
  StreamThread(const StreamThread&) = delete;
  StreamThread& operator=(const StreamThread&) = delete;

  void run(Restored restored) { commands_.post(std::move(restored)); }

  // Commits the task one last time, then posts Stopped.
  void stop(assignment::TaskId task) { commands_.post(std::move(task)); }

  // Commits, gives where each task then stands, and does nothing more until `resume`. A failed commit breaks the
  // promise.
  [[nodiscard]] std::future<std::vector<TaskCut>> hold();
  void resume() { holds_.post(std::nullopt); }

  // When it last came round its loop, on the steady clock.
  [[nodiscard]] Millis last_turn() const { return last_turn_; }

 private:
  Millis step();
  bool is_held();
  bool work(Millis deadline);
  std::size_t work_once_each(Millis deadline, std::size_t& room);
  Millis commit_if_due(Millis now, bool worked, bool idle);
  void commit_and_wait();
  bool ran_dry();
  void take_commands();
  void start(Restored restored);
  void release_leaving_tasks();
  void subscribe();
  void follow_topics();
  void follow_poller();
  void align_tasks();
  void distribute();
  bool take_fetch_turns(Millis now);
  void bound_waiting_records();
  void bound_fetched_records();

  const Context& context_;
  Links links_;
  SpillFiles spill_files_{links_.scratch_folder};
  std::shared_ptr<const AppTopics> topics_;     // As the producers and the tasks know them.
  std::shared_ptr<const ordering::View> view_;  // The last that the tasks were shown.
  Wakeup wakeup_;
  Mailbox<std::variant<Restored, assignment::TaskId>> commands_{wakeup_};
  Mailbox<std::optional<std::promise<std::vector<TaskCut>>>> holds_{wakeup_};
  bool held_ = false;
  DataConsumer consumer_;
  std::unique_ptr<kafka::FetchQueue> shared_queue_;
  kafka::RecordBatches batches_;
  FetchTurns fetch_turns_;
  ActiveTasks tasks_;                   // Before the committer, whose producers' deliveries write to them.
  std::vector<ActiveTask*> busy_;       // Only within `work`.
  std::vector<ActiveTask*> receivers_;  // Of the last batches from the shared queue.
  std::size_t last_receiver_ = 0;       // In `tasks_`.
  Committer committer_;
  RoutedTopics routed_{context_, committer_.results()};
  std::size_t first_turn_ = 0;
  Every counting_{250};
  std::atomic<Millis> last_turn_ = context_.clock.steady_ms();
  std::unique_ptr<Loop> thread_;
};

}  // namespace millrace::runtime
