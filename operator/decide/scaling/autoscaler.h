#pragma once

#include <span>
#include <string>

#include "operator/decide/scaling/facts.h"

namespace millrace::op {

// Decides the number of workers of an app that has `autoscaling` and is not stopped, and writes it and the reason to
// `actions.status`. `actions.wanted` must be the present number. `measured` is empty unless every task is measured,
// and `why_unmeasured` then says why not. While awake, the app has at least `least` workers.
void autoscale(const ScalingFacts& facts, std::span<const WorkerLoad* const> measured,
               const std::string& why_unmeasured, int least, ScalingActions& actions);

}  // namespace millrace::op
