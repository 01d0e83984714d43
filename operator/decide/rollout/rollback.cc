#include "operator/decide/rollout/rollback.h"

#include <algorithm>

#include "operator/decide/owned/children.h"
#include "operator/decide/owned/workers.h"

namespace millrace::op {
namespace {

struct Trouble {
  Fault fault;
  Millis timeout_ms = 0;
};

std::optional<Trouble> trouble_of(const Worker& worker, bool is_spare) {
  if (worker.ready || worker.stopping) return std::nullopt;
  if (!worker.fault) {
    if (!worker.address.empty()) return std::nullopt;  // A restore takes as long as it takes.
    return Trouble{{"WorkerCannotStart", worker.name + ": its container did not start"}, kPendingMs};
  }
  const Fault fault{worker.fault->reason, worker.name + ": " + worker.fault->message};
  // A spare that gets no node proves nothing: the new pod may fit where the lone worker runs now.
  if (fault.reason == "Unschedulable") return is_spare ? std::nullopt : std::optional(Trouble{fault, kPendingMs});
  return Trouble{fault, is_refusal(fault.reason) || worker.restarts >= kMaxRestarts ? 0 : kFaultMs};
}

// The release to go back to, should `release` fail now.
std::optional<Release> rollback_target(const RolloutStatus& rollout, const Release& release, Millis now) {
  if (!rollout.stable) return std::nullopt;
  if (rollout.stable->release == release)
    return now < rollout.stable->since + kProbationMs ? rollout.previous : std::nullopt;
  return rollout.stable->failing ? std::nullopt : std::optional(rollout.stable->release);
}

// Why the workers of the fleet's revision cannot start, once that is clear. Updates `rollout.give_up_at`.
std::optional<Fault> start_failure(const Fleet& fleet, RolloutStatus& rollout) {
  std::optional<Trouble> worst;
  if (rollout.change && fleet.template_applied && std::ssize(fleet.workers) < fleet.replicas) {
    worst = {{"WorkerCannotStart", "its pods were not made; see kubectl describe statefulset"}, kPendingMs};
  }
  for (const Worker& worker : fleet.workers) {
    if (worker.revision != fleet.revision) continue;
    const std::optional<Trouble> trouble = trouble_of(worker, worker.ordinal >= fleet.replicas);
    if (trouble && (!worst || trouble->timeout_ms < worst->timeout_ms)) worst = trouble;
  }
  if (!worst) {
    rollout.give_up_at.reset();
    return std::nullopt;
  }
  const Millis deadline = fleet.now + worst->timeout_ms;
  rollout.give_up_at = std::min(rollout.give_up_at.value_or(deadline), deadline);
  return fleet.now >= *rollout.give_up_at ? std::optional(worst->fault) : std::nullopt;
}

}  // namespace

bool record_failed_start(const Observed& observed, const Choice& choice, const Fleet& fleet, RolloutStatus& rollout) {
  const std::optional<Release> back = rollback_target(rollout, choice.release, observed.now);
  if (!back || fleet.replicas == 0) {
    rollout.give_up_at.reset();
    return false;
  }
  const std::optional<Fault> failure = start_failure(fleet, rollout);
  if (!failure) return false;
  // A release that has been ready is blamed only for crashes. Other faults, such as a broker outage, are not its own.
  const bool crashes = failure->reason == "WorkerFailed" || failure->reason == "OutOfMemory";
  const bool was_ready = rollout.stable->release == choice.release;
  if ((was_ready && !crashes) || !stored_version(observed, back->version)) return false;
  if (was_ready) rollout.stable = {.release = *back};
  rollout.stable->retry = choice.retry;  // This value of the annotation has had its retry.
  rollout.previous.reset();
  rollout.give_up_at.reset();
  rollout.held = {choice.attempt, choice.release, failure->reason, clip(failure->message, 4096)};
  return true;
}

void record_outcome(const Fleet& fleet, const Release& release, const std::string& retry, RolloutStatus& rollout) {
  const std::vector<Worker>& workers = fleet.workers;
  if (rollout.stable) {
    const auto runs_it = [&](const Worker& w) { return w.revision == rollout.stable->revision && !w.stopping; };
    if (std::any_of(workers.begin(), workers.end(), runs_it)) {
      rollout.stable->failing =
          std::any_of(workers.begin(), workers.end(), [&](const Worker& w) { return runs_it(w) && is_broken(w); });
    }
  }
  const auto works = [&](const Worker& worker) { return worker.revision == fleet.revision && worker.ready; };
  if (fleet.replicas == 0 || std::ssize(workers) < fleet.replicas ||
      !std::all_of(workers.begin(), workers.end(), works)) {
    return;
  }
  if (!rollout.stable || rollout.stable->release != release) {
    rollout.previous = rollback_target(rollout, release, fleet.now);
    rollout.stable = {.release = release, .since = fleet.now};
  }
  rollout.stable->revision = fleet.revision;
  rollout.stable->retry = retry;
  rollout.stable->failing = false;
}

}  // namespace millrace::op
