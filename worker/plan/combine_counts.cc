#include <algorithm>
#include <string>

#include "worker/plan/passes.h"

namespace millrace::topology {
namespace {

// A named grouping's topic is left alone, since a later version of the app may give it other aggregations.
bool is_only_counted(const LogicalPlan& plan, const PlacedRepartition& repartition) {
  if (repartition.reason != PlacedRepartition::Reason::kKeyChanged) return false;
  const Node& reader = plan.nodes[repartition.needed_by.front()];
  const auto* aggregate = reader.as<steps::Aggregate>();
  return aggregate != nullptr && std::holds_alternative<Count>(aggregate->function) &&
         aggregate->input == steps::Aggregate::Input::kStream && !aggregate->windows &&
         !reader.keyed_inputs.front().grouping;
}

bool is_sorted(const LogicalPlan& plan, const std::string& topic) {
  return std::ranges::any_of(plan.tasks, [&](const TaskWiring& task) {
    return std::ranges::any_of(task.subtopology.inputs,
                               [&](const InputTopic& input) { return input.sorted && input.topic == topic; });
  });
}

}  // namespace

LogicalPlan combine_counts(LogicalPlan plan) {
  for (const PlacedRepartition& repartition : plan.repartitions) {
    if (!is_only_counted(plan, repartition)) continue;
    std::get<steps::ReadRepartition>(plan.nodes[repartition.source].step).only_counted = true;
    // A combined record skips counts, and has no one place in time.
    std::get<steps::WriteRepartition>(plan.nodes[repartition.sink].step).combines =
        plan.nodes[repartition.needed_by.front()].merging.allowed && !is_sorted(plan, repartition.topic.topic);
  }
  return plan;
}

}  // namespace millrace::topology
