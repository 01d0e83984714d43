#pragma once

#include "operator/decide/scaling/facts.h"

namespace millrace::op {

// How many workers and standbys an app gets. docs/scaling.md gives the rules.
ScalingActions decide_scaling(const ScalingFacts& facts);

}  // namespace millrace::op
