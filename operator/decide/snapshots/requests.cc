#include "operator/decide/snapshots/requests.h"

#include <algorithm>

namespace millrace::op {
namespace {

bool is_temporary(std::string_view request) { return request == kPacedRequest || request.starts_with(kAheadPrefix); }

std::vector<std::string> requests_to_make(const DesiredSnapshots& desired, const SnapshotReport& report) {
  std::vector<std::string> names;
  for (const auto& [name, completed] : desired.kept) {
    if (report.tasks == 0 && !desired.consistent.contains(name)) continue;  // A savepoint has offsets too.
    // Asking again for one that was completed would pass off newer state as the old.
    if (!completed && !report.requests.contains(name) && names.size() < room_for_kept(report)) names.push_back(name);
  }
  if (report.tasks == 0) return names;
  const bool has_room = report.requests.size() + names.size() < kMaxSnapshotRequests;
  if (!desired.ahead.empty() && !report.requests.contains(desired.ahead) && has_room) names.push_back(desired.ahead);
  // At half the target, since the changelog keeps growing while the snapshot waits for a slot and is uploaded.
  const bool tail_too_long = desired.recovery_target_ms && report.tail_replay_ms > *desired.recovery_target_ms / 2;
  const bool may_ask = !report.requests.contains(std::string(kPacedRequest)) && has_room;
  if (names.empty() && tail_too_long && may_ask) names.emplace_back(kPacedRequest);  // Any other snapshot would do.
  return names;
}

}  // namespace

RequestChanges decide_requests(const DesiredSnapshots& desired, const SnapshotReport& report) {
  RequestChanges changes;
  if (!report.loading.empty()) return changes;
  for (const auto& [name, request] : report.requests) {
    if (!is_temporary(name) && !name.starts_with(kKeptPrefix)) continue;
    const bool wanted = name == kPacedRequest ? desired.recovery_target_ms && !request.done
                                              : name == desired.ahead || desired.kept.contains(name);
    if (request.consistent ? desired.abandoned.contains(name) : !wanted) {
      changes.withdraw.push_back(name);
    } else if (!request.done && request.error.empty()) {
      changes.demand = SnapshotDemand::kUnderWay;
    }
  }
  if (changes.demand == SnapshotDemand::kUnderWay) return changes;
  changes.ask = requests_to_make(desired, report);
  if (!changes.ask.empty()) changes.demand = SnapshotDemand::kWaiting;
  return changes;
}

std::size_t room_for_kept(const SnapshotReport& report) {
  constexpr std::size_t kPlaces = kMaxSnapshotRequests - 1;
  const auto lasting = std::count_if(report.requests.begin(), report.requests.end(),
                                     [](const auto& request) { return !is_temporary(request.first); });
  return kPlaces - std::min(kPlaces, static_cast<std::size_t>(lasting));
}

}  // namespace millrace::op
