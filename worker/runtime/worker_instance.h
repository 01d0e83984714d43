#pragma once

#include <atomic>
#include <list>
#include <optional>

#include "common/kafka/group.h"
#include "worker/assignment/member.h"
#include "worker/runtime/group/leader.h"
#include "worker/runtime/metrics/metrics_sampler.h"
#include "worker/runtime/restore/restorer.h"
#include "worker/runtime/restore/uploader.h"
#include "worker/runtime/tasks/stream_thread.h"
#include "worker/runtime/topics/record_purger.h"

namespace millrace::runtime {

// What the worker's user has asked of it. It outlasts worker instances.
struct Orders {
  bool drain = false;
  std::optional<Millis> stop_by;  // On the steady clock.
  assignment::StandbySetting standbys;
  bool standbys_chosen = false;  // Set while running, and not just the number that the worker started with.
  std::map<std::string, assignment::ControlRecord> to_write;  // By key. Each is tried once.
};

// One life of a worker, and its main thread: it follows plans, passes tasks between the restorer and the stream
// threads, and writes this worker's reports.
class WorkerInstance {
 public:
  // Initialises the stream threads' producers. Throws as `step` does.
  WorkerInstance(const Context& context, const StateFolder& folder, const std::shared_ptr<state::Resources>& resources,
                 Millis shape_since_ms, assignment::AppRecord admitted);
  ~WorkerInstance();
  WorkerInstance(const WorkerInstance&) = delete;
  WorkerInstance& operator=(const WorkerInstance&) = delete;

  // Call whenever the main thread is woken, and a few times a second. Returns kStopped once the worker may leave.
  // Throws what ends the worker instance: TryAgain, kafka::Error, Fatal, or whatever processing threw.
  WorkerState step(const Orders& orders);

 private:
  void handle(Restored& restored);
  void handle(Stopped& stopped);
  void follow(const ControlLog::View& view);
  void stop_tasks(const std::vector<assignment::TaskId>& tasks);
  void send_wishes();
  void write_report(const Orders& orders, Millis now);
  [[nodiscard]] assignment::Report make_report(const Orders& orders) const;
  [[nodiscard]] bool is_ready() const;
  void check_watchdog(Millis now);

  const Context& context_;
  assignment::AppRecord admitted_;
  Millis shape_since_ms_;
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
  std::optional<Uploader> uploader_;  // Last to end: closing a store is what cuts its checkpoint short.
  Restorer restorer_;
  WatermarkPoller poller_{context_};
  std::list<StreamThread> threads_;
  ControlLog control_;
  RecordPurger purger_;
  MetricsSampler sampler_{context_};
  std::optional<Leader> leader_;
  std::optional<kafka::GroupMembership> group_;
};

}  // namespace millrace::runtime
