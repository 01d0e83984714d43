#include "operator/decide/fleet.h"

#include <algorithm>
#include <map>
#include <string>

#include "operator/decide/disruption/budget.h"
#include "operator/decide/owned/children.h"
#include "operator/decide/owned/refusals.h"
#include "operator/decide/rollout/preflight.h"
#include "operator/decide/rollout/rollback.h"
#include "operator/decide/rollout/safeguards.h"
#include "operator/decide/rollout/stateful_set.h"
#include "operator/decide/scaling/scaling.h"
#include "operator/decide/snapshots/wait.h"
#include "operator/decide/status/conditions.h"
#include "operator/resources/compare.h"
#include "operator/resources/credentials.h"
#include "operator/resources/labels.h"

namespace millrace::op {
namespace {

constexpr Millis kChangingRecheckMs = 5000;
// How long a lone worker goes on after SIGTERM: until the operator has seen why, and then for its whole grace period.
constexpr Millis kEvictionNoticeMs = 10'000;
constexpr Millis kSuccessorWaitMs = 3'600'000;

class FleetDecision {
 public:
  FleetDecision(const Observed& observed, const FleetGoal& goal, Situation& situation, Actions& actions)
      : observed_(observed),
        goal_(goal),
        choice_(goal.choice),
        situation_(situation),
        rollout_(situation.rollout),
        actions_(actions),
        set_(observed),
        snapshot_(observed, goal.outgoing ? *goal.outgoing : choice_.version, situation.workers, rollout_) {}

  void decide() {
    Fleet fleet = survey();
    const bool halted = situation_.suspended || goal_.in_maintenance;
    const bool restarting = (fleet.template_applied || set_.is_going_or_gone()) && fleet.must_restart;
    const ScalingActions scaling = scale(halted || restarting, fleet.snapshot_settled);
    situation_.replicas = halted ? 0 : scaling.wanted;
    fleet.replicas = halted || restarting ? situation_.replicas : scaling.replicas;
    fleet.scaling_in = fleet.replicas > scaling.wanted;
    // A worker with a persistent volume is back sooner from that than a spare could restore.
    fleet.may_have_spare = scaling.wanted == 1 && observed_.admission.worker_limit.value_or(2) >= 2 &&
                           !choice_.version.app.storage.persistent;

    const bool suspending = situation_.suspended && !goal_.in_maintenance && set_.replicas() > 0;
    if (suspending && !fleet.snapshot_settled) {
      snapshot_.update(true, actions_);
      situation_.note = "taking a snapshot first";
      actions_.workers = set_.replicas();
      keep_budget(set_.replicas(), false);
      return;
    }
    fleet.needs_check = needs_check(fleet);
    Steps steps = next_steps(fleet, rollout_);
    const StartOutcome start = choice_.held_back ? StartOutcome() : judge_start(observed_, choice_, fleet, rollout_);
    if (start.rolls_back) steps.replace.clear();
    situation_.no_rollback = start.why_not;
    record_outcome(fleet, choice_.release, choice_.held_back ? rollout_.stable->retry : choice_.retry, rollout_);
    if (fleet.replicas == 0 && fleet.workers.empty()) rollout_.previous.reset();
    snapshot_.update(suspending || steps.wants_snapshot || scaling.wants_snapshot, actions_);
    take_steps(fleet, steps);
    // The Job goes last, so that a refusal of it holds up nothing that the running workers need.
    std::ranges::stable_partition(actions_.writes, [](const Write& write) { return !is_preflight(write.object); });
  }

 private:
  template <typename Test>
  [[nodiscard]] bool any_worker(Test test) const {
    return std::ranges::any_of(situation_.workers, test);
  }

  // A task that stops a new worker at a bad record would move to an old one, so that must not be one that skips it.
  [[nodiscard]] bool must_stop_first(const Worker& worker) const {
    if (worker.stranded && (worker.lost || worker.stopping)) return false;  // It would never be seen to stop.
    return worker.layout != choice_.version.layout || passes_over_errors(observed_, worker.version, choice_.version) ||
           needs_all_to_stop(worker.version);
  }

