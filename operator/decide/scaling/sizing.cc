#include "operator/decide/scaling/sizing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/base/units.h"
#include "operator/decide/scaling/sleep.h"
#include "operator/decide/scaling/workload.h"

namespace millrace::op {
namespace {

// The load on the busiest thread. Between these two the count stays, so that noise changes nothing.
constexpr double kScaleOutPeak = 1.1;
constexpr double kScaleInPeak = 0.9;
constexpr double kLeastGain = 0.03;
constexpr Millis kLeastSnapshotWaitMs = kMetricsWindowMs;
constexpr Millis kMostSnapshotWaitMs = 60'000;
// No scale-in this shortly before the app would sleep, since moving tasks restarts their quiet time.
constexpr Millis kSleepIsNearMs = 30'000;
// A scale-out is checked only if it is by at least this factor, since a smaller gain is lost in the noise.
constexpr double kTrialFactor = 1.25;
constexpr double kTrialShare = 0.25;  // It has helped if it brought this share of the expected gain.
constexpr Millis kTrialMs = 3'600'000;

class Sizer {
 public:
  explicit Sizer(ScalingRound& round)
      : round_(round),
        facts_(round.facts),
        settings_(round.settings),
        status_(round.actions.status),
        workers_(round.actions.wanted),
        load_(estimate_workload(round.measured, settings_.catch_up_time_ms)),
        packing_(load_, settings_.target_utilization / 100.0, settings_.catch_up_time_ms) {}

  void decide() {
    if (load_.stalled) {
      return round_.explain("Holding", "the app is behind and processes nothing, so its speed is not known");
    }
    const bool is_short = packing_.peak(workers_) > kScaleOutPeak;
    if (status_.trial && (round_.now - status_.trial->at > kTrialMs || (!is_short && !load_.behind) || has_helped())) {
      status_.trial.reset();
    }
    if (is_short) {
      scale_out();
    } else if (load_.behind) {
      explain_lag();
    } else {
      scale_in();
    }
  }

 private:
  [[nodiscard]] bool all_are_at_work() const {
    const auto at_work = [&](const Worker& worker) { return worker.ready && facts_.loads.contains(worker.uid); };
    return std::ranges::count_if(facts_.workers, at_work) >= workers_;
  }

  [[nodiscard]] bool has_helped() const {
    const auto before = static_cast<double>(status_.trial->capacity);
    const double gain = static_cast<double>(status_.trial->expected) - before;
    return all_are_at_work() && load_.worker_capacity * workers_ >= before + (kTrialShare * gain);
  }

  [[nodiscard]] std::string figures() const {
    return fmt::format("{:.0f} records arrive a second, the lag is {:.0f}, and one worker can do {:.0f} a second",
                       load_.arrival_rate, load_.lag, load_.worker_capacity);
  }

  // The lag that built up while the last scale-out took effect is no reason for another, if it will be gone in time.
  [[nodiscard]] bool is_catching_up_in_time() const {
    const std::optional<ScalingStatus::Decision>& last = facts_.status.last;
    if (!last || last->reason != "ScaledOut") return false;
    const Millis left = last->at + settings_.catch_up_time_ms - round_.now;
    return left > 0 && Packing(load_, 1, std::max(left, settings_.catch_up_time_ms / 4)).peak(workers_) <= 1;
  }

  // The fewest workers, up to `most`, that do about as well as any number can.
  [[nodiscard]] int best_count(int most) const {
    return packing_.fewest(std::max(1.0, packing_.peak(most) * (1 + kLeastGain)), most).value_or(most);
  }

