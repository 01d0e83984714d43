#include <algorithm>
#include <vector>

#include "worker/plan/passes.h"
#include "worker/plan/traits.h"

namespace millrace::topology {

LogicalPlan keep_null_keys(LogicalPlan plan) {
  const std::vector<std::vector<NodeId>> next = downstream_of(plan);
  std::vector<bool> needed(plan.nodes.size());
  for (NodeId id = plan.nodes.size(); id-- > 0;) {
    steps::Any& step = plan.nodes[id].step;
    needed[id] = traits_of(step).needs_null_keys ||
                 std::ranges::any_of(next[id], [&](NodeId child) -> bool { return needed[child]; });
    auto* write = std::get_if<steps::WriteRepartition>(&step);
    if (write != nullptr && needed[id]) write->drops_null_keys = false;
  }
  return plan;
}

}  // namespace millrace::topology
