#pragma once

#include <vector>

#include "worker/topology/graph.h"

namespace millrace::topology {

// How far ahead of the watermark a sub-topology of windows takes records, so that updates do not wait for it. It covers
// a failover upstream.
inline constexpr Millis kLeadMs = 30'000;

// Decides which inputs are sorted and which are merged with which, so that nothing waits for itself; and what follows
// from that for the nodes. Fills in the settled part of each Timing, and each plan's lanes and inputs.
void plan_timing(std::vector<Node>& nodes, std::vector<TaskPlan>& plans);

}  // namespace millrace::topology
