#pragma once

#include <optional>

#include "operator/decide/scaling/round.h"

// Scaling to zero, and back.
namespace millrace::op {

// How long the app has had no input. Empty if anything else keeps it awake, such as lag, a timer or minReplicas.
std::optional<Millis> quiet_time(const ScalingRound& round);

// For an app that is awake. Returns whether it is going to sleep, or would like to; nothing else is then decided.
bool try_to_sleep(ScalingRound& round);

// For an app that is asleep: wakes it if it has new input or a new manifest.
void watch_inputs(ScalingRound& round);

}  // namespace millrace::op
