#pragma once

#include <vector>

#include "operator/model/actions.h"
#include "operator/model/observed.h"

namespace millrace::op {

// Adds the write that gives an app with workers the NetworkPolicy that its StreamAppPolicy asks for, or that deletes
// one that is no longer asked for. It goes before the other `writes`, so that no pod starts without it.
void add_network_policy(const Observed& observed, std::vector<Write>& writes);

}  // namespace millrace::op
