#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "worker/plan/names.h"
#include "worker/plan/origin_variables.h"
#include "worker/plan/passes.h"
#include "worker/plan/traits.h"

namespace millrace::topology {
namespace {

std::optional<std::string_view> variable_in(const CelList& expressions) {
  for (const std::string_view name : kOriginVariables) {
    if (std::ranges::any_of(expressions, [name](const Cel& cel) { return cel.expression.reads(name); })) return name;
  }
  return std::nullopt;
}

// The results of these stem from two records, from several, or from a timer.
bool loses_origins(const Node& node) {
  const auto* stateful = node.as<steps::Stateful>();
  return node.is<steps::StreamJoin, steps::Process>() || (stateful != nullptr && stateful->timeout);
}

// Those of its expressions that never see an input record.
CelList without_record(const Node& node) {
  if (const auto* join = node.as<steps::StreamJoin>()) return join->cel();
  const auto* aggregate = node.as<steps::Aggregate>();
  const auto* fold = aggregate != nullptr ? std::get_if<Fold>(&aggregate->function) : nullptr;
  return fold != nullptr ? fold->merge.cel() : CelList();
}

[[noreturn]] void refuse(const Node& node, std::string_view variable, const Node& lost_at) {
  const std::string where = &node == &lost_at ? "here" : "after " + place_of(lost_at.at) + ",";
  const auto* read = lost_at.as<steps::ReadTopics>();
  throw BuildError(
      node.at,
      fmt::format("`{}` is that of an input record, and {} a record stems from no single one", variable, where),
      read != nullptr ? fmt::format("read the topic as a `stream`, with `set: {{{0}: {0}}}` and `toTable`", variable)
                      : fmt::format("copy it into the value before that, with `set: {{{0}: {0}}}`", variable));
}

}  // namespace

const RecordOrigin& known_origin(const Record& record) {
  if (record.origin != nullptr && !record.origin->topic_name.empty()) return *record.origin;
  throw expr::ValueError(
      "the record's topic, partition and offset are not known, since an earlier version of the app passed it on; run "
      "that version until it has caught up");
}

LogicalPlan check_origins(LogicalPlan plan) {
  // A table's steps also run on old values and in lookups, and its updates are merged.
  std::vector<bool> is_table(plan.nodes.size());
  for (const LogicalTable& table : plan.tables) is_table[table.node] = true;

  std::vector<const Node*> lost_at(plan.nodes.size());  // A step above the node that gives records without an origin.
  for (NodeId id = 0; id < plan.nodes.size(); ++id) {
    const Node& node = plan.nodes[id];
    if (const auto variable = variable_in(without_record(node))) refuse(node, *variable, node);
    const auto variable = node.at.kind == kWithOriginKind ? "offset" : variable_in(expressions_of(node.step));
    if (variable && lost_at[id] != nullptr) refuse(node, *variable, *lost_at[id]);
    if (variable && !node.is_source()) plan.reads_origins = true;
    // A sink for late records is no child, and may come before its step.
    if (const auto of_late = node.late ? variable_in(expressions_of(plan.nodes[*node.late].step)) : std::nullopt) {
      if (lost_at[id] != nullptr) refuse(plan.nodes[*node.late], *of_late, *lost_at[id]);
    }

    const auto* read = node.as<steps::ReadTopics>();
    const bool loses = is_table[id] || loses_origins(node) || (read != nullptr && read->of_table);
    const Node* const lost = lost_at[id] != nullptr ? lost_at[id] : loses ? &node : nullptr;
    for (const Edge& edge : node.children) {
      if (lost != nullptr) lost_at[edge.child] = lost;
    }
  }
  return plan;
}

}  // namespace millrace::topology