  void scale_out() {
    if (!all_are_at_work()) return round_.explain("Holding", "not every worker is at work yet");
    if (load_.slow_sink) return explain_lag();
    if (is_catching_up_in_time()) return round_.explain("CatchingUp", "the lag will be gone within catchUpTime");
    if (status_.trial) {
      return round_.warn(
          "NoGain",
          "the last scale-out made the app no faster, so something that the workers share holds it back: " + figures());
    }
    const int allowed = std::min(settings_.max_replicas, facts_.worker_limit.value_or(settings_.max_replicas));
    const int count = best_count(allowed);
    if (count <= workers_) return explain_limit(allowed);

    const Millis waited = round_.held_for(&ScalingStatus::short_since);
    round_.actions.wants_snapshot = !settings_.recommend_only;
    const Millis snapshot_wait = std::clamp(settings_.catch_up_time_ms / 4, kLeastSnapshotWaitMs, kMostSnapshotWaitMs);
    if (waited < kMetricsWindowMs) return round_.explain("ScalingOut", "more workers are needed if this load lasts");
    if (round_.actions.wants_snapshot && !facts_.snapshot_settled && waited < snapshot_wait) {
      return round_.explain("ScalingOut", "a snapshot is being taken for the new workers");
    }
    round_.scale_to(count,
                    fmt::format("{}; it should be at most {}% busy and catch up within {}", figures(),
                                settings_.target_utilization, spec::format_duration(settings_.catch_up_time_ms)));
    if (!settings_.recommend_only && count >= kTrialFactor * workers_) {
      status_.trial = {round_.now, std::llround(load_.worker_capacity * workers_),
                       std::llround(load_.worker_capacity * count)};
    }
  }

  void explain_limit(int allowed) {
    const std::string needed = workers_text(best_count(static_cast<int>(load_.tasks.size())));
    if (allowed < settings_.max_replicas) {
      round_.warn("QuotaReached",
                  fmt::format("{} are needed, but the quota leaves {}: {}", needed, allowed, facts_.quota_note));
    } else {
      round_.warn("AtMaximum",
                  fmt::format("{} are needed, and no more within maxReplicas would help: {}", needed, figures()));
    }
  }

  void explain_lag() {
    const Workload::Task& hottest = *std::ranges::max_element(load_.tasks, {}, &Workload::Task::steady);
    if (load_.slow_sink) {
      round_.warn("SlowSink",
                  "the workers mostly wait for the broker to take their output, so more would not help; check the "
                  "broker's load and quotas");
    } else if (hottest.behind && hottest.steady >= 1) {
      round_.warn("HotPartition",
                  fmt::format("task {} gets {:.1f} times what one task can process, so more workers would not help; "
                              "spread its keys, or give workers more CPU",
                              hottest.id, hottest.steady));
    } else {
      round_.explain("CatchingUp", "the app is behind, and more workers would not help it or are not needed");
    }
  }

  void scale_in() {
    const int count = round_.count;
    const int needed =
        std::max(round_.least, packing_.fewest(std::max(kScaleInPeak, packing_.largest()), count).value_or(count));
    if (needed >= count) {
      if (settings_.recommend_only) status_.recommended = count;
      return round_.explain("Steady", stays_awake_for_a_timer()
                                          ? "the workers fit the load; a pending timer keeps them awake"
                                          : "the workers fit the load");
    }
    const Millis waited = round_.held_for(&ScalingStatus::spare_since);
    // At first the metrics still show some of the load that has gone.
    const bool settling = waited <= std::min(kMetricsWindowMs * 3 / 2, settings_.scale_in_after_ms);
    status_.spare_peak = std::clamp(settling ? 0 : facts_.status.spare_peak, needed, count - 1);
    const std::optional<Millis> quiet = quiet_time(round_);
    const bool sleep_is_near =
        quiet && *quiet >= kMetricsWindowMs && settings_.sleep_after_ms - *quiet <= kSleepIsNearMs;
    if (waited < settings_.scale_in_after_ms || sleep_is_near) {
      return round_.explain("Spare", "fewer workers would do; they go if that lasts for scaleInAfter");
    }
    round_.scale_to(status_.spare_peak, fmt::format("that has been enough for {}; {}",
                                                    spec::format_duration(settings_.scale_in_after_ms), figures()));
  }

  [[nodiscard]] bool stays_awake_for_a_timer() const {
    return settings_.min_replicas == 0 && std::ranges::any_of(round_.measured, [](const WorkerLoad* worker) {
             return std::ranges::any_of(worker->tasks, &TaskLoad::timer_pending);
           });
  }

  ScalingRound& round_;
  const ScalingFacts& facts_;
  const spec::Autoscaling& settings_;
  ScalingStatus& status_;
  int workers_;  // That the app has now, within its quota.
  Workload load_;
  Packing packing_;
};

}  // namespace

void fit_to_load(ScalingRound& round) { Sizer(round).decide(); }

}  // namespace millrace::op
