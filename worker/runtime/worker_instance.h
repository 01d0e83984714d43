#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/kafka/group.h"
#include "worker/assignment/member.h"
#include "worker/runtime/exit_timer.h"
#include "worker/runtime/group/leader.h"
#include "worker/runtime/metrics/metrics_sampler.h"
#include "worker/runtime/orders.h"
#include "worker/runtime/restore/restorer.h"
#include "worker/runtime/restore/uploader.h"
#include "worker/runtime/savepoint/savepointer.h"
#include "worker/runtime/tasks/stream_thread.h"
#include "worker/runtime/topics/topic_monitor.h"

namespace millrace::runtime {

// One membership of a worker in the app, with all its threads. On the main thread it follows assignments, passes tasks
// between the restorer and the stream threads, and writes this worker's reports.
class WorkerInstance {
 public:
  // What the worker lends to its instances.
  struct Links {
    const topology::Topology& topology;
    const WorkerOptions& options;
    const MemoryBudget& memory;
    kafka::Admin& admin;
    LocalState& state;
    backup::Repository* repository;  // Null for an app without snapshots.
    Wakeup& main_thread;
    topology::Probes& probes;
    kafka::Clients& clients;
  };

  // What the worker found on its way in.
  struct Entry {
    assignment::AppRecord admitted;
    AppTopics topics;
    Millis fingerprint_since_ms = 0;
    std::optional<Millis> throttled_at;  // When an earlier instance last met a quota.
  };

  // Initialises the stream threads' producers. Throws as `step` does.
  WorkerInstance(const Links& links, Entry entry, StatusRegistry& registry);
  // Ends the process if its threads and clients do not end in time.
  ~WorkerInstance();
  WorkerInstance(const WorkerInstance&) = delete;
  WorkerInstance& operator=(const WorkerInstance&) = delete;

  // Call whenever the main thread is woken, and a few times a second. Returns kStopped once the worker may leave.
  // Throws what ends the worker instance: TryAgain, kafka::Error, Fatal, or whatever processing threw.
  WorkerState step(const Orders& orders);

 private:
  void handle(Restored& restored);
  void handle(Stopped& stopped);
  void record_failures();
  void follow(const ControlLog::View& view);
  void stop_tasks(const std::vector<assignment::TaskId>& tasks);
  void send_desired_tasks();
  void write_report(const Orders& orders, Millis now);
  [[nodiscard]] assignment::Report make_report(const Orders& orders) const;
  [[nodiscard]] bool is_ready() const;
  void check_watchdog(Millis now);

  std::optional<ExitTimer> exit_timer_;  // First, so that it runs until all the others have ended.
  Links links_;
  Entry entry_;
  StatusRegistry& registry_;
  Published<AppTopics> topic_catalog_{entry_.topics};
  Mailbox<Event> events_{links_.main_thread};
  Context context_;
  assignment::Member member_;
  std::vector<std::string> transactional_ids_;
  std::shared_ptr<const assignment::ControlState> followed_ = std::make_shared<assignment::ControlState>();
  std::map<assignment::TaskId, StreamThread*> running_;
  std::map<assignment::TaskId, assignment::OffsetCheckpoint> new_checkpoints_;
  std::optional<assignment::Report> reported_;
  Every reporting_{5000};
  bool leaving_ = false;
  bool leads_ = false;

  // They end in reverse order. Leaving the group comes first, so that others take over even if a thread is stuck.
  std::optional<Uploader> uploader_;  // After all that hold state.
  Restorer restorer_;
  WatermarkPoller poller_{context_};
  std::list<StreamThread> threads_;
  std::optional<Savepointer> savepointer_;
  TeardownStart if_joining_throws_{exit_timer_, links_.options};
  ControlLog control_;
  TopicMonitor topic_monitor_;
  MetricsSampler sampler_{context_, registry_, registry_.metrics_sampler};
  std::optional<Leader> leader_;
  std::optional<kafka::GroupMembership> group_;
  TeardownStart teardown_start_{exit_timer_, links_.options};
};

}  // namespace millrace::runtime
