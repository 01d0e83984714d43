#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/clock.h"

namespace millrace::runtime {

enum class WorkerState : std::uint8_t { kStarting, kWaiting, kRestoring, kRunning, kDraining, kFailed, kStopped };

// In lower case, as in "running".
std::string_view to_string(WorkerState state);

struct WorkerProblem {
  std::string reason;  // A fixed word, such as BrokerUnreachable or TopicMissing.
  std::string message;
  bool operator==(const WorkerProblem&) const = default;
};

struct DownloadProgress {
  std::uint64_t bytes = 0;
  std::uint64_t total_bytes = 0;
};

struct RestoreProgress {
  std::string source;  // What the replay started from: local, snapshot or changelog. Empty until that is known.
  std::string note;    // What was refused or passed over, and why.
  std::int64_t restored_records = 0;  // Replayed since this worker opened the task's state.
  std::int64_t remaining_offsets = 0;
  std::optional<Millis> time_left_ms;
  std::optional<DownloadProgress> download;  // While a snapshot is on its way.
};

struct DropCause {
  std::string flow;
  std::string step;    // Its name, or else its kind, as in aggregate.
  std::string reason;  // A fixed word, such as late or null_key.
  auto operator<=>(const DropCause&) const = default;
};

using DropCounts = std::map<DropCause, std::uint64_t>;  // Records.

// Of a running task that reads a repartition topic in event-time order.
struct WatermarkStatus {
  std::optional<Millis> time;  // Every upstream task has got this far. Empty until each has reported.
  std::string held_by;         // The upstream task that is furthest behind; empty if none has anything to read.
  std::uint64_t waiting_records = 0;
};

// Of one `call` step in a running task. The totals are since the task started here.
struct CallStatus {
  std::string flow;
  std::string step;  // Its name, or else its kind.
  std::uint64_t waiting_records = 0;
  std::uint64_t requests = 0;  // Retries count.
  std::uint64_t failures = 0;  // Requests that will be retried.
  std::uint64_t cache_hits = 0;
  Millis request_ms = 0;  // Added up over `requests`.
  std::string outage;     // Why records have been waiting for the service to recover; or empty.
};

struct TaskStatus {
  std::string id;        // As in orders_3.
  bool active = false;   // This worker owns it; otherwise it is a standby, or warming up for a move.
  bool running = false;  // An active task is processing; a standby has nearly caught up.
  // Offsets behind: the inputs for an active task that runs, the changelogs for a standby.
  std::optional<std::int64_t> lag;
  RestoreProgress restore;
  std::uint64_t processed_records = 0;  // Committed since the task started here.
  int load = 0;                         // Thousandths of a thread.
  DropCounts dropped;
  std::optional<WatermarkStatus> watermark;
  std::vector<CallStatus> calls;
};

// A running task, over the last ten seconds. Amounts are input offsets, and rates are per second.
struct TaskMeasurements {
  double arrival_rate = 0;
  double repartitioned_rate = 0;  // The part of `arrival_rate` that the app's other tasks wrote.
  double rate = 0;                // At which it processes them.
  std::int64_t lag = 0;           // What it could read now and has not.
  bool behind = false;            // It has yet to read what was there when the window began.
  double busy = 0;                // The share of wall time that it held its thread, throttled or blocked as well.
  double cpu = 0;                 // Cores that it used on that thread.
  Millis quiet_ms = 0;            // Since it last had input, or the worker's tasks changed.
  bool timer_pending = false;
};

// What an autoscaler needs to know.
struct Measurements {
  Millis at = 0;  // On the steady clock.
  int threads = 1;
  std::optional<double> cpu_limit;  // In cores.
  double cpu = 0;                   // Cores that the whole process used.
  double commit_wait = 0;           // The share of the threads' time that commits waited for the broker.
  Millis commit_ms = 0;             // The mean wait of one.
  std::map<std::string, TaskMeasurements> tasks;
  std::map<std::string, std::int64_t> positions;               // By input topic, added up over `tasks`.
  std::set<std::pair<std::string, std::string>> repartitions;  // Sub-topologies: the writer and the reader.
  Millis restore_ms = 0;                   // To restore the tasks that run here on an empty disk, at nominal speeds.
  std::optional<double> restore_slowdown;  // How many times longer than nominal its last restore took.
};

// Which Kafka client fetches and produces the records.
struct DataClientStatus {
  std::string name;  // builtIn or librdkafka.
  std::string reason;
};

struct WorkerStatus {
  std::string name;
  std::string instance;
  WorkerState state = WorkerState::kStarting;
  std::optional<WorkerProblem> problem;  // Why it waits, or failed.
  bool throttled = false;                // A quota on the broker has held its writes back in the last half minute.
  bool leader = false;
  int total_tasks = 0;              // Of the whole app; 0 until its topics are known.
  int standbys = 0;                 // Per stateful task, as the leader has set it.
  std::optional<std::int64_t> lag;  // Over its own active tasks; unknown while one of them restores.
  std::vector<TaskStatus> tasks;
  std::string layout_version;  // Equal on workers that can run side by side; empty until its topics are known.
  bool tasks_moving = false;   // One of the app's tasks is being handed over, or has no owner.
  std::optional<Measurements> measured;  // Empty when they are out of date.
  std::uint64_t commits = 0;
  std::uint64_t rejoins = 0;
  Millis successor_wait_ms = 0;  // As it was last set.
  DataClientStatus data_client;
};

}  // namespace millrace::runtime
