#include "operator/decide/scaling/scaling.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "operator/decide/scaling/autoscaler.h"
#include "operator/decide/scaling/standbys.h"

namespace millrace::op {
namespace {

constexpr Millis kLoadLastsMs = 30'000;
// After that the pods are deleted, which drains them once more, for as long as their grace period allows.
constexpr Millis kDrainMs = 600'000;
constexpr Millis kSnapshotWaitMs = 15'000;  // Before a scale-out that a user or an HPA has asked for.
constexpr Millis kRecheckMs = 2000;
constexpr Millis kRepeatEventAfterMs = 60'000;

struct Survey {
  std::vector<const WorkerLoad*> measured;  // Empty unless every task is measured once, and none is moving.
  std::string why_unmeasured;
};

Survey survey(const ScalingFacts& facts) {
  Survey found;
  std::set<std::string_view> tasks;
  std::size_t measurements = 0;
  int total = 0;
  for (const Worker& worker : facts.workers) {
    if (worker.report && worker.report->problem)
      return {{}, worker.name + " reports " + worker.report->problem->reason};
    if (worker.report && !worker.report->call_outage.empty()) return {{}, worker.name + " reports CallFailing"};
    const auto load = facts.loads.find(worker.uid);
    if (load == facts.loads.end() || facts.now - load->second.seen_at > kLoadLastsMs) continue;
    if (load->second.moving || load->second.draining) return {{}, "tasks are moving between workers"};
    total = std::max(total, load->second.total_tasks);
    if (!load->second.tasks.empty()) found.measured.push_back(&load->second);
    for (const TaskLoad& task : load->second.tasks) tasks.insert(task.id);
    measurements += load->second.tasks.size();
  }
  if (total > 0 && std::ssize(tasks) == total && measurements == tasks.size()) return found;
  return {{}, "the lag or the speed of some task is not known"};
}

class Scaler {
 public:
  explicit Scaler(const ScalingFacts& facts)
      : facts_(facts),
        settings_(facts.app.autoscaling),
        automatic_(settings_ && !settings_->recommend_only),
        now_(whole_seconds(facts.now)),
        status_(actions_.status) {
    status_ = facts.status;
  }

  ScalingActions decide() && {
    forget_what_does_not_apply();
    const int count = automatic_ ? status_.workers.value_or(first_count()) : facts_.asked;
    actions_.replicas = actions_.wanted = within_quota(with_stand_ins(count));
    actions_.asleep = automatic_ && count == 0;
    if (!facts_.stopped) {
      if (automatic_) status_.workers = count;
      const auto unasked = [](const Worker& worker) { return worker.awaits_probe; };
      // A new leader has yet to hear from the workers. It waits, so as not to restart the last leader's timers.
      if (std::none_of(facts_.workers.begin(), facts_.workers.end(), unasked) || actions_.asleep) choose_counts();
      if (count > actions_.wanted && status_.workers == facts_.status.workers) explain_quota(count);
      drain();
      if (!automatic_) snapshot_before_resize();
    }
    if (facts_.app.standby.max_replicas > facts_.app.standby.min_replicas) actions_.orders.standbys = standbys();
    if (status_.short_since || status_.idle_since || status_.draining_since) actions_.recheck_ms = kRecheckMs;
    return std::move(actions_);
  }

 private:
  void forget_what_does_not_apply() {
    if (!settings_) status_ = {.draining_since = status_.draining_since, .standbys = status_.standbys};
    if (!facts_.app.recovery_target_ms) status_.standbys.reset();
    if (automatic_) status_.recommended.reset();
    if (settings_ && !automatic_) {
      status_.workers.reset();
      status_.asleep.reset();
      status_.trial.reset();
    }
    if (!facts_.stopped) return;
    // Its offsets may change while it is stopped, as in a reset, so a sleeping app comes back awake.
    status_ = {.workers = status_.workers == 0 ? std::nullopt : status_.workers,
               .last = status_.last,
               .standbys = status_.standbys};
  }

  [[nodiscard]] int within_quota(int count) const { return std::min(count, facts_.worker_limit.value_or(count)); }

  [[nodiscard]] int with_stand_ins(int count) const {
    for (const int ordinal : facts_.stranded) count += ordinal < count ? 1 : 0;
    return count;
  }

  [[nodiscard]] int standbys() const {
    const spec::Standby& bounds = facts_.app.standby;
    return std::clamp(status_.standbys ? status_.standbys->count : 0, bounds.min_replicas, bounds.max_replicas);
  }

