#pragma once

#include <set>
#include <vector>

#include "worker/plan/graph.h"

namespace millrace::topology {

// How far ahead of the watermark a sub-topology of windows takes records, so that updates do not wait for it. It covers
// a failover upstream.
inline constexpr Millis kLeadMs = 30'000;

// An edge that must go through a repartition topic. Otherwise its records would meet, in one task, those that follow
// from them through another such topic, and could not wait for them.
struct Detour {
  std::size_t parent = 0;
  std::size_t edge = 0;
  auto operator<=>(const Detour&) const = default;
};

// Decides which inputs are sorted and which are merged with which, so that nothing waits for itself; and what follows
// from that for the nodes. Fills in the settled part of each Timing, and each plan's lanes and inputs.
std::set<Detour> plan_timing(std::vector<Node>& nodes, std::vector<TaskPlan>& plans);

// The records of each keep their partition. The new nodes come last.
Graph::Parts with_detours(Graph::Parts parts, const std::set<Detour>& detours);

}  // namespace millrace::topology
