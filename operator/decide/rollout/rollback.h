#pragma once

#include <optional>
#include <string>

#include "operator/decide/rollout/choice.h"
#include "operator/decide/rollout/steps.h"
#include "operator/model/observed.h"

// Whether a release works, as its workers show, and when to roll it back.
// The limits are how long a new release gets.
namespace millrace::op {

inline constexpr int kMaxRestarts = 2;
inline constexpr Millis kFaultMs = 60'000;     // For a worker that says what is wrong.
inline constexpr Millis kPendingMs = 300'000;  // For a pod to be made, get a node and start.
inline constexpr Millis kProbationMs =
    120'000;  // After all are ready, since a worker may yet crash on its first record.

// Returns whether `choice` has failed to start and there is a release to go back to. It then records that in
// `rollout.held`, and the next reconcile rolls back. Meanwhile it keeps `rollout.give_up_at`.
bool record_failed_start(const Observed& observed, const Choice& choice, const Fleet& fleet, RolloutStatus& rollout);

// Makes `release` the stable one when the whole fleet runs it, and notes how the stable one fares.
void record_outcome(const Fleet& fleet, const Release& release, const std::string& retry, RolloutStatus& rollout);

}  // namespace millrace::op
