#include <string>

#include "worker/plan/names.h"
#include "worker/plan/passes.h"

namespace millrace::topology {

LogicalPlan follow_lineage(LogicalPlan plan) {
  const KeyHistory& history = plan.history;
  for (auto& [name, store] : plan.stores) {
    if (plan.is_global(name)) continue;
    if (history.stored_as.contains(name)) store.definition.stored_as = history.stored_as.at(name);
    if (history.fills.contains(name)) store.definition.fill = history.fills.at(name);
  }
  for (Node& node : plan.nodes) {
    for (const std::string& store : node.stores) {
      const auto found = history.stored_as.find(store);
      if (found == history.stored_as.end()) continue;
      check_name(node.at, "topic", changelog_topic(plan.options.application_id, found->second));
      // The records that wait for the store go with it.
      for (KeyedInput& input : node.keyed_inputs) {
        if (input.name == store) input.name = found->second;
      }
    }
    if (history.stored_as.contains(node.time_name)) node.time_name = history.stored_as.at(node.time_name);
  }
  return plan;
}

}  // namespace millrace::topology
