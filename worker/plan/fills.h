#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "worker/plan/logical_plan.h"

// A store that is a function of other tables, and is added to an app that has rows, is filled with them: they are sent
// to the step at which its making begins, as if they had just come.
namespace millrace::topology {

struct FillEntry {
  NodeId node = 0;
  std::vector<TableId> tables;  // By port. A key's row comes from the first that has one.
};

// For the node that writes such a store; otherwise empty.
std::optional<FillEntry> fill_entry_of(const LogicalPlan& plan, NodeId writer);

// Those that a lookup in the tables reads, which between them have every key.
std::vector<std::string> stores_behind(const LogicalPlan& plan, const std::vector<TableId>& tables);

// Why the rows would not come as they did at first; or empty.
std::string why_unfillable(const LogicalPlan& plan, const FillEntry& entry);

struct Fill {
  std::string name;  // As StoreDefinition::fill.
  std::vector<TableId> tables;
};
// By entry node.
std::map<NodeId, Fill> fills_of(const LogicalPlan& plan);

}  // namespace millrace::topology
