#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "worker/plan/key_groups.h"
#include "worker/plan/passes.h"

namespace millrace::topology {
namespace {

// Whether a C++ program's own partitioner places some of the keys.
bool has_own_partitioner(const LogicalPlan& plan, const KeyGroup& group) {
  std::set<std::string_view> topics;
  for (const NodeId id : group.sources) {
    const auto* read = plan.nodes[id].as<steps::ReadTopics>();
    if (read != nullptr && read->source.partitioner) return true;
    for (const std::string& topic : plan.nodes[id].topics_read()) topics.insert(topic);
  }
  return std::ranges::any_of(plan.nodes, [&](const Node& node) {
    if (!topics.contains(node.topic_written())) return false;
    const auto* write = node.as<steps::WriteTopic>();
    if (write != nullptr) return write->sink.partitioner || write->sink.multicaster;
    return static_cast<bool>(node.as<steps::WriteRepartition>()->partitioner);
  });
}

// Those whose keys are nothing but the records' keys.
std::vector<std::string> stores_by_key(const LogicalPlan& plan, const KeyGroup& group) {
  std::vector<std::string> stores;
  bool has_windows = false;
  for (const LogicalTable& table : plan.tables) {
    if (table.windows) has_windows = true;
    if (group.stores.contains(table.store)) stores.push_back(table.store);
  }
  for (const NodeId id : group.nodes) {
    if (const auto* stateful = plan.nodes[id].as<steps::Stateful>()) stores.push_back(stateful->store);
    const auto* join = plan.nodes[id].as<steps::StreamJoin>();
    if (join != nullptr && !has_windows) stores.insert(stores.end(), {join->left_store, join->right_store});
  }
  return stores;
}

bool is_behind_source(const LogicalPlan& plan, NodeId id) {
  return std::ranges::any_of(plan.repartitions, [id](const PlacedRepartition& repartition) {
    return repartition.source == id && repartition.reason == PlacedRepartition::Reason::kSource;
  });
}

}  // namespace

LogicalPlan check_keys(LogicalPlan plan) {
  using Rule = KeyCheck::Rule;
  for (const KeyGroup& group : key_groups(plan)) {
    std::set<std::string> topics;
    bool has_envelope = false;
    bool has_pattern = false;
    for (const NodeId id : group.sources) {
      const auto* read = plan.nodes[id].as<steps::ReadTopics>();
      if (read == nullptr) continue;
      for (const std::string& name : read->source.declared_names()) topics.insert(name);
      has_pattern = has_pattern || !read->source.topic_pattern.empty();
      has_envelope = has_envelope || read->source.envelope;
    }
    Rule rule = topics.size() > 1 || has_pattern ? Rule::kAlike : Rule::kAlone;
    if (group.has_app_keys || (has_envelope && rule == Rule::kAlike)) rule = Rule::kAsApp;
    if (has_own_partitioner(plan, group)) rule = Rule::kOwn;
    for (const std::string& store : group.stores) plan.stores.at(store).placed_as_app = rule == Rule::kAsApp;

    // A source that was read directly at first may have left misplaced rows behind.
    const bool has_source = std::ranges::any_of(group.sources, [&](NodeId id) { return is_behind_source(plan, id); });
    if (topics.empty() && !has_source) continue;
    plan.key_checks.push_back({.rule = rule,
                               .name = topics.empty() ? "" : "keys of " + *topics.begin(),
                               .sources = group.sources,
                               .stores = stores_by_key(plan, group),
                               .keeps_spelling = keeps_spelling(plan, group)});
  }
  return plan;
}

}  // namespace millrace::topology
