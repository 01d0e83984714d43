#include "worker/plan/logical_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "worker/plan/progress_limits.h"

namespace millrace::topology {
namespace {

// A table that the node reads in its own partition, though no edge need come from it.
std::optional<TableId> looked_up_table(const Node& node) {
  if (const auto* join = node.as<steps::StreamTableJoin>()) return join->right;
  if (const auto* resolve = node.as<steps::ForeignKeyResolve>()) return resolve->join.left;
  return std::nullopt;
}

// The first by name of the flows that start in it, or else of its repartition topics.
std::string subtopology_name(const LogicalPlan& plan, const std::vector<NodeId>& nodes) {
  std::set<std::pair<bool, std::string>> names;
  for (const NodeId id : nodes) {
    const Node& node = plan.nodes[id];
    if (node.is<steps::ReadTopics>()) names.emplace(false, node.at.flow);
    if (const auto* read = node.as<steps::ReadRepartition>()) {
      names.emplace(true, read->topic.substr(plan.options.application_id.size() + 1));
    }
  }
  return names.empty() ? std::string() : names.begin()->second;
}

std::size_t add_output(Subtopology& subtopology, std::string_view topic) {
  std::vector<std::string>& outputs = subtopology.outputs;
  const auto found = std::find(outputs.begin(), outputs.end(), topic);
  if (found != outputs.end()) return static_cast<std::size_t>(found - outputs.begin());
  outputs.emplace_back(topic);
  return outputs.size() - 1;
}

void add_inputs(TaskWiring& task, const Node& node, NodeId id) {
  const auto* read = node.as<steps::ReadTopics>();
  const bool start_latest = read != nullptr && read->source.start_latest;
  const std::optional<StartTime> start_time = read != nullptr ? read->source.start_time : std::nullopt;
  std::vector<InputTopic>& inputs = task.subtopology.inputs;
  for (const std::string& topic : node.topics_read()) {
    const auto found = std::ranges::find(inputs, topic, &InputTopic::topic);
    if (found == inputs.end()) {
      inputs.push_back({.topic = topic,
                        .repartition = read == nullptr,
                        .start_latest = start_latest,
                        .start_time = start_time,
                        .pattern = read != nullptr ? read->source.topic_pattern : ""});
      task.sources.push_back({id});
      continue;
    }
    if (found->start_latest != start_latest || found->start_time != start_time) {
      throw BuildError(node.at, fmt::format("another flow reads {} from a different start", topic),
                       "give both the same startFrom");
    }
    task.sources[static_cast<std::size_t>(found - inputs.begin())].push_back(id);
  }
}

}  // namespace

std::span<const std::string> Node::topics_read() const {
  if (const auto* read = as<steps::ReadTopics>()) return read->source.topics;
  if (const auto* read = as<steps::ReadRepartition>()) return {&read->topic, 1};
  return {};
}

std::string_view Node::topic_written() const {
  if (const auto* write = as<steps::WriteTopic>()) return write->sink.topic;
  if (const auto* write = as<steps::WriteRepartition>()) return write->topic;
  return {};
}

bool LogicalPlan::is_global(std::string_view store) const {
  return std::ranges::any_of(globals, [store](const GlobalSource& global) { return global.store == store; });
}

std::string_view LogicalPlan::input_topic(std::uint32_t id) const {
  for (const Node& node : nodes) {
    for (const std::string& topic : node.topics_read()) {
      if (node.is<steps::ReadTopics>() && progress_id(topic) == id) return topic;
    }
  }
  return {};
}

std::vector<std::vector<NodeId>> downstream_of(const LogicalPlan& plan) {
  std::vector<std::vector<NodeId>> next(plan.nodes.size());
  for (NodeId id = 0; id < plan.nodes.size(); ++id) {
    for (const Edge& edge : plan.nodes[id].children) next[id].push_back(edge.child);
  }
  for (const PlacedRepartition& repartition : plan.repartitions) next[repartition.sink].push_back(repartition.source);
  return next;
}

std::vector<std::set<NodeId>> partitioning_sources(const LogicalPlan& plan) {
  std::vector<std::set<NodeId>> sources(plan.nodes.size());
  const auto add = [&sources](NodeId to, NodeId from) {
    sources[to].insert(sources[from].begin(), sources[from].end());
  };
  for (NodeId id = 0; id < plan.nodes.size(); ++id) {
    const Node& node = plan.nodes[id];
    if (node.is_source()) sources[id].insert(id);
    if (const std::optional<TableId> table = looked_up_table(node)) add(id, plan.tables[*table].node);
    for (const Edge& edge : node.children) add(edge.child, id);
  }
  return sources;
}

TaskWiring wire_task(const LogicalPlan& plan, std::vector<NodeId> nodes) {
  TaskWiring task{.subtopology = {.name = subtopology_name(plan, nodes)}, .nodes = std::move(nodes)};
  std::set<std::string> stores;
  for (const NodeId id : task.nodes) {
    const Node& node = plan.nodes[id];
    if (node.is_source()) add_inputs(task, node, id);
    if (!node.topic_written().empty()) task.outputs[id] = add_output(task.subtopology, node.topic_written());
    if (const auto* call = node.as<steps::Call>()) task.subtopology.calls.push_back(call->definition);
    stores.insert(node.stores.begin(), node.stores.end());
  }
  for (const std::string& store : stores) {
    if (!plan.is_global(store)) task.subtopology.stores.push_back(plan.stores.at(store).definition);
  }
  const std::string& dead_letters = plan.options.on_error.dead_letter_topic;
  if (!dead_letters.empty()) task.dead_letter_output = add_output(task.subtopology, dead_letters);
  for (const NodeId id : task.nodes) {
    const auto* write = plan.nodes[id].as<steps::WriteTopic>();
    if (write == nullptr || !write->sink.route) continue;
    task.outputs[id] = task.subtopology.outputs.size();
    task.subtopology.routed_prefixes.insert(write->sink.route->prefix);
  }
  return task;
}

}  // namespace millrace::topology
