#include "worker/server/metrics_view.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <set>

#include "common/base/metrics.h"
#include "worker/assignment/control_record.h"
#include "worker/server/steps.h"

namespace millrace::server {
namespace {

using metrics::Family;
using runtime::TaskStatus;
using runtime::to_seconds;
using runtime::WorkerStatus;
using enum metrics::Type;

class Families {
 public:
  // The result is valid until the next call.
  std::vector<metrics::Sample>& add(const char* name, metrics::Type type, const char* help) {
    return all.emplace_back(Family{name, help, type}).samples;
  }

  void single(const char* name, metrics::Type type, auto value, const char* help) {
    add(name, type, help).push_back({.value = static_cast<double>(value)});
  }

  void histogram(const char* name, const metrics::Histogram& histogram, const char* help) {
    add(name, kHistogram, help).push_back({.histogram = histogram});
  }

  void histograms(const char* name, const char* label, const std::map<std::string, metrics::Histogram>& by_label,
                  const char* help) {
    auto& samples = add(name, kHistogram, help);
    for (const auto& [value, histogram] : by_label) samples.push_back({{{label, value}}, 0, histogram});
  }

  std::vector<Family> all = metrics::of_this_process();
};

const char* role_of(const TaskStatus& task) { return task.active ? "active" : "standby"; }

void add_worker(Families& out, const WorkerStatus& status) {
  auto& states = out.add("millrace_worker_state", kGauge, "1 for the state that the worker is in, else 0.");
  for (int number = 0; number <= static_cast<int>(runtime::WorkerState::kStopped); ++number) {
    const auto state = static_cast<runtime::WorkerState>(number);
    states.push_back({{{"state", std::string(to_string(state))}}, state == status.state ? 1.0 : 0.0});
  }
  auto& problems = out.add("millrace_worker_problem", kGauge, "1 while the worker waits, or has failed, for a reason.");
  if (status.problem) problems.push_back({{{"reason", status.problem->reason}}, 1});
  out.single("millrace_worker_throttled", kGauge, status.throttled, "1 while a quota holds the worker's writes back.");
  out.single("millrace_worker_leader", kGauge, status.leader, "1 while this worker assigns the app's tasks.");
  out.single("millrace_rejoins_total", kCounter, status.rejoins,
             "Times that the worker gave up its tasks and joined anew.");
  out.single("millrace_app_tasks", kGauge, status.total_tasks, "Tasks of the whole app; 0 while that is not known.");

  auto& tasks = out.add("millrace_worker_tasks", kGauge, "Tasks that this worker holds.");
  for (const char* role : {"active", "standby"}) {
    for (const bool running : {true, false}) {
      const auto count = std::count_if(status.tasks.begin(), status.tasks.end(), [&](const TaskStatus& task) {
        return std::string_view(role_of(task)) == role && task.running == running;
      });
      tasks.push_back({{{"role", role}, {"state", running ? "running" : "restoring"}}, static_cast<double>(count)});
    }
  }
}

void add_tasks(Families& out, const std::vector<TaskStatus>& tasks, const Steps& steps) {
  // `measure` gives nothing for a task that has no such figure.
  const auto per_task = [&](const char* name, metrics::Type type, const char* help, auto measure) {
    auto& samples = out.add(name, type, help);
    for (const TaskStatus& task : tasks) {
      const std::optional<double> value = measure(task);
      if (value) samples.push_back({{{"task", task.id}, {"role", role_of(task)}}, *value});
    }
  };
  per_task("millrace_task_lag", kGauge, "Offsets behind: the inputs if active, the changelogs if a standby.",
           [](const TaskStatus& task) { return task.lag; });
  per_task("millrace_task_busy_ratio", kGauge, "The share of a thread that the task takes.",
           [](const TaskStatus& task) { return task.load / 1000.0; });
  per_task("millrace_processed_records_total", kCounter, "Input records committed since the task started here.",
           [](const TaskStatus& task) { return task.processed_records; });
  per_task("millrace_restored_records_total", kCounter, "Changelog records replayed since the state was opened.",
           [](const TaskStatus& task) { return task.restore.restored_records; });
  per_task("millrace_restore_remaining_offsets", kGauge, "Changelog offsets left to replay.",
           [](const TaskStatus& task) { return task.restore.remaining_offsets; });
  per_task("millrace_restore_remaining_seconds", kGauge, "An estimate of the time left, while a restore gains ground.",
           [](const TaskStatus& task) {
             const auto left = task.restore.time_left_ms;
             return left ? std::optional(to_seconds(*left)) : std::nullopt;
           });

  auto& drops =
      out.add("millrace_dropped_records_total", kCounter, "Records that a step dropped, since the task started here.");
  const auto add_drops = [&](const std::string& task, const runtime::DropCounts& counts) {
    for (const auto& [cause, records] : counts) {
      drops.push_back({{{"task", task}, {"flow", cause.flow}, {"step", cause.step}, {"reason", cause.reason}},
                       static_cast<double>(records)});
    }
  };
  for (const TaskStatus& task : tasks) add_drops(task.id, task.dropped);
  add_drops("global", drops_of_global_tables(steps));
}

// With no label for the task, so that the series are as many as the steps, however many partitions there are.
void add_step_figures(Families& out, const Steps& steps) {
  using topology::StepReport;
  const auto per_step = [&](const char* name, metrics::Type type, const char* help, auto measure) {
    auto& samples = out.add(name, type, help);
    for (const StepReport& step : steps) {
      samples.push_back({{{"flow", step.name.flow}, {"step", step.name.step}}, static_cast<double>(measure(step))});
    }
  };
  per_step("millrace_step_records_in_total", kCounter, "Records that reached the step on this worker.",
           [](const StepReport& step) { return step.counts.in; });
  per_step("millrace_step_records_out_total", kCounter, "Records that it sent on, or wrote.",
           [](const StepReport& step) { return step.counts.out; });
  per_step("millrace_step_records_dropped_total", kCounter, "Records that it dropped, for any reason.",
           [](const StepReport& step) {
             std::uint64_t total = 0;
             for (const auto& [reason, records] : step.counts.dropped) total += records;
             return total;
           });
  per_step("millrace_step_cpu_seconds_total", kCounter, "Its own CPU time, estimated from samples.",
           [](const StepReport& step) { return std::chrono::duration<double>(step.counts.cpu).count(); });
  per_step("millrace_step_missing_fields", kGauge, "Fields that its expressions read and that no record has had.",
           [](const StepReport& step) { return step.missing_fields.size(); });
}

void add_watermarks(Families& out, const std::vector<TaskStatus>& tasks) {
  std::vector<metrics::Sample> times;
  std::vector<metrics::Sample> holders;
  std::vector<metrics::Sample> waiting;
  for (const TaskStatus& task : tasks) {
    if (!task.watermark) continue;
    const runtime::WatermarkStatus& watermark = *task.watermark;
    if (watermark.time) times.push_back({{{"task", task.id}}, to_seconds(*watermark.time)});
    // In a backlog the upstream tasks take turns, so a label for the partition would make a series of every pair.
    if (const auto holder = assignment::parse_task_id(watermark.held_by)) {
      holders.push_back(
          {{{"task", task.id}, {"upstream", holder->subtopology}}, static_cast<double>(holder->partition)});
    }
    waiting.push_back({{{"task", task.id}}, static_cast<double>(watermark.waiting_records)});
  }
  out.add("millrace_task_watermark_timestamp_seconds", kGauge, "The event time that every upstream task has reached.") =
      std::move(times);
  out.add("millrace_task_watermark_held_by_partition", kGauge, "The partition of the upstream task furthest behind.") =
      std::move(holders);
  out.add("millrace_task_waiting_records", kGauge, "Records that were read and wait for the watermark.") =
      std::move(waiting);
}

void add_calls(Families& out, const std::vector<TaskStatus>& tasks) {
  using runtime::CallStatus;
  const auto per_call = [&](const char* name, metrics::Type type, const char* help, auto measure) {
    auto& samples = out.add(name, type, help);
    for (const TaskStatus& task : tasks) {
      for (const CallStatus& call : task.calls) {
        samples.push_back({{{"task", task.id}, {"flow", call.flow}, {"step", call.step}},
                           static_cast<double>(std::invoke(measure, call))});
      }
    }
  };
  per_call("millrace_call_requests_total", kCounter, "Requests that a call step made, retries included.",
           &CallStatus::requests);
  per_call("millrace_call_failures_total", kCounter, "Those that met an outage, and are made again.",
           &CallStatus::failures);
  per_call("millrace_call_request_seconds_total", kCounter, "The time that its requests took.",
           [](const CallStatus& call) { return to_seconds(call.request_ms); });
  per_call("millrace_call_cache_hits_total", kCounter, "Records that needed no request of their own.",
           &CallStatus::cache_hits);
  per_call("millrace_call_waiting_records", kGauge, "Records that wait in the step.", &CallStatus::waiting_records);
  per_call("millrace_call_outage", kGauge, "1 while they wait for the service to recover, else 0.",
           [](const CallStatus& call) { return !call.outage.empty(); });
}

void add_statistics(Families& out, const runtime::Statistics& done, const WorkerStatus& status) {
  out.single("millrace_commits_total", kCounter, status.commits, "Transactions committed.");
  out.histogram("millrace_commit_duration_seconds", done.commits, "From flushing a commit to applying it locally.");
  out.histograms("millrace_record_latency_seconds", "subtopology", done.latencies,
                 "From the Kafka timestamp of a task's first record in a commit to the end of that commit.");
  out.histograms("millrace_restore_duration_seconds", "source", done.restores,
                 "From being assigned a stateful task to having its state.");
  out.histogram("millrace_snapshot_duration_seconds", done.snapshots, "Of the snapshots that this worker took.");
  out.single("millrace_snapshot_failures_total", kCounter, done.failed_snapshots, "Snapshots that it could not take.");
  out.single("millrace_snapshot_uploaded_bytes_total", kCounter, done.uploaded_bytes, "What its snapshots uploaded.");
}

// Every worker knows all of the app's snapshots. Only a task's owner shows its own, so that sums count it once.
void add_newest_snapshots(Families& out, const assignment::SnapshotSummary& summary, const WorkerStatus& status) {
  using Task = assignment::SnapshotSummary::Task;
  std::set<std::string_view> owned;
  for (const TaskStatus& task : status.tasks) {
    if (task.active) owned.insert(task.id);
  }
  const auto per_task = [&](const char* name, bool needs_snapshot, const char* help, auto measure) {
    auto& samples = out.add(name, kGauge, help);
    for (const Task& task : summary.tasks) {
      if (!owned.contains(task.id) || (needs_snapshot && task.note.id.empty())) continue;
      samples.push_back({{{"task", task.id}}, static_cast<double>(measure(task))});
    }
  };
  per_task("millrace_snapshot_timestamp_seconds", true, "When the task's newest snapshot was taken.",
           [](const Task& task) { return to_seconds(task.note.taken_at_ms); });
  per_task("millrace_snapshot_size_bytes", true, "The size of the task's newest snapshot.",
           [](const Task& task) { return task.note.bytes; });
  per_task("millrace_snapshot_tail_offsets", false, "Changelog offsets that no snapshot of the task covers.",
           [](const Task& task) { return task.tail_offsets; });
  per_task("millrace_snapshot_failing", false, "1 if the last attempt at a snapshot of the task failed, else 0.",
           [](const Task& task) { return !task.note.error.empty(); });
}

void add_rocksdb(Families& out, const state::Usage& usage) {
  out.single("millrace_rocksdb_cache_bytes", kGauge, usage.cache_bytes, "The block cache, with packed tables.");
  out.single("millrace_rocksdb_cache_capacity_bytes", kGauge, usage.cache_capacity_bytes, "The block cache's limit.");
  out.single("millrace_rocksdb_memtable_bytes", kGauge, usage.memtable_bytes, "Commits that are not in files yet.");
  out.single("millrace_rocksdb_file_bytes", kGauge, usage.file_bytes, "The table files of the open databases.");
  out.single("millrace_rocksdb_pending_compaction_bytes", kGauge, usage.pending_compaction_bytes,
             "An estimate of what compactions have yet to rewrite.");
  out.single("millrace_rocksdb_stalled_databases", kGauge, usage.stalled_databases,
             "Databases whose writes RocksDB slows or stops.");
  auto& written = out.add("millrace_rocksdb_written_bytes_total", kCounter, "Table files written.");
  written.push_back({{{"cause", "flush"}}, static_cast<double>(usage.flushed_bytes)});
  written.push_back({{{"cause", "compaction"}}, static_cast<double>(usage.compacted_bytes)});
}

}  // namespace

std::string metrics_text(const runtime::Worker& worker, const std::string& application_id) {
  const WorkerStatus status = worker.status();
  const auto snapshots = worker.takes_snapshots() ? worker.snapshots() : std::nullopt;
  Families out;
  add_worker(out, status);
  const Steps steps = worker.probes()->report();
  add_tasks(out, status.tasks, steps);
  add_step_figures(out, steps);
  add_watermarks(out, status.tasks);
  add_calls(out, status.tasks);
  add_statistics(out, worker.statistics(), status);
  add_newest_snapshots(out, snapshots.value_or(assignment::SnapshotSummary()), status);
  add_rocksdb(out, worker.state_usage());
  // Not `app`, which many Prometheus set-ups fill from the pod's labels.
  return metrics::render(out.all, {{"application_id", application_id}});
}

}  // namespace millrace::server
