#include "operator/decide/rollout/steps.h"

#include <algorithm>
#include <utility>

namespace millrace::op {
namespace {

// Whether the change is still to be made, and may wait, since it would disturb workers that are well.
bool is_pending(const Fleet& fleet) {
  if (fleet.template_applied || fleet.urgent || fleet.replicas == 0) return false;
  return std::ranges::any_of(fleet.workers, [&](const Worker& worker) {
    return worker.revision != fleet.revision && !worker.stopping && !is_broken(worker);
  });
}

bool has_its_turn(const Fleet& fleet, const RolloutStatus& rollout) {
  return fleet.has_rollout_slot || (rollout.change && rollout.change->revision == fleet.revision);
}

class Stepper {
 public:
  Stepper(const Fleet& fleet, RolloutStatus& rollout) : fleet_(fleet), rollout_(rollout) {}

  Steps decide() && {
    if (!any([&](const Worker& worker) { return is_draining(worker) && goes_on_draining(worker); }))
      rollout_.drain.reset();
    if (must_wait()) {
      steps_.keep_template = true;
      steps_.spare = fleet_.has_spare;
    } else {
      change_pods();
    }
    if (rollout_.drain) steps_.drain = rollout_.drain->uid;
    if (rollout_.change && !is_stuck() && fleet_.now < rollout_.change->since + kSlotMs)
      steps_.demand = RolloutDemand::kUnderWay;
    return std::move(steps_);
  }

 private:
  template <typename Test>
  [[nodiscard]] bool any(Test test) const {
    return std::any_of(fleet_.workers.begin(), fleet_.workers.end(), test);
  }

  [[nodiscard]] const Worker* at_ordinal(int ordinal) const {
    const auto found = std::find_if(fleet_.workers.begin(), fleet_.workers.end(), [&](const Worker& worker) {
      return worker.ordinal == ordinal && !worker.stopping;
    });
    return found == fleet_.workers.end() ? nullptr : &*found;
  }

  [[nodiscard]] bool is_outdated(const Worker& worker) const { return worker.revision != fleet_.revision; }
  [[nodiscard]] bool is_draining(const Worker& worker) const {
    return rollout_.drain && rollout_.drain->uid == worker.uid;
  }

  // Workers that the operator cannot reach are judged by their pods' readiness alone.
  static bool is_warm(const Worker& worker) {
    return worker.ready && !worker.awaits_probe && (!worker.report || worker.report->running);
  }

  [[nodiscard]] bool is_stuck() const {
    return any([&](const Worker& worker) { return !is_outdated(worker) && is_broken(worker) && !worker.stranded; });
  }

  // Workers that take over its tasks are not ready while they warm up, so that does not cancel a drain.
  [[nodiscard]] bool goes_on_draining(const Worker& worker) const {
    const bool is_spare = fleet_.has_spare && fleet_.replicas == 1 && worker.ordinal == 1;
    return !worker.stopping && fleet_.template_applied && !is_stuck() && (is_spare || is_outdated(worker));
  }

  void begin() {
    // An edit during a rollout does not extend its hold on the slot.
    const Millis since = rollout_.change && fleet_.has_rollout_slot ? rollout_.change->since : fleet_.now;
    if (!rollout_.change || rollout_.change->revision != fleet_.revision) rollout_.change = {fleet_.revision, since};
  }

  bool must_wait() {
    if (!is_pending(fleet_)) return false;
    if (!has_its_turn(fleet_, rollout_)) {
      rollout_.change.reset();
      steps_.demand = RolloutDemand::kWaiting;
      steps_.note = "waiting for its turn, since few apps change at a time";
      return true;
    }
    begin();
    steps_.wants_snapshot = true;  // Until the new template is observed, so that a failed write needs no second one.
    if (fleet_.needs_check) steps_.note = "checking the change against the app's state first";
    if (!fleet_.snapshot_settled) steps_.note = "taking a snapshot first";
    return !fleet_.snapshot_settled || fleet_.needs_check;
  }

