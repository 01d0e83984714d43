#include "operator/autoscale/autoscaler.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/base/units.h"
#include "operator/autoscale/workload.h"
#include "operator/reconcile/status.h"

namespace millrace::op {
namespace {

// Between these two the count stays, so that noise changes nothing.
constexpr double kShortPeak = 1.1;
constexpr double kSparePeak = 0.9;
constexpr double kLeastGain = 0.03;
// The workers' window. Until a change of load is this old, their figures show only a part of it.
constexpr Millis kWindowMs = 10'000;
constexpr Millis kLeastSnapshotWaitMs = kWindowMs;
constexpr Millis kMostSnapshotWaitMs = 60'000;
constexpr Millis kSleepSnapshotWaitMs = 600'000;
// A scale-in would start the workers' quiet time anew.
constexpr Millis kSleepIsNearMs = 30'000;
// Only a scale-out by this factor shows through the noise. It has helped if it brought this share of what it should.
constexpr double kTrialFactor = 1.25;
constexpr double kTrialShare = 0.25;
constexpr Millis kTrialMs = 3'600'000;
constexpr Millis kRecommendEveryMs = 60'000;
constexpr Millis kWarnEveryMs = 600'000;

std::string workers(int count) { return fmt::format("{} worker{}", count, count == 1 ? "" : "s"); }

class Autoscaler {
 public:
  Autoscaler(const ScalingFacts& facts, std::span<const WorkerLoad* const> measured, int least, ScalingPlan& plan)
      : facts_(facts),
        settings_(*facts.app.autoscaling),
        before_(facts.status),
        measured_(measured),
        least_(least),
        count_(settings_.recommend_only ? facts.asked : *plan.status.workers),
        now_(facts.now - (facts.now % 1000)),
        plan_(plan),
        status_(plan.status) {}

  void run(const std::string& unknown) {
    // Each spell must be unbroken, so whatever still holds sets its time again.
    status_.short_since = status_.spare_since = status_.idle_since = std::nullopt;
    status_.spare_peak = 0;
    if (!settings_.recommend_only && count_ == 0) {
      watch_inputs();
    } else if (facts_.changing) {
      say("Holding", "the workers are being replaced");
    } else if (count_ < least_ || count_ > settings_.max_replicas) {
      decide(std::clamp(count_, least_, settings_.max_replicas),
             fmt::format("the bounds and standbys call for {} to {}", least_, workers(settings_.max_replicas)));
    } else if (measured_.empty()) {
      say("Holding", unknown);
    } else if (!try_to_sleep()) {
      size(weigh(measured_, settings_.catch_up_time_ms));
    }
  }

 private:
  // Figures are never the same twice, so a message stands until its words change.
  void say(const char* reason, const std::string& message) {
    status_.reason = reason;
    status_.message = steadied_error(message, before_.reason == reason ? before_.message : "");
  }

  void warn(const char* reason, const std::string& message) {
    say(reason, message);
    if (before_.reason == reason) return;
    plan_.events.push_back({fmt::format("{}{}", reason, now_ / kWarnEveryMs), true, reason, message});
  }

  void record(const std::string& reason, const std::string& message) {
    const std::int64_t number = before_.last ? before_.last->number + 1 : 1;
    status_.last = {number, now_, reason, message};
    status_.reason = reason;
    status_.message = message;
    plan_.events.push_back({fmt::format("scaling{}{}", number, reason), false, reason, message});
  }

  void decide(int count, const std::string& why) {
    if (settings_.recommend_only) {
      recommend(count, why);
      return;
    }
    const char* reason = count == 0 ? "FellAsleep" : count_ == 0 ? "Woke" : count > count_ ? "ScaledOut" : "ScaledIn";
    record(reason, fmt::format("from {} to {}: {}", workers(count_), count, why));
    status_.workers = count;
    status_.short_since = status_.spare_since = status_.idle_since = std::nullopt;
    status_.spare_peak = 0;
    status_.trial.reset();
    status_.asleep.reset();
    plan_.wants_snapshot = false;
  }

