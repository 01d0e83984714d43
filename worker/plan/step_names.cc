#include "worker/plan/step_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <stdexcept>

#include "common/base/text.h"
#include "worker/plan/logical_plan.h"

namespace millrace::topology {
namespace {

std::set<NodeId> late_sinks(const LogicalPlan& plan) {
  std::set<NodeId> sinks;
  for (const Node& node : plan.nodes) {
    if (node.late) sinks.insert(*node.late);
  }
  return sinks;
}

// The nodes that passes add take their origin from the step that needs them.
std::string_view suffix_of(const Node& node) {
  if (node.is<steps::WriteRepartition>()) return ":write";
  return node.is<steps::ReadRepartition>() ? ":read" : "";
}

}  // namespace

std::vector<StepName> step_names(const LogicalPlan& plan) {
  std::vector<StepName> names;
  std::set<StepName> taken;
  const auto add = [&](const Origin& at, std::string_view suffix) {
    std::string base = (at.name.empty() ? at.kind : at.name) + std::string(suffix);
    std::ranges::replace(base, ' ', '-');
    StepName name{at.flow, base};
    for (int number = 2; !taken.insert(name).second; ++number) name.step = fmt::format("{}#{}", base, number);
    names.push_back(std::move(name));
  };
  const std::set<NodeId> late = late_sinks(plan);
  for (NodeId id = 0; id < plan.nodes.size(); ++id) {
    add(plan.nodes[id].at, late.contains(id) ? ":late" : suffix_of(plan.nodes[id]));
  }
  for (const GlobalSource& global : plan.globals) add(global.at, "");
  return names;
}

std::size_t find_step(const LogicalPlan& plan, std::string_view wanted) {
  const std::vector<StepName> names = step_names(plan);
  const std::set<NodeId> late = late_sinks(plan);
  const std::string_view flow = wanted.substr(0, wanted.find('/'));
  std::optional<std::size_t> last;
  std::set<std::string_view> flows;
  std::vector<std::string_view> steps;
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index].text() == wanted) return index;
    flows.insert(names[index].flow);
    if (names[index].flow != flow) continue;
    steps.push_back(names[index].step);
    const bool is_added = index < plan.nodes.size() && (late.contains(index) || !suffix_of(plan.nodes[index]).empty());
    if (!last || !is_added) last = index;
  }
  if (!last) {
    throw std::invalid_argument(fmt::format("there is no flow {}; {}", spec::excerpt(flow),
                                            spec::offer(flow, std::vector(flows.begin(), flows.end()), "flows")));
  }
  if (flow == wanted) return *last;
  const std::string_view step = wanted.substr(flow.size() + 1);
  throw std::invalid_argument(
      fmt::format("flow {} has no step {}; {}", flow, spec::excerpt(step), spec::offer(step, steps, "steps")));
}

}  // namespace millrace::topology