  // Also where the tasks are the same, as when a repartition topic must be emptied first.
  [[nodiscard]] bool needs_all_to_stop(const std::string& id) const {
    const auto [known, is_new] = needs_all_to_stop_.try_emplace(id, false);
    if (!is_new || id == choice_.version.id) return known->second;
    const std::optional<Version> running = stored_version(observed_, id);
    const std::optional<api::Change> change = running ? change_between(*running, choice_.version) : std::nullopt;
    return known->second = change && change->why_all_stop;
  }

  [[nodiscard]] Fleet survey() const {
    Fleet fleet{.workers = situation_.workers,
                .revision = situation_.revision,
                .must_restart = any_worker([&](const Worker& worker) { return must_stop_first(worker); }),
                .has_spare = set_.has_spare(),
                .has_rollout_slot = observed_.has_rollout_slot,
                .snapshot_settled = snapshot_.settled(),
                .now = observed_.now};
    set_.compare(choice_, fleet);
    const bool may_go_on = set_.exists() && (goal_.outgoing || version_in_use(observed_) == choice_.version.id);
    fleet.urgent = !may_go_on || rollout_.held;
    // The policy has changed and nothing else, so the old workers violate it just as the new one does.
    fleet.old_ones_forbidden =
        rollout_.stable && rollout_.stable->release == choice_.release && any_worker([&](const Worker& worker) {
          return worker.revision == fleet.revision && worker.fault && worker.fault->reason == "PolicyViolation";
        });
    return fleet;
  }

  // Only where a refusal can be answered by keeping the stable release, which is what runs.
  bool needs_check(const Fleet& fleet) {
    if (!goal_.outgoing || !rollout_.stable || rollout_.stable->release.version != goal_.outgoing->id ||
        !is_about_to_begin(fleet, rollout_) || !may_be_refused(*goal_.outgoing, choice_.version)) {
      return false;
    }
    const Preflight check = check_change(observed_, choice_, actions_);
    situation_.preflight_job = check.job;
    if (check.refusal) hold_back(choice_, *check.refusal, rollout_);
    return !check.passed();
  }

  ScalingActions scale(bool stopped, bool snapshot_settled) {
    const Version& version = choice_.version;
    std::vector<Worker> workers = situation_.workers;
    if (set_.has_spare()) std::erase_if(workers, [](const Worker& worker) { return worker.ordinal > 0; });
    ScalingActions scaling =
        decide_scaling({.app = version.app,
                        .workers = workers,
                        .loads = observed_.loads,
                        .status = observed_.status.scaling,
                        .input_ends = observed_.input_ends,
                        .version = version.id + (rollout_.reprocessed.empty() ? "" : rollout_.reprocessed.back()),
                        .asked = version.app.replicas,
                        .replicas = set_.has_spare() ? 1 : set_.replicas(),
                        .worker_limit = observed_.admission.worker_limit,
                        .quota_note = observed_.admission.quota_note,
                        .stranded = situation_.stranded,
                        .stopped = stopped,
                        .changing = rollout_.change || version.holds_count,
                        .snapshot_settled = snapshot_settled,
                        .snapshot_waited_ms = observed_.now - rollout_.snapshot_since.value_or(observed_.now),
                        .now = observed_.now});
    const ScalingStatus& status = situation_.scaling = scaling.status;
    if (scaling.asleep) {
      situation_.idle = {status.reason == "InputsUnknown" ? status.reason : "Asleep", status.message};
    } else if (status.reason == "QuotaReached") {
      situation_.quota_note = status.message;
      if (scaling.wanted == 0) situation_.idle = {status.reason, status.message};
    }
    for (const Event& event : scaling.events) add_event(actions_, observed_, event);
    actions_.orders = scaling.orders;
    actions_.watch = scaling.watch;
    actions_.kafka = version.app.kafka;
    actions_.service_account = service_account(version.app, observed_.operator_namespace);
    if (scaling.recheck_ms) actions_.recheck_within(*scaling.recheck_ms);
    return scaling;
  }