  void recommend(int count, const std::string& why) {
    const bool has_just = before_.last && now_ - before_.last->at < kRecommendEveryMs;
    if (before_.recommended == count || (has_just && before_.recommended.value_or(count_) != count_)) return;
    record("Recommended", fmt::format("from {} to {}: {}", workers(count_), count, why));
    status_.recommended = count;
  }

  // Starts or continues a spell, and returns how long it has lasted.
  Millis spell(std::optional<Millis> ScalingStatus::* since) {
    status_.*since = std::min((before_.*since).value_or(now_), now_);
    return now_ - *(status_.*since);
  }

  void watch_inputs() {
    const std::optional<ScalingStatus::Sleep>& sleep = before_.asleep;
    if (settings_.min_replicas > 0 && !facts_.changing) return decide(least_, "minReplicas is above 0");
    if (!sleep || sleep->offsets.empty()) return decide(least_, "it is not known how far the inputs were read");
    if (!sleep->version.empty() && sleep->version != facts_.version) return decide(least_, "the manifest has changed");

    for (const auto& [topic, offset] : sleep->offsets) plan_.watch.insert(topic);
    if (!facts_.input_ends) {
      if (before_.reason.empty()) say("Watching", "asleep; the broker has yet to be asked for new input");
      return;
    }
    if (facts_.input_ends->refused) return decide(least_, facts_.input_ends->error);
    std::string problem = facts_.input_ends->error;
    for (const auto& [topic, offset] : sleep->offsets) {
      const auto end = facts_.input_ends->ends.find(topic);
      if (end == facts_.input_ends->ends.end()) {
        if (problem.empty()) problem = fmt::format("topic {} does not exist", topic);
      } else if (end->second != offset) {
        return decide(least_, fmt::format("topic {} has gone from {} offsets to {}", topic, offset, end->second));
      }
    }
    if (problem.empty()) return say("Asleep", "there is no input; the next record wakes the app");
    // Each attempt words the same outage differently.
    if (before_.reason != "InputsUnknown") warn("InputsUnknown", "asleep, and new input cannot be seen: " + problem);
  }

  // Empty unless the app may sleep once it has been quiet for long enough.
  [[nodiscard]] std::optional<Millis> quiet_time() const {
    if (settings_.min_replicas > 0) return std::nullopt;
    Millis quiet = std::numeric_limits<Millis>::max();
    for (const WorkerLoad* worker : measured_) {
      if (!worker->tasks.empty() && worker->positions.empty()) return std::nullopt;
      for (const TaskLoad& task : worker->tasks) {
        if (task.timer_pending || task.lag > 0 || task.quiet_ms == 0) return std::nullopt;
        quiet = std::min(quiet, task.quiet_ms);
      }
    }
    return quiet;
  }

  // Returns whether there is nothing else to decide.
  bool try_to_sleep() {
    const std::optional<Millis> quiet = quiet_time();
    if (!quiet || *quiet < settings_.sleep_after_ms) return false;
    const std::string why = fmt::format("all input is processed, none has come for {}, and no timer is pending",
                                        spec::format_duration(settings_.sleep_after_ms));
    if (settings_.recommend_only) {
      recommend(0, why);
      return true;
    }
    TopicOffsets positions;
    for (const WorkerLoad* worker : measured_) {
      for (const auto& [topic, position] : worker->positions) positions[topic] += position;
    }
    for (const auto& [topic, position] : positions) plan_.watch.insert(topic);
    const Millis waited = spell(&ScalingStatus::idle_since);
    // An app that the operator cannot watch would never wake.
    if (facts_.input_ends && !facts_.input_ends->error.empty()) {
      if (before_.reason != "CannotSleep") {
        warn("CannotSleep", "the operator could not see new input: " + facts_.input_ends->error);
      }
      keep_fewest();
      return true;
    }
    plan_.wants_snapshot = true;
    if (!facts_.input_ends || facts_.input_ends->ends != positions) {
      say("FallingAsleep", "the operator is checking that no input is left");
    } else if (!facts_.snapshot_settled && waited < kSleepSnapshotWaitMs) {
      say("FallingAsleep", "a snapshot is being taken");
    } else {
      decide(0, why);
      status_.asleep = {std::move(positions), facts_.version};
    }
    return true;
  }

