#pragma once

#include "operator/decide/scaling/round.h"

namespace millrace::op {

// Scales an app out or in to fit its load, or says why not. The app is awake, and every task is measured.
void fit_to_load(ScalingRound& round);

}  // namespace millrace::op
