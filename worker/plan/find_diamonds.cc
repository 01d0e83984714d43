#include <algorithm>
#include <set>
#include <vector>

#include "worker/plan/passes.h"

namespace millrace::topology {
namespace {

bool reads_through_suppression(const LogicalPlan& plan, TableId id) {
  const LogicalTable& table = plan.tables[id];
  if (plan.nodes[table.node].is<steps::Suppress>()) return true;
  return table.store.empty() &&
         std::ranges::any_of(table.parents, [&](TableId parent) { return reads_through_suppression(plan, parent); });
}

}  // namespace

LogicalPlan find_diamonds(LogicalPlan plan) {
  const std::vector<std::set<NodeId>> sources = partitioning_sources(plan);
  for (Node& node : plan.nodes) {
    auto* join = std::get_if<steps::TableJoin>(&node.step);
    if (join == nullptr) continue;
    const TableId left = plan.tables[join->table].parents.front();
    const TableId right = plan.tables[join->table].parents.back();
    const auto feeds_right = [&](NodeId source) { return sources[plan.tables[right].node].contains(source); };
    if (std::ranges::none_of(sources[plan.tables[left].node], feeds_right)) continue;
    join->diamond = {reads_through_suppression(plan, left), reads_through_suppression(plan, right)};
  }
  return plan;
}

}  // namespace millrace::topology
