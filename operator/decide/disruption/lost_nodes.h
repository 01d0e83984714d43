#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "operator/model/actions.h"
#include "operator/model/observed.h"

// Workers whose nodes are lost. Kafka fences such a worker, so its pod is removed without a word from its kubelet, and
// the StatefulSet makes another.
namespace millrace::op {

// How long a pod is left on a node that is not ready, when it is not clear that its worker is gone.
inline constexpr Millis kNodeReturnMs = 60'000;

struct NodeLoss {
  std::optional<Fault> fault;  // Names a node, until it is back or the workers that were on it are ready elsewhere.
  std::set<int> stranded;      // Ordinals that cannot run for now, for each of which another pod should stand in.
};

// The nodes that `observed.nodes` must tell of: those that the app's pods are on, or were displaced from.
std::set<std::string> nodes_to_observe(const Observed& observed);

// Sets `lost` and `stranded` in `workers`, keeps `rollout.displaced`, and removes the pods that are given up.
NodeLoss follow_nodes(const Observed& observed, std::vector<Worker>& workers, RolloutStatus& rollout, Actions& actions);

}  // namespace millrace::op