  // Each copy of a task needs a worker of its own.
  [[nodiscard]] int least() const {
    return std::min(std::max(settings_->min_replicas, standbys() + 1), settings_->max_replicas);
  }

  // Turning autoscaling on changes nothing until there are figures. Even an app that may sleep starts awake, since
  // only a worker can tell what it has to read.
  [[nodiscard]] int first_count() const { return facts_.replicas > 0 ? facts_.replicas : least(); }

  void choose_counts() {
    const Survey found = survey(facts_);
    const int most_workers = automatic_ ? within_quota(settings_->max_replicas) : actions_.wanted;
    status_.standbys = choose_standbys({facts_.app, facts_.status.standbys, found.measured, most_workers, now_});
    if (status_.standbys) announce_standbys(*status_.standbys);
    if (settings_) autoscale(facts_, found.measured, found.why_unmeasured, least(), actions_);
  }

  void announce_standbys(const ScalingStatus::Standbys& now) {
    const ScalingStatus::Standbys before =
        facts_.status.standbys.value_or(ScalingStatus::Standbys{.count = facts_.app.standby.min_replicas});
    if (now.count != before.count) {
      announce(false, now.count > before.count ? "StandbysAdded" : "StandbysRemoved",
               fmt::format("from {} to {} per task: {}", before.count, now.count, now.message));
    }
    if (before.target_met && !now.target_met) announce(true, "RecoveryTargetMissed", now.message);
  }

  void announce(bool warning, const std::string& reason, const std::string& message) {
    actions_.events.push_back(
        {fmt::format("{}{}/{}", reason, actions_.wanted, now_ / kRepeatEventAfterMs), warning, reason, message});
  }

  void explain_quota(int count) {
    // The autoscaler's own reason is never stored, so it would seem new each time. Its Warning is dropped.
    const std::string hidden = std::exchange(status_.reason, "QuotaReached");
    status_.message = fmt::format("it should have {} workers, but the quota leaves {}: {}", count, actions_.wanted,
                                  facts_.quota_note);
    std::erase_if(actions_.events, [&](const Event& event) { return event.warning && event.reason == hidden; });
    if (facts_.status.reason != status_.reason) announce(true, status_.reason, status_.message);
  }

  void snapshot_before_resize() {
    const bool grows = actions_.wanted > facts_.replicas;
    if (facts_.replicas == 0 || facts_.changing || (!grows && actions_.wanted > 0)) return;
    actions_.wants_snapshot = true;
    if (facts_.snapshot_settled || (grows && facts_.snapshot_waited_ms >= kSnapshotWaitMs)) return;
    actions_.replicas = facts_.replicas;
    actions_.recheck_ms = kRecheckMs;
  }

  // A worker that does not answer is left to SIGTERM, which starts the same drain.
  [[nodiscard]] bool may_own_tasks(const Worker& worker) const {
    if (worker.awaits_probe) return true;
    const auto load = facts_.loads.find(worker.uid);
    if (load == facts_.loads.end()) return false;
    return load->second.owned_tasks > 0 || (worker.ready && !load->second.draining);
  }

  void drain() {
    const std::optional<Millis> since = std::exchange(status_.draining_since, std::nullopt);
    if (actions_.wanted == 0) return;  // There is nobody to hand anything to.
    bool waiting = false;
    for (const Worker& worker : facts_.workers) {
      if (worker.ordinal < actions_.wanted || worker.stopping) continue;
      actions_.orders.drain.insert(worker.uid);
      waiting = waiting || (worker.ordinal < facts_.replicas && may_own_tasks(worker));
    }
    if (!waiting) return;
    if (since && now_ - *since >= kDrainMs) {
      announce(true, "DrainTimedOut", "the surplus workers still had tasks after 10m, and are stopped all the same");
      return;
    }
    actions_.replicas = facts_.replicas;
    status_.draining_since = since.value_or(now_);
    if (!since) {
      announce(false, "Draining",
               fmt::format("going from {} workers to {} once the rest have handed their tasks over", facts_.replicas,
                           actions_.wanted));
    }
  }

  const ScalingFacts& facts_;
  const std::optional<spec::Autoscaling>& settings_;
  bool automatic_;
  Millis now_;
  ScalingActions actions_;
  ScalingStatus& status_;
};

}  // namespace

ScalingActions decide_scaling(const ScalingFacts& facts) { return Scaler(facts).decide(); }

}  // namespace millrace::op
