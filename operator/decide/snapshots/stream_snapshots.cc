#include "operator/decide/snapshots/stream_snapshots.h"

#include <fmt/format.h>

#include <cstddef>
#include <utility>

#include "operator/decide/snapshots/requests.h"
#include "operator/model/encoding.h"
#include "operator/model/message.h"

namespace millrace::op {
namespace {

// With the uid, so that a new resource of an old name gets a new snapshot.
std::string request_name(const StreamSnapshot& snapshot) {
  constexpr std::size_t kMaxNameBytes = 200;
  return fmt::format("{}{}.{}", kKeptPrefix, text_at(snapshot.object, "metadata.name").substr(0, kMaxNameBytes),
                     short_hash(text_at(snapshot.object, "metadata.uid")));
}

bool is_savepoint(const StreamSnapshot& snapshot) { return at(snapshot.object, "spec.consistent") == true; }

std::string why_pending(const SnapshotFacts& facts, bool needs_state) {
  if (!facts.obstacle.empty()) return facts.obstacle;
  if (!facts.report) return "waiting for a worker to answer the operator";
  if (needs_state && facts.report->tasks == 0) return "the app has no task with state";
  if (room_for_kept(*facts.report) == 0) return "the app has as many kept snapshots as it may; delete one";
  return "waiting for an upload slot";
}

StreamSnapshotStatus next_status(const StreamSnapshot& snapshot, const SnapshotFacts& facts) {
  const StreamSnapshotStatus& before = snapshot.status;
  const bool was_completed = before.completed_at.has_value();
  const bool consistent = is_savepoint(snapshot);
  if (consistent && was_completed) return before;  // It needs neither the workers nor the app any more.
  const std::string name = request_name(snapshot);
  const auto status = [&](const char* phase, const std::string& message) {
    return StreamSnapshotStatus{phase, message, name, before.completed_at};
  };
  if (!facts.obstacle.empty() || !facts.report || (facts.report->tasks == 0 && !consistent)) {
    const bool was_asked = !before.phase.empty() && before.phase != "Pending";
    const bool unchanged = was_completed || (was_asked && facts.obstacle.empty());
    return unchanged ? before : status("Pending", why_pending(facts, !consistent));
  }
  const auto request = facts.report->requests.find(name);
  if (request == facts.report->requests.end()) {
    if (!was_completed) return status("Pending", why_pending(facts, !consistent));
    return status("Lost", "the workers no longer hold the request, so retention may remove the snapshot");
  }
  if (consistent && !request->second.consistent) {
    return status("Failing", "the workers' version takes no savepoints; upgrade them, and create this anew");
  }
  if (request->second.done || was_completed) {
    return {"Completed", "kept until this is deleted", name, before.completed_at.value_or(whole_seconds(facts.now)),
            consistent ? facts.application_id : ""};
  }
  if (request->second.error.empty())
    return status("InProgress", consistent ? request->second.progress : "the workers are uploading");
  return status("Failing", stable_message(request->second.error, before.message));
}

}  // namespace

DesiredSnapshots desired_snapshots(const std::vector<StreamSnapshot>& snapshots,
                                   std::optional<Millis> recovery_target_ms) {
  DesiredSnapshots desired{.recovery_target_ms = recovery_target_ms};
  for (const StreamSnapshot& snapshot : snapshots) {
    desired.kept[request_name(snapshot)] = snapshot.status.completed_at.has_value();
    if (is_savepoint(snapshot)) desired.consistent.insert(request_name(snapshot));
  }
  return desired;
}

std::set<std::string> abandoned_savepoints(const SnapshotReport& report, const std::vector<StreamSnapshot>& snapshots) {
  std::set<std::string> names;
  for (const auto& [name, request] : report.requests) {
    if (request.consistent && name.starts_with(kKeptPrefix)) names.insert(name);
  }
  for (const StreamSnapshot& snapshot : snapshots) {
    names.erase(request_name(snapshot));
    names.erase(snapshot.status.request);  // One that was restored from a backup has another uid.
  }
  return names;
}

std::vector<StreamSnapshot> updated_snapshots(const std::vector<StreamSnapshot>& snapshots,
                                              const SnapshotFacts& facts) {
  constexpr std::size_t kMaxWrites = 8;
  std::vector<StreamSnapshot> updated;
  for (const StreamSnapshot& snapshot : snapshots) {
    StreamSnapshotStatus status = next_status(snapshot, facts);
    if (status == snapshot.status) continue;
    updated.push_back({snapshot.object, std::move(status)});
    if (updated.size() == kMaxWrites) break;
  }
  return updated;
}

}  // namespace millrace::op
