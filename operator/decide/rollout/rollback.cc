#include "operator/decide/rollout/rollback.h"

#include <algorithm>
#include <array>
#include <utility>

#include "operator/decide/owned/workers.h"
#include "operator/decide/rollout/safeguards.h"

namespace millrace::op {
namespace {

struct Trouble {
  Fault fault;
  Millis timeout_ms = 0;
};

// `is_free_to_move` says that it is no extra pod, and that no volume ties it to a node.
std::optional<Trouble> trouble_of(const Worker& worker, bool is_spare, bool is_displaced, bool is_free_to_move) {
  if (worker.ready || worker.stopping || worker.lost) return std::nullopt;
  if (!worker.fault) {
    if (!worker.address.empty() || is_displaced) return std::nullopt;  // A restore takes as long as it takes.
    return Trouble{{"WorkerCannotStart", worker.name + ": its container did not start"}, kPendingMs};
  }
  const Fault fault{worker.fault->reason, worker.name + ": " + worker.fault->message};
  // A spare that gets no node proves nothing: the new pod may fit where the lone worker runs now.
  // Nor does a pod that a lost node may be keeping from another.
  if (fault.reason == "Unschedulable") {
    return is_spare || (is_displaced && !is_free_to_move) ? std::nullopt : std::optional(Trouble{fault, kPendingMs});
  }
  return Trouble{fault, is_refusal(fault.reason) || worker.restarts >= kMaxRestarts ? 0 : kFaultMs};
}

// The release to go back to, should `release` fail now.
std::optional<Release> rollback_target(const RolloutStatus& rollout, const Release& release, Millis now) {
  if (!rollout.stable) return std::nullopt;
  if (rollout.stable->release == release)
    return now < rollout.stable->since + kProbationMs ? rollout.previous : std::nullopt;
  return rollout.stable->failing ? std::nullopt : std::optional(rollout.stable->release);
}

// What most clearly keeps the workers of the fleet's revision from starting.
std::optional<Trouble> worst_trouble(const Fleet& fleet, const RolloutStatus& rollout, bool has_volumes) {
  std::optional<Trouble> worst;
  // New pods may be waiting for an old one that is slow to go.
  if (rollout.change && fleet.template_applied && std::ssize(fleet.workers) < fleet.replicas &&
      std::ranges::none_of(fleet.workers, &Worker::stopping)) {
    worst = {{"WorkerCannotStart", "its pods were not made; see kubectl describe statefulset"}, kPendingMs};
  }
  for (const Worker& worker : fleet.workers) {
    if (worker.revision != fleet.revision) continue;
    // Stand-ins are the last pods, and their own volumes may be on the lost node too.
    const bool may_stand_in =
        !rollout.displaced.empty() && worker.ordinal >= fleet.replicas - std::ssize(rollout.displaced);
    const bool is_replacement =
        std::ranges::any_of(rollout.displaced, [&](const auto& record) { return record.pod == worker.name; });
    const std::optional<Trouble> trouble = trouble_of(worker, worker.ordinal >= fleet.replicas,
                                                      may_stand_in || is_replacement, is_replacement && !has_volumes);
    if (trouble && (!worst || trouble->timeout_ms < worst->timeout_ms)) worst = trouble;
  }
  return worst;
}

bool fit_the_same_nodes(const Version& one, const Version& other) {
  const Json first = Json::parse(one.manifest);
  const Json second = Json::parse(other.manifest);
  return std::ranges::all_of(std::array{"spec.resources", "spec.podTemplate", "spec.storage"},
                             [&](const char* field) { return at(first, field) == at(second, field); });
}

// What going back would do to the state that `failed` has written, if that is any harm.
std::optional<std::string> harm_to_state(const Version& failed, const Version& back) {
  const std::optional<api::Change> change = change_between(failed, back);
  if (!change) return std::nullopt;
  for (const auto& [name, store] : change->stores) {
    using Outcome = api::StoreChange::Outcome;
    if (store.outcome == Outcome::kRefused)
      return "the last version cannot go on from what store " + name + " holds now";
    if (store.outcome == Outcome::kStartsEmpty &&
        back.description->stores.at(name).meaning->role == api::Meaning::Role::kHistory) {
      return "it has removed store " + name + ", which would start empty";
    }
  }
  return std::nullopt;
}

// Empty when the app may go back to `back`. `was_ready` says that all the failing release's workers have been.
std::optional<std::string> why_not_back(const Observed& observed, const Choice& choice, const Fleet& fleet,
                                        const Release& back, const Fault& failure, bool was_ready) {
  const auto met_bad_input = [&](const Worker& worker) {
    return worker.revision == fleet.revision && worker.stopped_by_input && !worker.ready;
  };
  if (std::ranges::any_of(fleet.workers, met_bad_input)) {
    return "The change is not rolled back, since the input caused this.";
  }
  const Fallback fallback = fallback_to(observed, back.version, choice.version);
  if (fallback.version && failure.reason == "Unschedulable" && fit_the_same_nodes(*fallback.version, choice.version)) {
    return "The change is not rolled back, since the last version would find no node either.";
  }
  const auto has_run = [&](const Worker& worker) { return worker.revision == fleet.revision && may_have_run(worker); };
  if (fallback.version && (was_ready || std::ranges::any_of(fleet.workers, has_run))) {
    if (const auto harm = harm_to_state(choice.version, *fallback.version)) {
      return "The change is not rolled back, since " + *harm + ".";
    }
  }
  if (fallback.version && Release{fallback.version->id, back.image} != choice.release) return std::nullopt;
  return fallback.kept.empty() ? "" : "The change is not rolled back, since that would undo " + fallback.kept + ".";
}

}  // namespace

StartOutcome judge_start(const Observed& observed, const Choice& choice, const Fleet& fleet, RolloutStatus& rollout) {
  const std::optional<Millis> earlier_deadline = std::exchange(rollout.give_up_at, std::nullopt);
  const std::optional<Release> back = rollback_target(rollout, choice.release, observed.now);
  const std::optional<Trouble> trouble =
      back && fleet.replicas > 0 ? worst_trouble(fleet, rollout, choice.version.app.storage.persistent) : std::nullopt;
  if (!trouble) return {};
  const Fault& failure = trouble->fault;
  const bool was_ready = rollout.stable->release == choice.release;
  if (const auto why = why_not_back(observed, choice, fleet, *back, failure, was_ready)) return {.why_not = *why};
  const Millis deadline = fleet.now + trouble->timeout_ms;
  rollout.give_up_at = std::min(earlier_deadline.value_or(deadline), deadline);
  if (fleet.now < *rollout.give_up_at) return {};

  // A release that has been ready is blamed only for crashes. Other faults, such as a broker outage, are not its own.
  if (was_ready && failure.reason != "WorkerFailed" && failure.reason != "OutOfMemory") return {};
  if (was_ready) rollout.stable = {.release = *back};
  hold_back(choice, failure, rollout);
  return {.rolls_back = true};
}

void hold_back(const Choice& choice, const Fault& failure, RolloutStatus& rollout) {
  rollout.stable->retry = choice.retry;  // This value of the annotation has had its retry.
  rollout.previous.reset();
  rollout.give_up_at.reset();
  rollout.held = {choice.attempt, choice.release, failure.reason, clip(failure.message, 4096)};
}

void record_outcome(const Fleet& fleet, const Release& release, const std::string& retry, RolloutStatus& rollout) {
  const std::vector<Worker>& workers = fleet.workers;
  if (rollout.stable) {
    const auto runs_it = [&](const Worker& w) {
      return w.revision == rollout.stable->revision && !w.stopping && !w.lost && !w.stranded;
    };
    if (std::any_of(workers.begin(), workers.end(), runs_it)) {
      rollout.stable->failing =
          std::any_of(workers.begin(), workers.end(), [&](const Worker& w) { return runs_it(w) && is_broken(w); });
    }
  }
  const auto works = [&](const Worker& worker) { return worker.revision == fleet.revision && worker.ready; };
  if (fleet.replicas == 0 || std::ssize(workers) < fleet.replicas || std::ranges::none_of(workers, works) ||
      !std::ranges::all_of(workers, [&](const Worker& worker) { return works(worker) || worker.stranded; })) {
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
