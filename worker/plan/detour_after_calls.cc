#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "worker/plan/names.h"
#include "worker/plan/passes.h"
#include "worker/plan/traits.h"

namespace millrace::topology {
namespace {

// Whether a step that depends on time gets the call's results, or looks into a store that they change, with no topic in
// between. The search ends at a later call, which gets a detour of its own if it needs one.
bool feeds_timed_step(const LogicalPlan& plan, NodeId call) {
  std::set<NodeId> seen;
  std::vector<NodeId> next;
  for (const Edge& edge : plan.nodes[call].children) next.push_back(edge.child);
  while (!next.empty()) {
    const NodeId id = next.back();
    next.pop_back();
    const Node& node = plan.nodes[id];
    if (!seen.insert(id).second || node.is<steps::Call>()) continue;
    if (traits_of(node.step).time_use != TimeUse::kNone) return true;
    for (const Edge& edge : node.children) next.push_back(edge.child);
    if (node.stores.empty() || plan.is_global(node.stores.front())) continue;
    for (NodeId reader = 0; reader < plan.nodes.size(); ++reader) {
      if (std::ranges::count(plan.nodes[reader].stores, node.stores.front()) > 0) next.push_back(reader);
    }
  }
  return false;
}

}  // namespace

LogicalPlan detour_after_calls(LogicalPlan plan) {
  for (NodeId id = 0, written = plan.nodes.size(); id < written; ++id) {
    const auto* call = plan.nodes[id].as<steps::Call>();
    if (call == nullptr || !feeds_timed_step(plan, id)) continue;
    const Origin at = plan.nodes[id].at;
    const std::string topic = repartition_topic(plan.options.application_id, call->store + "-answered");
    check_name(at, "topic", topic);
    const auto has_it = [&topic](const PlacedRepartition& other) { return other.topic.topic == topic; };
    if (std::ranges::any_of(plan.repartitions, has_it)) {
      throw BuildError(at, "needs the topic " + topic + ", which another step has", "rename one of them");
    }
    const NodeId sink = plan.nodes.size();
    std::vector<Edge> children = std::exchange(plan.nodes[id].children, {{sink}});
    plan.repartitions.push_back(
        {.topic = {topic}, .sink = sink, .source = sink + 1, .reason = PlacedRepartition::Reason::kAfterCall});
    const steps::WriteRepartition write{.topic = topic, .key_format = serde::exact_format(), .is_detour = true};
    // Not marked as a detour, whose records would go before a table's rows of the same time.
    const steps::ReadRepartition read{.topic = topic, .key_format = serde::exact_format()};
    plan.nodes.push_back({.at = at, .step = write});
    plan.nodes.push_back({.at = at, .step = read, .children = std::move(children)});
  }
  return plan;
}

}  // namespace millrace::topology
