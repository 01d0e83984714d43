#include <fmt/format.h>

#include <map>
#include <numeric>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "worker/plan/names.h"
#include "worker/plan/passes.h"

namespace millrace::topology {
namespace {

void check_references(const LogicalPlan& plan) {
  const ErrorPolicy& policy = plan.options.on_error;
  const Origin on_error{.kind = "onError"};
  if (policy.action == ErrorAction::kDeadLetter || !policy.dead_letter_topic.empty()) {
    check_name(on_error, "topic for dead letters", policy.dead_letter_topic);
  }
  std::set<std::string> internal;
  for (const PlacedRepartition& repartition : plan.repartitions) internal.insert(repartition.topic.topic);
  for (const auto& [name, store] : plan.stores) internal.insert(changelog_topic(plan.options.application_id, name));
  const auto refuse_internal = [&](const Origin& at, const std::string& topic) {
    if (internal.contains(topic)) throw BuildError(at, topic + " is one of the app's internal topics", "use another");
  };
  refuse_internal(on_error, policy.dead_letter_topic);
  for (const Node& node : plan.nodes) {
    for (const std::string& store : node.stores) {
      if (!plan.stores.contains(store)) {
        throw BuildError(node.at, fmt::format("there is no store {:?}", store), "define it");
      }
    }
    if (const auto* write = node.as<steps::WriteTopic>()) refuse_internal(node.at, write->sink.topic);
    if (!node.is<steps::ReadTopics>()) continue;
    for (const std::string& topic : node.topics_read()) {
      refuse_internal(node.at, topic);
      if (topic == policy.dead_letter_topic) {
        throw BuildError(node.at, fmt::format("reads {}, so its dead letters would come back for ever", topic),
                         "send dead letters to another topic");
      }
    }
  }
}

// In the order of their first nodes.
std::vector<std::vector<NodeId>> connected_nodes(const LogicalPlan& plan) {
  std::vector<NodeId> leaders(plan.nodes.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](NodeId node) {
    while (leaders[node] != node) node = leaders[node] = leaders[leaders[node]];
    return node;
  };
  const auto unite = [&](NodeId one, NodeId other) { leaders[leader_of(one)] = leader_of(other); };
  std::map<std::string, NodeId> store_users;
  std::map<std::string, NodeId> topic_readers;
  for (NodeId id = 0; id < plan.nodes.size(); ++id) {
    const Node& node = plan.nodes[id];
    for (const Edge& edge : node.children) unite(id, edge.child);
    if (node.late) unite(id, *node.late);
    for (const std::string& store : node.stores) {
      if (!plan.is_global(store)) unite(id, store_users.try_emplace(store, id).first->second);
    }
    for (const std::string& topic : node.topics_read()) unite(id, topic_readers.try_emplace(topic, id).first->second);
  }
  // So a call changes neither the task of a later store, nor which sources' keys are checked against each other.
  for (const PlacedRepartition& repartition : plan.repartitions) {
    if (repartition.reason == PlacedRepartition::Reason::kAfterCall) unite(repartition.sink, repartition.source);
  }
  std::map<NodeId, std::size_t> set_of_leader;
  std::vector<std::vector<NodeId>> sets;
  for (NodeId id = 0; id < plan.nodes.size(); ++id) {
    const auto [set, is_new] = set_of_leader.try_emplace(leader_of(id), sets.size());
    if (is_new) sets.emplace_back();
    sets[set->second].push_back(id);
  }
  return sets;
}

}  // namespace

LogicalPlan cut_subtopologies(LogicalPlan plan) {
  check_references(plan);
  std::vector<TaskWiring> tasks;
  std::set<std::string> names;
  for (std::vector<NodeId>& nodes : connected_nodes(plan)) {
    const TaskWiring& task = tasks.emplace_back(wire_task(plan, std::move(nodes)));
    if (!names.insert(task.subtopology.name).second) {
      throw BuildError(plan.nodes[task.nodes.front()].at, "two sub-topologies would be called " + task.subtopology.name,
                       "rename the flow");
    }
  }
  plan.tasks = std::move(tasks);
  return plan;
}

}  // namespace millrace::topology
