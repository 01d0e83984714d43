#include "worker/assignment/snapshot_duty.h"

#include <algorithm>

#include "worker/assignment/savepoint_rules.h"

namespace millrace::assignment {
namespace {

constexpr std::uint64_t kDownloadBytesPerMs = 200'000;
constexpr std::int64_t kReplayOffsetsPerMs = 300;
constexpr Millis kRetryMs = 10'000;
constexpr Millis kFirstSnapshotMs = 60'000;
// Even unchanged state gets a new snapshot this often: one that is older than the changelog's tombstones is of no use
// once the changelog moves on.
constexpr Millis kRefreshMs = 86'400'000;

std::int64_t furthest_offset(const Reports& reports, const TaskId& task) {
  std::int64_t furthest = 0;
  for (const auto& [worker, report] : reports) {
    const auto copy = report.copies.find(task);
    if (copy != report.copies.end()) furthest = std::max(furthest, copy->second.offset);
  }
  return furthest;
}

SnapshotSummary::Request summarize_savepoint(const ControlState& control, const std::string& name) {
  // A task that moves costs an attempt, which is no reason for alarm.
  constexpr int kFailuresWorthTelling = 5;
  SnapshotSummary::Request status{.name = name, .keep = true, .consistent = true};
  if (const SavepointState* state = state_of_request(control, name)) {
    status.done = state->done;
    status.bytes = state->bytes;
    status.pause_ms = state->pause_ms;
    if (state->failures >= kFailuresWorthTelling && state->attempt.empty()) status.error = state->error;
  }
  if (!status.done) status.progress = savepoint_progress(control, name);
  return status;
}

}  // namespace

Millis download_time_ms(std::uint64_t bytes) { return static_cast<Millis>(bytes / kDownloadBytesPerMs); }
Millis replay_time_ms(std::int64_t offsets) { return offsets / kReplayOffsetsPerMs; }

bool is_snapshot_due(const SnapshotFacts& facts) {
  const SnapshotNote& last = facts.last;
  if (!last.error.empty() && facts.now - last.failed_at_ms < std::min(kRetryMs, facts.interval_ms)) return false;
  for (const auto& [name, request] : facts.requests) {
    if (!request.consistent && !last.answers(name, request)) return true;
  }
  if (facts.offset == 0) return false;
  if (last.id.empty()) return facts.now - facts.uploader_since_ms >= std::min(kFirstSnapshotMs, facts.interval_ms);
  return facts.now - last.taken_at_ms >= (facts.offset > last.offset ? facts.interval_ms : kRefreshMs);
}

SnapshotSummary summarize_snapshots(const ControlState& control, const TopologyFingerprint& fingerprint) {
  SnapshotSummary summary;
  std::map<InstanceId, std::pair<Millis, Millis>> by_owner;  // The whole restore, and its replay.
  for (const auto& [name, subtopology] : fingerprint.subtopologies) {
    for (int partition = 0; subtopology.stateful && partition < subtopology.partitions; ++partition) {
      const TaskId task{name, partition};
      const auto noted = control.snapshots.find(task);
      const SnapshotNote note = noted == control.snapshots.end() ? SnapshotNote{} : noted->second;
      const std::int64_t tail = std::max<std::int64_t>(0, furthest_offset(control.reports, task) - note.offset);
      summary.tasks.push_back({to_string(task), note, tail});
      const auto assigned = control.assignment.tasks.find(task);
      auto& [whole, replay] = by_owner[assigned == control.assignment.tasks.end() ? "" : assigned->second.owner];
      whole += download_time_ms(note.bytes) + replay_time_ms(tail);
      replay += replay_time_ms(tail);
    }
  }
  for (const auto& [owner, times] : by_owner) {
    summary.estimated_restore_ms = std::max(summary.estimated_restore_ms, times.first);
    summary.tail_replay_ms = std::max(summary.tail_replay_ms, times.second);
  }
  for (const auto& [name, request] : control.snapshot_requests) {
    if (request.consistent) {
      summary.requests.push_back(summarize_savepoint(control, name));
      continue;
    }
    auto& status = summary.requests.emplace_back(SnapshotSummary::Request{name, request.keep, true});
    for (const SnapshotSummary::Task& task : summary.tasks) {
      if (task.note.answers(name, request)) continue;
      status.done = false;
      if (!task.note.error.empty() && task.note.failed_at_ms >= request.asked_at_ms) status.error = task.note.error;
    }
  }
  return summary;
}

}  // namespace millrace::assignment