  void keep_fewest() {
    if (count_ > least_) decide(least_, "there is no input");
  }

  void size(const Workload& load) {
    if (load.stalled) return say("Holding", "the app is behind and processes nothing, so its speed is not known");
    const Packing packing(load, settings_.target_utilization / 100.0, settings_.catch_up_time_ms);
    const bool is_short = packing.peak(plan_.wanted) > kShortPeak;
    if (status_.trial && (now_ - status_.trial->at > kTrialMs || (!is_short && !load.behind) || has_helped(load))) {
      status_.trial.reset();
    }
    if (is_short) {
      scale_out(load, packing);
    } else if (load.behind) {
      explain_lag(load);
    } else {
      scale_in(load, packing);
    }
  }

  [[nodiscard]] bool all_are_at_work() const {
    const auto at_work = [&](const Worker& worker) { return worker.ready && facts_.loads.contains(worker.uid); };
    return std::count_if(facts_.workers.begin(), facts_.workers.end(), at_work) >= plan_.wanted;
  }

  [[nodiscard]] bool has_helped(const Workload& load) const {
    const auto before = static_cast<double>(status_.trial->capacity);
    const double gain = static_cast<double>(status_.trial->expected) - before;
    return all_are_at_work() && load.worker_capacity * plan_.wanted >= before + (kTrialShare * gain);
  }

  [[nodiscard]] std::string figures(const Workload& load) const {
    return fmt::format("{:.0f} records arrive a second, the lag is {:.0f}, and one worker can do {:.0f} a second",
                       load.arrival_rate, load.lag, load.worker_capacity);
  }

  // The lag that built up while the last scale-out took effect is no reason for another, if it will be gone in time.
  [[nodiscard]] bool is_catching_up_in_time(const Workload& load) const {
    if (!before_.last || before_.last->reason != "ScaledOut") return false;
    const Millis left = before_.last->at + settings_.catch_up_time_ms - now_;
    return left > 0 && Packing(load, 1, std::max(left, settings_.catch_up_time_ms / 4)).peak(plan_.wanted) <= 1;
  }

  // The fewest workers, up to `most`, that do about as well as any number can.
  static int best_count(const Packing& packing, int most) {
    return packing.fewest(std::max(1.0, packing.peak(most) * (1 + kLeastGain)), most).value_or(most);
  }

  void scale_out(const Workload& load, const Packing& packing) {
    if (!all_are_at_work()) return say("Holding", "not every worker is at work yet");
    if (load.slow_sink) return explain_lag(load);
    if (is_catching_up_in_time(load)) return say("CatchingUp", "the lag will be gone within catchUpTime");
    if (status_.trial) {
      return warn("NoGain",
                  fmt::format("the last scale-out made the app no faster, so something that the workers share "
                              "holds it back: {}",
                              figures(load)));
    }
    const int allowed = std::min(settings_.max_replicas, facts_.worker_limit.value_or(settings_.max_replicas));
    const int count = best_count(packing, allowed);
    if (count <= plan_.wanted) return explain_limit(load, packing, allowed);

    const Millis waited = spell(&ScalingStatus::short_since);
    plan_.wants_snapshot = !settings_.recommend_only;
    const Millis patience = std::clamp(settings_.catch_up_time_ms / 4, kLeastSnapshotWaitMs, kMostSnapshotWaitMs);
    if (waited < kWindowMs) return say("ScalingOut", "more workers are needed if this load lasts");
    if (plan_.wants_snapshot && !facts_.snapshot_settled && waited < patience) {
      return say("ScalingOut", "a snapshot is being taken for the new workers");
    }
    decide(count, fmt::format("{}; it should be at most {}% busy and catch up within {}", figures(load),
                              settings_.target_utilization, spec::format_duration(settings_.catch_up_time_ms)));
    if (!settings_.recommend_only && count >= kTrialFactor * plan_.wanted) {
      status_.trial = {now_, std::llround(load.worker_capacity * plan_.wanted),
                       std::llround(load.worker_capacity * count)};
    }
  }

