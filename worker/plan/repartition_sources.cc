#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "worker/plan/key_groups.h"
#include "worker/plan/names.h"
#include "worker/plan/passes.h"
#include "worker/serde/keys.h"

namespace millrace::topology {
namespace {

// In their order, which `place_repartitions` keeps.
std::vector<NodeId> users_sources(const LogicalPlan& plan) {
  std::vector<NodeId> sources;
  for (NodeId id = 0; id < plan.nodes.size(); ++id) {
    if (plan.nodes[id].is<steps::ReadTopics>()) sources.push_back(id);
  }
  return sources;
}

// For each of `users_sources`. It matters to a pattern, whose next topic may have any number of partitions.
std::vector<bool> sources_beside_stores(const LogicalPlan& plan, const std::vector<NodeId>& sources) {
  std::vector<bool> beside(sources.size());
  const auto has_pattern = [&](NodeId id) {
    return !plan.nodes[id].as<steps::ReadTopics>()->source.topic_pattern.empty();
  };
  if (std::ranges::none_of(sources, has_pattern)) return beside;
  const LogicalPlan cut = cut_subtopologies(place_repartitions(plan));
  const std::vector<NodeId> cut_sources = users_sources(cut);
  for (const TaskWiring& task : cut.tasks) {
    for (std::size_t index = 0; index < sources.size() && !task.subtopology.stores.empty(); ++index) {
      if (std::ranges::binary_search(task.nodes, cut_sources[index])) beside[index] = true;
    }
  }
  return beside;
}

// Empty if that depends on what its keys meet.
std::optional<bool> decided(const LogicalPlan& plan, const Node& node, bool shares_task_with_stores) {
  const Source& source = node.as<steps::ReadTopics>()->source;
  if (source.repartition) return source.repartition;
  if (!source.topic_pattern.empty()) {
    if (plan.history.inputs.contains(repartition_topic(plan.options.application_id, name_for(node.at)))) return true;
    if (shares_task_with_stores) return true;
  }
  if (source.partitioner || (!source.envelope && !serde::has_many_spellings(*source.key_format))) return false;
  const std::set<std::string>& read = plan.history.inputs;
  if (read.contains(repartition_topic(plan.options.application_id, name_for(node.at)))) return true;
  const auto was_repartitioned = [&](const std::string& topic) { return plan.history.repartitioned.contains(topic); };
  if (std::ranges::any_of(source.declared_names(), was_repartitioned)) return true;
  if (std::ranges::any_of(source.declared_names(), [&](const std::string& topic) { return read.contains(topic); }))
    return false;
  return std::nullopt;
}

void repartition(LogicalPlan& plan, NodeId source) {
  Node& node = plan.nodes[source];
  auto& read = std::get<steps::ReadTopics>(node.step);
  read.repartitioned = true;
  if (!read.of_table) return;
  // Two spellings of one key come from different partitions, and the later row must win.
  std::get<steps::TableSource>(plan.nodes[node.children.front().child].step).needs_order = true;
}

}  // namespace

LogicalPlan repartition_sources(LogicalPlan plan) {
  const std::vector<NodeId> sources = users_sources(plan);
  std::set<NodeId> open;
  const std::vector<bool> beside_stores = sources_beside_stores(plan, sources);
  for (std::size_t index = 0; index < sources.size(); ++index) {
    const NodeId id = sources[index];
    const std::optional<bool> choice = decided(plan, plan.nodes[id], beside_stores[index]);
    if (!choice) open.insert(id);
    if (choice.value_or(false)) repartition(plan, id);
  }
  if (open.empty()) return plan;

  const LogicalPlan placed = place_repartitions(plan);
  const std::vector<NodeId> placed_sources = users_sources(placed);
  // The bytes of an envelope's key may hold a schema, which changes with its table.
  const auto is_enveloped = [&](std::size_t index) {
    return open.contains(sources[index]) && plan.nodes[sources[index]].as<steps::ReadTopics>()->source.envelope;
  };
  for (const KeyGroup& group : key_groups(placed)) {
    std::vector<std::size_t> members;
    for (std::size_t index = 0; index < sources.size(); ++index) {
      if (std::ranges::binary_search(group.sources, placed_sources[index])) members.push_back(index);
    }
    if (keeps_spelling(placed, group) || (!group.has_app_keys && std::ranges::none_of(members, is_enveloped))) continue;
    for (const std::size_t index : members) {
      if (open.contains(sources[index])) repartition(plan, sources[index]);
    }
  }
  return plan;
}

}  // namespace millrace::topology
