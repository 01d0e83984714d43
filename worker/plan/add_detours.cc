#include <algorithm>
#include <string>
#include <utility>

#include "worker/plan/names.h"
#include "worker/plan/passes.h"
#include "worker/plan/traits.h"

namespace millrace::topology {
namespace {

std::string topic_before(const LogicalPlan& plan, const Node& child) {
  for (std::string name = name_for(child.at, child.time_name) + "-in-order";; name += "-too") {
    std::string topic = repartition_topic(plan.options.application_id, name);
    const auto has_it = [&topic](const PlacedRepartition& other) { return other.topic.topic == topic; };
    if (std::ranges::none_of(plan.repartitions, has_it)) return topic;
  }
}

}  // namespace

LogicalPlan add_detours(LogicalPlan plan) {
  for (const auto& [parent, index] : std::exchange(plan.wanted_detours, {})) {
    const NodeId sink = plan.nodes.size();
    const Edge edge = std::exchange(plan.nodes[parent].children[index], {sink});
    const Origin at = plan.nodes[edge.child].at;
    const std::string topic = topic_before(plan, plan.nodes[edge.child]);
    check_name(at, "topic", topic);
    plan.repartitions.push_back({.topic = {topic},
                                 .sink = sink,
                                 .source = sink + 1,
                                 .reason = PlacedRepartition::Reason::kDetour,
                                 .needed_by = {edge.child}});
    const steps::WriteRepartition write{.topic = topic,
                                        .key_format = serde::exact_format(),
                                        .of_groups = traits_of(plan.nodes[parent].step).subtracts,
                                        .is_detour = true};
    const steps::ReadRepartition read{.topic = topic, .key_format = serde::exact_format(), .is_detour = true};
    plan.nodes.push_back({.at = at, .step = write});
    plan.nodes.push_back({.at = at, .step = read, .children = {edge}});
  }
  return plan;
}

}  // namespace millrace::topology