  void explain_limit(const Workload& load, const Packing& packing, int allowed) {
    const int needed = best_count(packing, static_cast<int>(load.tasks.size()));
    if (allowed < settings_.max_replicas) {
      warn("QuotaReached",
           fmt::format("{} are needed, but the quota leaves {}: {}", workers(needed), allowed, facts_.quota_note));
    } else {
      warn("AtMaximum",
           fmt::format("{} are needed, and no more within maxReplicas would help: {}", workers(needed), figures(load)));
    }
  }

  void explain_lag(const Workload& load) {
    const auto by_load = [](const Workload::Task& a, const Workload::Task& b) { return a.steady < b.steady; };
    const Workload::Task& hottest = *std::max_element(load.tasks.begin(), load.tasks.end(), by_load);
    if (load.slow_sink) {
      warn("SlowSink",
           "the workers mostly wait for the broker to take their output, so more would not help; check the "
           "broker's load and quotas");
    } else if (hottest.behind && hottest.steady >= 1) {
      warn("HotPartition",
           fmt::format("task {} gets {:.1f} times what one task can process, so more workers would not help; spread "
                       "its keys, or give workers more CPU",
                       hottest.id, hottest.steady));
    } else {
      say("CatchingUp", "the app is behind, and more workers would not help it or are not needed");
    }
  }

  void scale_in(const Workload& load, const Packing& packing) {
    const int needed =
        std::max(least_, packing.fewest(std::max(kSparePeak, packing.largest()), count_).value_or(count_));
    if (needed >= count_) {
      if (settings_.recommend_only) status_.recommended = count_;
      return say("Steady", stays_awake_for_a_timer() ? "the workers fit the load; a pending timer keeps them awake"
                                                     : "the workers fit the load");
    }
    const Millis waited = spell(&ScalingStatus::spare_since);
    // At first the figures still show some of the load that has gone.
    const bool settling = waited <= std::min(kWindowMs * 3 / 2, settings_.scale_in_after_ms);
    status_.spare_peak = std::clamp(settling ? 0 : before_.spare_peak, needed, count_ - 1);
    const std::optional<Millis> quiet = quiet_time();
    const bool sleep_is_near = quiet && *quiet >= kWindowMs && settings_.sleep_after_ms - *quiet <= kSleepIsNearMs;
    if (waited < settings_.scale_in_after_ms || sleep_is_near) {
      return say("Spare", "fewer workers would do; they go if that lasts for scaleInAfter");
    }
    decide(status_.spare_peak, fmt::format("that has been enough for {}; {}",
                                           spec::format_duration(settings_.scale_in_after_ms), figures(load)));
  }

  [[nodiscard]] bool stays_awake_for_a_timer() const {
    return settings_.min_replicas == 0 && std::any_of(measured_.begin(), measured_.end(), [](const WorkerLoad* worker) {
             return std::any_of(worker->tasks.begin(), worker->tasks.end(),
                                [](const TaskLoad& task) { return task.timer_pending; });
           });
  }

  const ScalingFacts& facts_;
  const spec::Autoscaling& settings_;
  const ScalingStatus& before_;
  std::span<const WorkerLoad* const> measured_;
  int least_;
  int count_;  // Before the quota.
  Millis now_;
  ScalingPlan& plan_;
  ScalingStatus& status_;
};

}  // namespace

void autoscale(const ScalingFacts& facts, std::span<const WorkerLoad* const> measured, const std::string& unknown,
               int least, ScalingPlan& plan) {
  Autoscaler(facts, measured, least, plan).run(unknown);
}

}  // namespace millrace::op