  void keep_budget(int pods, bool handing_over) {
    const std::string& reason = observed_.status.condition(api::kReady).reason;
    const bool is_failing = !reason.empty() && is_fault(reason) && reason != "NodeLost";
    decide_budget(observed_, {situation_.workers, pods, handing_over, is_failing}, actions_);
  }

  // For workers that are leaving, or may be made to, without the operator's having asked.
  void order_departures(const Fleet& fleet, const Steps& steps) {
    WorkerOrders& orders = *actions_.orders;
    const bool spare_fails = any_worker([](const Worker& worker) { return worker.ordinal == 1 && is_broken(worker); });
    for (const Worker& worker : fleet.workers) {
      // One that outlives its pod on a lost node must not go on taking tasks.
      if (!worker.address.empty() && (worker.lost || worker.evicted)) orders.drain.insert(worker.uid);
      if (fleet.replicas != 1 || !fleet.may_have_spare || steps.stop_all || worker.ordinal != 0) continue;
      if (!worker.stopping) {
        orders.successor_wait_ms[worker.uid] = kEvictionNoticeMs;
      } else if (needs_successor(fleet, worker) && !spare_fails) {
        orders.successor_wait_ms[worker.uid] = kSuccessorWaitMs;
      }
    }
  }

  void take_steps(const Fleet& fleet, const Steps& steps) {
    actions_.workers = std::max(fleet.replicas + (steps.spare ? 1 : 0), situation_.replicas);
    // An app whose writes fail gets nowhere, so it must not keep a slot from others.
    const std::string& reason = observed_.status.condition(api::kReady).reason;
    const bool blocked = is_write_failure(reason) && steps.demand == RolloutDemand::kUnderWay;
    actions_.rollout_demand = blocked ? RolloutDemand::kNone : steps.demand;
    if (!steps.drain.empty()) actions_.orders->drain.insert(steps.drain);
    if (actions_.rollout_demand == RolloutDemand::kUnderWay || rollout_.drain || rollout_.give_up_at) {
      actions_.recheck_within(kChangingRecheckMs);
    }
    keep_budget(steps.stop_all ? 0 : fleet.replicas + (steps.spare ? 1 : 0),
                steps.spare || !actions_.orders->drain.empty());
    order_departures(fleet, steps);
    situation_.queued = steps.demand == RolloutDemand::kWaiting;
    situation_.note = steps.note;
    situation_.restarting = steps.stop_all;
    situation_.has_spare = steps.spare || set_.has_spare();
    set_.take_steps(choice_, fleet, steps, actions_);
  }

  const Observed& observed_;
  const FleetGoal& goal_;
  const Choice& choice_;
  Situation& situation_;
  RolloutStatus& rollout_;
  Actions& actions_;
  WorkerSet set_;
  SnapshotWait snapshot_;
  mutable std::map<std::string, bool> needs_all_to_stop_;  // By version, since planning one is costly.
};

}  // namespace

std::optional<Version> outgoing_version(const Observed& observed, const Choice& choice) {
  const std::string in_use = version_in_use(observed);
  if (find_stateful_set(observed) == nullptr || in_use == choice.version.id) return std::nullopt;
  return stored_version(observed, in_use);
}

void decide_fleet(const Observed& observed, const FleetGoal& goal, Situation& situation, Actions& actions) {
  FleetDecision(observed, goal, situation, actions).decide();
}

void decide_fleet_without_version(const Observed& observed, Situation& situation, Actions& actions) {
  const WorkerSet set(observed);
  const std::string manifest = config_map_name(observed.app, version_in_use(observed));
  const bool forbidden =
      observed.admission.refusal || find_child(observed.app, observed.config_maps, manifest) != nullptr;
  if (forbidden) set.resize(0, false, actions);
  actions.workers = forbidden ? 0 : set.replicas();
  situation.rollout.change.reset();
  if (set.exists()) decide_budget(observed, {situation.workers, actions.workers, false, true}, actions);
}

}  // namespace millrace::op
