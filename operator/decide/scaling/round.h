#pragma once

#include <optional>
#include <span>
#include <string>

#include "operator/decide/scaling/facts.h"

namespace millrace::op {

// The time that workers average their metrics over. Until a change of load is this old, they show only a part of it.
inline constexpr Millis kMetricsWindowMs = 10'000;

// Such as "1 worker" or "3 workers".
std::string workers_text(int count);

// One run of the autoscaler for one app: what its rules read, and how they record a result in `actions.status`.
struct ScalingRound {
  const ScalingFacts& facts;
  const spec::Autoscaling& settings;
  std::span<const WorkerLoad* const> measured;  // Empty unless every task is measured.
  int least = 0;                                // The fewest workers that the app has while it is awake.
  int count = 0;                                // The workers that it has now, before the quota applies.
  Millis now = 0;                               // In whole seconds.
  ScalingActions& actions;

  // Says why the count stays as it is.
  void explain(const char* reason, const std::string& message);

  // Likewise, with a Warning if the reason is new.
  void warn(const char* reason, const std::string& message);

  // Sets the count, or with recommendOnly recommends it.
  void scale_to(int new_count, const std::string& why);

  // Notes that the state which `since` times still holds, and returns for how long it has without a break.
  Millis held_for(std::optional<Millis> ScalingStatus::* since);

  // Forgets all such states. One that still holds is taken up again by `held_for`.
  void reset_timers();
};

}  // namespace millrace::op
