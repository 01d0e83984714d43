#include "worker/plan/fills.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "worker/plan/traits.h"
#include "worker/serde/format.h"

namespace millrace::topology {
namespace {

// On its first port, also across a repartition topic. Empty for the source of a user's topic.
std::optional<NodeId> parent_of(const LogicalPlan& plan, NodeId child) {
  for (const PlacedRepartition& repartition : plan.repartitions) {
    if (repartition.source == child) return repartition.sink;
  }
  const auto leads_there = [child](const Edge& edge) { return edge.child == child && edge.port == 0; };
  for (NodeId id = 0; id < plan.nodes.size(); ++id) {
    if (std::ranges::any_of(plan.nodes[id].children, leads_there)) return id;
  }
  return std::nullopt;
}

const LogicalTable* table_at(const LogicalPlan& plan, NodeId id) {
  const auto found = std::ranges::find(plan.tables, id, &LogicalTable::node);
  return found == plan.tables.end() ? nullptr : &*found;
}

// Those with stores too, but not what is behind them. The order is that of the ports.
std::vector<TableId> tables_behind(const LogicalPlan& plan, const std::vector<TableId>& tables) {
  std::vector<TableId> found;
  for (std::vector<TableId> left(tables.rbegin(), tables.rend()); !left.empty();) {
    const TableId id = left.back();
    left.pop_back();
    if (std::ranges::count(found, id) > 0) continue;
    found.push_back(id);
    const LogicalTable& table = plan.tables[id];
    if (table.store.empty()) left.insert(left.end(), table.parents.rbegin(), table.parents.rend());
  }
  return found;
}

bool reads_key(const Node& node) {
  return std::ranges::any_of(expressions_of(node.step), [](const Cel& cel) { return cel.expression.reads("key"); });
}

// Whether a step from `entry` on reads the key that the rows come with.
bool reads_key_from(const LogicalPlan& plan, NodeId entry) {
  const std::vector<std::vector<NodeId>> next = downstream_of(plan);
  std::set<NodeId> seen{entry};
  for (std::vector<NodeId> left{entry}; !left.empty();) {
    const NodeId id = left.back();
    left.pop_back();
    if (reads_key(plan.nodes[id])) return true;
    if (plan.nodes[id].is<steps::GroupTable, steps::ToStream>()) continue;
    for (const NodeId child : next[id]) {
      if (seen.insert(child).second) left.push_back(child);
    }
  }
  return false;
}

}  // namespace

std::optional<FillEntry> fill_entry_of(const LogicalPlan& plan, NodeId writer) {
  if (const LogicalTable* table = table_at(plan, writer); table != nullptr && !table->parents.empty()) {
    if (table->store.empty()) return std::nullopt;
    const auto* join = plan.nodes[writer].as<steps::TableJoin>();
    const bool takes_both = join != nullptr && join->type == JoinType::kOuter;
    return FillEntry{writer, takes_both ? table->parents : std::vector{table->parents.front()}};
  }
  if (!plan.nodes[writer].is<steps::Aggregate, steps::TableSource, steps::ForeignKeyRespond>()) return std::nullopt;
  for (std::optional<NodeId> id = parent_of(plan, writer); id; id = parent_of(plan, *id)) {
    const Node& node = plan.nodes[*id];
    if (const auto* grouping = node.as<steps::GroupTable>()) return FillEntry{*id, {grouping->table}};
    if (const auto* subscribe = node.as<steps::ForeignKeySubscribe>()) return FillEntry{*id, {subscribe->join.left}};
    if (!node.is<steps::ReadRepartition, steps::WriteRepartition, steps::ForeignKeyRespond,
                 steps::ForeignKeyResolve>()) {
      break;
    }
  }
  return std::nullopt;
}

std::vector<std::string> stores_behind(const LogicalPlan& plan, const std::vector<TableId>& tables) {
  std::vector<std::string> stores;
  for (const TableId id : tables_behind(plan, tables)) {
    if (!plan.tables[id].store.empty()) stores.push_back(plan.tables[id].store);
  }
  return stores;
}

std::string why_unfillable(const LogicalPlan& plan, const FillEntry& entry) {
  const LogicalTable* own = table_at(plan, entry.node);
  if (own != nullptr && own->lifetime.is_set()) return "it has a ttl or a history, which a later version may add";
  const std::vector<TableId> tables = tables_behind(plan, entry.tables);
  bool key_is_read = reads_key_from(plan, entry.node);
  for (const TableId id : tables) {
    if (plan.tables[id].store.empty()) key_is_read = key_is_read || reads_key(plan.nodes[plan.tables[id].node]);
  }
  for (const TableId id : tables) {
    const LogicalTable& table = plan.tables[id];
    if (table.windows) return "they are in windows";
    if (plan.nodes[table.node].is<steps::Suppress>()) return "a suppression is on the way";
    if (table.store.empty()) continue;
    const StoreSpec& store = plan.stores.at(table.store);
    if (!store.definition.logged) return fmt::format("store {} has no changelog", table.store);
    if (key_is_read && table.has_made_keys && store.definition.key_format == serde::string_format()->name()) {
      return fmt::format("an expression reads `key`, and store {} does not say which of its keys were numbers",
                         table.store);
    }
  }
  return "";
}

std::map<NodeId, Fill> fills_of(const LogicalPlan& plan) {
  std::map<NodeId, Fill> fills;
  // The result of a foreign-key join comes after its subscriptions, and its fill is never the older one.
  for (NodeId id = 0; id < plan.nodes.size(); ++id) {
    const auto* respond = plan.nodes[id].as<steps::ForeignKeyRespond>();
    const LogicalTable* table = table_at(plan, id);
    const auto store = plan.stores.find(respond != nullptr ? respond->join.subscriptions
                                        : table != nullptr ? table->store
                                                           : "");
    if (store == plan.stores.end() || store->second.definition.fill.empty()) continue;
    if (const std::optional<FillEntry> entry = fill_entry_of(plan, id)) {
      fills[entry->node] = {store->second.definition.fill, entry->tables};
    }
  }
  return fills;
}

}  // namespace millrace::topology
