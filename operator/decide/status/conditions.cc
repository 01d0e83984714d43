#include "operator/decide/status/conditions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace millrace::op {

namespace {

std::optional<Fault> workers_fault(const Situation& situation) {
  for (const Worker& worker : situation.workers) {
    // An outdated worker's fault says nothing of the manifest that is replacing it.
    if (!worker.fault || worker.revision != situation.revision) continue;
    if (situation.node_loss && worker.fault->reason == "Unschedulable") continue;
    const std::string remark = situation.no_rollback.empty() ? "" : "\n" + situation.no_rollback;
    return Fault{worker.fault->reason, worker.name + ": " + worker.fault->message + remark};
  }
  return situation.node_loss;
}

}  // namespace

Verdict validity(const Situation& situation) {
  if (!situation.problems.empty()) return {false, "InvalidManifest", situation.problems};
  return {true, "Accepted", ""};
}

Verdict progress(const Situation& situation, const Totals& totals) {
  const auto pods = std::ssize(situation.workers);
  const int wanted = situation.replicas;
  const auto noted = [&](const std::string& text) {
    return situation.note.empty() ? text : text + "; " + situation.note;
  };
  if (situation.activity && !situation.write_failure)
    return {true, situation.activity->reason, situation.activity->message};
  if (situation.version.empty() || situation.write_failure) return {false, "Blocked", "see the Ready condition"};
  if (situation.restarting && !situation.suspended) {
    return {true, "Restarting", "the old and the new workers may not run side by side, so all stop before any starts"};
  }
  if (wanted > 0 && totals.outdated == 0 && situation.has_spare) {
    return {true, "Updating", noted("a second pod has the worker's tasks while its own is replaced")};
  }
  if (wanted > 0 && totals.outdated > 0) {
    return {true, "Updating", noted(fmt::format("{} of {} workers are still to be replaced", totals.outdated, wanted))};
  }
  if (pods > wanted) return {true, "Scaling", noted(fmt::format("going from {} workers to {}", pods, wanted))};
  for (const Worker& worker : situation.workers) {
    if (!worker.waits_for_others.empty()) return {true, "Starting", worker.waits_for_others};
  }
  if (pods < wanted) {
    return {true, "Starting",
            fmt::format("{} of {} pods exist; if this lasts, see kubectl describe statefulset", pods, wanted)};
  }
  if (totals.ready < wanted) return {true, "Starting", fmt::format("{} of {} workers are ready", totals.ready, wanted)};
  // Workers that the operator cannot reach are judged by their pods' readiness alone.
  if (totals.reporting == wanted && totals.tasks.active < totals.tasks.total) {
    return {true, "Starting", fmt::format("{} of {} tasks are running", totals.tasks.active, totals.tasks.total)};
  }
  return {false, "Settled", ""};
}

Verdict readiness(const Situation& situation, const Totals& totals, const Verdict& progressing) {
  if (!situation.problems.empty()) {
    const bool running = !situation.workers.empty();
    return {false, "InvalidManifest", situation.problems + (running ? "\nWorkers keep the last valid manifest." : "")};
  }
  if (situation.write_failure) return {false, situation.write_failure->reason, situation.write_failure->message};
  std::optional<Fault> fault = workers_fault(situation);
  if (!fault) fault = situation.stall;
  if (situation.obstacle) {
    const std::string also = fault ? fmt::format("\nMeanwhile, {}: {}", fault->reason, fault->message) : "";
    return {false, situation.obstacle->reason, situation.obstacle->message + also};
  }
  if (fault) return {false, fault->reason, fault->message};
  if (progressing.holds) return {false, progressing.reason, progressing.message};
  // It is no fault of the worker's, so it neither holds a rollout up nor undoes one.
  for (const Worker& worker : situation.workers) {
    if (!worker.report || worker.report->call_outage.empty()) continue;
    return {false, "CallFailing", worker.name + ": " + worker.report->call_outage};
  }
  if (situation.suspended) return {false, "Suspended", "spec.suspend is true"};
  if (situation.idle) return {situation.idle->reason == "Asleep", situation.idle->reason, situation.idle->message};
  if (situation.replicas == 0) return {false, "ScaledToZero", "spec.replicas is 0"};
  const std::string_view caveat = totals.reporting < situation.replicas ? "; not all answer the operator" : "";
  const std::string quota = situation.quota_note.empty() ? "" : "; " + situation.quota_note;
  const auto is_throttled = [](const Worker& worker) { return worker.report && worker.report->throttled; };
  const std::string_view throttled =
      std::ranges::any_of(situation.workers, is_throttled) ? "; a quota on the broker is throttling their writes" : "";
  return {true, "Running",
          fmt::format("{0} of {0} workers are ready{1}{2}{3}", situation.replicas, caveat, quota, throttled)};
}

bool is_transition(std::string_view reason) {
  return reason == "Starting" || reason == "Scaling" || reason == "Updating" || reason == "Restarting";
}

bool is_fault(std::string_view reason) {
  constexpr std::array kOrdinary = {"Running",      "Starting", "Scaling",      "Updating", "Restarting",   "Suspended",
                                    "ScaledToZero", "Asleep",   "Reprocessing", "Deleting", "RolloutQueued"};
  return std::find(kOrdinary.begin(), kOrdinary.end(), reason) == kOrdinary.end();
}

}  // namespace millrace::op
