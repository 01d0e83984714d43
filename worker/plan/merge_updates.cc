#include <algorithm>
#include <map>
#include <string_view>
#include <vector>

#include "worker/plan/passes.h"
#include "worker/plan/traits.h"

namespace millrace::topology {
namespace {

// Whether all that comes after a node in its own task is stateless stream steps, which nothing else feeds. It then does
// not matter when the node's records come, only in which order.
std::vector<bool> feeds_only_topics(const std::vector<Node>& nodes) {
  std::vector<int> parents(nodes.size());
  for (const Node& node : nodes) {
    for (const Edge& edge : node.children) ++parents[edge.child];
  }
  std::vector<bool> holds(nodes.size());
  for (NodeId id = nodes.size(); id-- > 0;) {
    holds[id] = std::ranges::all_of(nodes[id].children, [&](const Edge& edge) {
      const Node& child = nodes[edge.child];
      if (child.is_sink()) return true;
      return traits_of(child.step).on_stream && child.stores.empty() && parents[edge.child] == 1 && holds[edge.child];
    });
  }
  return holds;
}

// Whether a node is a suppression that a join reads. The join must find its held rows as soon as they change.
std::vector<bool> looked_up_suppressions(const std::vector<Node>& nodes) {
  std::map<std::string_view, int> users;
  for (const Node& node : nodes) {
    if (node.is<steps::Process>()) continue;
    for (const std::string& store : node.stores) ++users[store];
  }
  std::vector<bool> looked_up;
  for (const Node& node : nodes) {
    const auto* suppress = node.as<steps::Suppress>();
    looked_up.push_back(suppress != nullptr && users[suppress->buffer] > 1);
  }
  return looked_up;
}

}  // namespace

LogicalPlan merge_updates(LogicalPlan plan) {
  const std::vector<std::vector<NodeId>> next = downstream_of(plan);
  const std::vector<bool> timing_is_free = feeds_only_topics(plan.nodes);
  const std::vector<bool> looked_up = looked_up_suppressions(plan.nodes);
  // Children come after their parents, so one sweep from the end will do.
  for (NodeId id = plan.nodes.size(); id-- > 0;) {
    const bool on_stream = traits_of(plan.nodes[id].step).on_stream;
    Node::Merging merging{.allowed = true};
    for (const NodeId child : next[id]) {
      const Traits traits = traits_of(plan.nodes[child].step);
      const Node::Merging& later = plan.nodes[child].merging;
      if (traits.subtracts || (later.feeds_subtraction && !traits.on_stream)) merging.feeds_subtraction = true;
      if (looked_up[child]) merging.allowed = false;
      // Not for the aggregate of a table, whose own parents would then merge too.
      if (traits.updates == Updates::kLast && timing_is_free[child] && on_stream) continue;
      if (!later.allowed || traits.updates == Updates::kEvery) merging.allowed = false;
    }
    plan.nodes[id].merging = merging;
  }
  return plan;
}

}  // namespace millrace::topology
