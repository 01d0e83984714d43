#include <algorithm>
#include <vector>

#include "worker/plan/passes.h"

namespace millrace::topology {
namespace {

bool keeps_values(const Node& node) {
  if (const auto* aggregate = node.as<steps::Aggregate>()) return !std::holds_alternative<Count>(aggregate->function);
  if (node.is<steps::Process>()) return !node.stores.empty();
  return node.is<steps::WriteRepartition>() || !node.time_name.empty();
}

}  // namespace

LogicalPlan validate_at_sources(LogicalPlan plan) {
  std::vector<bool> kept(plan.nodes.size());
  for (NodeId id = plan.nodes.size(); id-- > 0;) {
    Node& node = plan.nodes[id];
    kept[id] = keeps_values(node) ||
               std::ranges::any_of(node.children, [&](const Edge& edge) -> bool { return kept[edge.child]; });
    if (auto* read = std::get_if<steps::ReadTopics>(&node.step)) read->validates = kept[id];
  }
  return plan;
}

}  // namespace millrace::topology
