#pragma once

#include <string>

#include "operator/decide/rollout/choice.h"
#include "operator/decide/rollout/steps.h"
#include "operator/model/observed.h"

// Whether a release works, as its workers show, and when to roll it back.
namespace millrace::op {

// A new release is given up after this many restarts of a worker, or after these times.
inline constexpr int kMaxRestarts = 2;
inline constexpr Millis kFaultMs = 60'000;     // For a worker that reports a fault.
inline constexpr Millis kPendingMs = 300'000;  // For a pod to be made, get a node and start.
// A release is still rolled back if it crashes this soon after all its workers were ready, as on its first record.
inline constexpr Millis kProbationMs = 120'000;

struct StartOutcome {
  bool rolls_back = false;  // That is then in `rollout.held`, and the next reconcile does it.
  std::string why_not;      // Set when workers fail and there is an earlier release, but going back would be wrong.
};

// Whether `choice` has failed to start and there is a release to go back to. Meanwhile it keeps `rollout.give_up_at`.
StartOutcome judge_start(const Observed& observed, const Choice& choice, const Fleet& fleet, RolloutStatus& rollout);

// Makes `release` the stable one when the whole fleet runs it, and notes how the stable one fares.
void record_outcome(const Fleet& fleet, const Release& release, const std::string& retry, RolloutStatus& rollout);

// Records that the choice may not run, so that the stable release is chosen from now on. There must be one.
void hold_back(const Choice& choice, const Fault& failure, RolloutStatus& rollout);

}  // namespace millrace::op
