#include "operator/decide/snapshots/wait.h"

#include <algorithm>

namespace millrace::op {
namespace {

constexpr Millis kLongestWaitMs = 300'000;

bool can_snapshot(const Observed& observed, const Version& serving, const std::vector<Worker>& workers) {
  if (!serving.app.snapshots || (observed.snapshot_report && observed.snapshot_report->tasks == 0)) return false;
  return std::ranges::any_of(
      workers, [](const Worker& worker) { return worker.ready && (worker.report || worker.awaits_probe); });
}

}  // namespace

std::string awaited_request(const RolloutStatus& stored) {
  return stored.snapshot_since ? std::string(kAheadPrefix) + std::to_string(*stored.snapshot_since) : "";
}

SnapshotWait::SnapshotWait(const Observed& observed, const Version& serving, const std::vector<Worker>& workers,
                           RolloutStatus& rollout)
    : observed_(observed), rollout_(rollout), possible_(can_snapshot(observed, serving, workers)) {}

bool SnapshotWait::settled() const {
  if (!possible_) return true;
  if (!rollout_.snapshot_since) return false;
  if (observed_.now >= *rollout_.snapshot_since + kLongestWaitMs) return true;
  if (!observed_.snapshot_report) return false;
  const auto& requests = observed_.snapshot_report->requests;
  const auto request = requests.find(awaited_request(observed_.status.rollout));
  return request != requests.end() && (request->second.done || !request->second.error.empty());
}

void SnapshotWait::update(bool wanted, Actions& actions) {
  if (!wanted || !possible_) {
    rollout_.snapshot_since.reset();
    return;
  }
  if (!rollout_.snapshot_since) rollout_.snapshot_since = observed_.now;
  const Millis left = *rollout_.snapshot_since + kLongestWaitMs - observed_.now;
  if (left > 0) actions.recheck_within(left);
}

}  // namespace millrace::op