  void change_pods() {
    steps_.stop_all = fleet_.new_claims || fleet_.must_restart;
    const bool all_ready = std::ssize(fleet_.workers) >= fleet_.replicas && !fleet_.has_spare &&
                           !any([](const Worker& worker) { return !worker.ready && !worker.stranded; });
    if (fleet_.replicas > 0 && any([&](const Worker& worker) { return is_outdated(worker) && !worker.stranded; })) {
      begin();
    } else if (fleet_.replicas == 0 || all_ready) {
      rollout_.change.reset();
    }
    if (steps_.stop_all || fleet_.replicas == 0) return;

    const Worker* first = at_ordinal(0);
    if (fleet_.has_spare && fleet_.replicas == 1 && first != nullptr && !is_outdated(*first) && is_warm(*first)) {
      const Worker* spare = at_ordinal(1);
      steps_.spare = spare != nullptr && !hand_over(*spare);
      return;
    }
    steps_.spare = wants_spare();
    if (fleet_.template_applied && fleet_.template_noticed && steps_.spare == fleet_.has_spare) replace_pods();
  }

  bool wants_spare() {
    if (fleet_.replicas != 1 || !fleet_.may_have_spare) return false;
    if (any([&](const Worker& worker) { return needs_successor(fleet_, worker); })) return true;
    const Worker* first = at_ordinal(0);
    const Worker* spare = at_ordinal(1);
    if (first == nullptr || !first->ready || !is_outdated(*first)) {
      return fleet_.has_spare && spare != nullptr && !is_broken(*spare);
    }
    std::optional<Millis>& since = rollout_.change->spare_since;
    if (!since) since = fleet_.now;
    const bool placed = spare != nullptr && !(spare->fault && spare->fault->reason == "Unschedulable");
    return placed || fleet_.now < *since + kSpareMs;
  }

  void replace_pods() {
    const int pods = fleet_.replicas + (steps_.spare ? 1 : 0);
    // Only its workers can tell whether a program of the user's own has other tasks than the last one.
    const bool all_at_once = fleet_.old_ones_forbidden || any([&](const Worker& worker) {
                               return !is_outdated(worker) && !worker.waits_for_others.empty();
                             });
    bool settled = std::ssize(fleet_.workers) == pods;
    const Worker* next = nullptr;
    // One that has begun to drain goes first, then one that is not ready, and otherwise the highest.
    const auto rank = [&](const Worker& worker) { return std::pair(is_draining(worker), !worker.ready); };
    for (const Worker& worker : fleet_.workers) {
      if (worker.stranded) {
        if (is_outdated(worker) && !worker.stopping) steps_.replace.push_back(worker);
      } else if (worker.stopping || worker.ordinal >= pods) {
        settled = false;
      } else if (!is_outdated(worker)) {
        settled = settled && is_warm(worker);
      } else if (is_broken(worker) || all_at_once) {
        steps_.replace.push_back(worker);
      } else if (next == nullptr || rank(worker) >= rank(*next)) {
        next = &worker;
      }
    }
    if (!steps_.replace.empty() || !settled || next == nullptr || fleet_.scaling_in) return;
    if (hand_over(*next)) steps_.replace.push_back(*next);
  }

  // Has the worker drain. Returns whether it may go. SIGTERM would start a drain too, but one that ends with the pod's
  // grace period, however much state there is to warm up.
  bool hand_over(const Worker& worker) {
    if (worker.awaits_probe) return false;
    const bool has_successor = any([&](const Worker& other) {
      return other.uid != worker.uid && !other.address.empty() && !other.stopping && !other.lost && !is_broken(other);
    });
    if (!worker.report || is_broken(worker) || !has_successor) return true;
    steps_.note = worker.name + " is handing its tasks over";
    if (!is_draining(worker)) rollout_.drain = {worker.uid, fleet_.now};
    const bool released = worker.report->owned_tasks == 0 && !worker.report->running;
    return released || fleet_.now >= rollout_.drain->since + kDrainMs;
  }

  const Fleet& fleet_;
  RolloutStatus& rollout_;
  Steps steps_;
};

}  // namespace

bool needs_successor(const Fleet& fleet, const Worker& worker) {
  return fleet.replicas == 1 && fleet.may_have_spare && worker.ordinal == 0 && worker.evicted && !worker.lost &&
         !worker.address.empty();
}

bool is_about_to_begin(const Fleet& fleet, const RolloutStatus& rollout) {
  return is_pending(fleet) && has_its_turn(fleet, rollout);
}

Steps next_steps(const Fleet& fleet, RolloutStatus& rollout) { return Stepper(fleet, rollout).decide(); }

}  // namespace millrace::op
