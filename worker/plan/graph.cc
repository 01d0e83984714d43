#include "worker/plan/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "worker/engine/engine.h"
#include "worker/engine/global_loader.h"
#include "worker/engine/progress.h"
#include "worker/plan/names.h"
#include "worker/plan/timing.h"

namespace millrace::topology {
namespace {

// Enough to keep the cost of a commit small, and few enough to leave a thread's other tasks their turn.
constexpr std::size_t kWorkerSliceSize = 1000;

bool is_global(const Graph::Parts& parts, const std::string& store) {
  return std::any_of(parts.globals.begin(), parts.globals.end(),
                     [&](const GlobalSource& global) { return global.store == store; });
}

// The sets of nodes that must share a task: those with an edge, a store or an input topic in common.
std::vector<std::vector<std::size_t>> connected_nodes(const Graph::Parts& parts) {
  std::vector<std::size_t> leaders(parts.nodes.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](std::size_t node) {
    while (leaders[node] != node) node = leaders[node] = leaders[leaders[node]];
    return node;
  };
  const auto unite = [&](std::size_t one, std::size_t other) { leaders[leader_of(one)] = leader_of(other); };
  std::map<std::string, std::size_t> store_users;
  std::map<std::string, std::size_t> topic_readers;
  for (std::size_t index = 0; index < parts.nodes.size(); ++index) {
    const Node& node = parts.nodes[index];
    for (const Edge& edge : node.children) unite(index, edge.child);
    if (node.late) unite(index, *node.late);
    for (const std::string& store : node.stores) {
      if (!is_global(parts, store)) unite(index, store_users.try_emplace(store, index).first->second);
    }
    for (const std::string& topic : node.source.topics)
      unite(index, topic_readers.try_emplace(topic, index).first->second);
  }
  std::map<std::size_t, std::size_t> set_of_leader;
  std::vector<std::vector<std::size_t>> sets;
  for (std::size_t index = 0; index < parts.nodes.size(); ++index) {
    const auto [set, is_new] = set_of_leader.try_emplace(leader_of(index), sets.size());
    if (is_new) sets.emplace_back();
    sets[set->second].push_back(index);
  }
  return sets;
}

// The first by name of the flows that start in it, or else of its repartition topics.
std::string subtopology_name(const Graph::Parts& parts, const std::vector<std::size_t>& nodes) {
  std::set<std::pair<bool, std::string>> names;
  for (const std::size_t index : nodes) {
    const Node& node = parts.nodes[index];
    if (node.role == Role::kSource) names.emplace(false, node.at.flow);
    if (node.role == Role::kRepartitionSource) {
      names.emplace(true, node.source.topics.front().substr(parts.options.application_id.size() + 1));
    }
  }
  return names.empty() ? std::string() : names.begin()->second;
}

std::size_t add_output(Subtopology& shape, const std::string& topic) {
  const auto found = std::find(shape.outputs.begin(), shape.outputs.end(), topic);
  if (found != shape.outputs.end()) return static_cast<std::size_t>(found - shape.outputs.begin());
  shape.outputs.push_back(topic);
  return shape.outputs.size() - 1;
}

void add_inputs(TaskPlan& plan, const Node& node, std::size_t index) {
  std::vector<InputTopic>& inputs = plan.shape.inputs;
  for (const std::string& topic : node.source.topics) {
    const auto found =
        std::find_if(inputs.begin(), inputs.end(), [&](const InputTopic& input) { return input.topic == topic; });
    if (found == inputs.end()) {
      inputs.push_back({topic, node.role == Role::kRepartitionSource, node.source.start_latest});
      plan.sources.push_back({index});
      continue;
    }
    if (found->start_latest != node.source.start_latest) {
      throw BuildError(node.at, fmt::format("another flow reads {} from a different start", topic),
                       "give both the same startFrom");
    }
    plan.sources[static_cast<std::size_t>(found - inputs.begin())].push_back(index);
  }
}

TaskPlan plan_for(const Graph::Parts& parts, std::vector<std::size_t> nodes) {
  TaskPlan plan{.shape = {.name = subtopology_name(parts, nodes)}, .nodes = std::move(nodes)};
  std::set<std::string> stores;
  for (const std::size_t index : plan.nodes) {
    const Node& node = parts.nodes[index];
    if (is_source(node)) add_inputs(plan, node, index);
    if (is_sink(node)) plan.outputs[index] = add_output(plan.shape, node.sink.topic);
    stores.insert(node.stores.begin(), node.stores.end());
  }
  for (const std::string& store : stores) {
    if (!is_global(parts, store)) plan.shape.stores.push_back(parts.stores.at(store).definition);
  }
  const std::string& dead_letters = parts.options.on_error.dead_letter_topic;
  if (!dead_letters.empty()) plan.dead_letter_output = add_output(plan.shape, dead_letters);
  return plan;
}

void check_progress_fits(const Graph::Parts& parts, const TaskPlan& plan) {
  std::map<std::uint32_t, const Node*> timed;
  for (const std::size_t index : plan.nodes) {
    const Node& node = parts.nodes[index];
    if (node.time_name.empty()) continue;
    const auto [other, is_new] = timed.try_emplace(progress_id(node.time_name), &node);
    if (!is_new) {
      throw BuildError(
          node.at, fmt::format("the stores {} and {} have the same checksum", node.time_name, other->second->time_name),
          "rename one");
    }
    if (timed.size() > kMaxTimedSteps) {
      throw BuildError(node.at, fmt::format("more than {} steps with stores share one sub-topology", kMaxTimedSteps),
                       "put a repartition between them, or split the app");
    }
  }
  if (most_progress_bytes(plan.shape, timed.size()) > kMaxProgressBytes) {
    throw BuildError(parts.nodes[plan.nodes.front()].at,
                     "its sub-topology has too many stores and repartition topics to commit all their times",
                     "put a repartition before some of its steps, or split the app");
  }
}

// A store expires by the newest time in it, which in a worker may be ahead of the watermark.
Subtopology with_room_for_early_records(Subtopology shape) {
  for (state::StoreDefinition& store : shape.stores) store.lead_ms += shape.lanes.front().lead_ms;
  return shape;
}

void check_references(const Graph::Parts& parts) {
  const ErrorPolicy& policy = parts.options.on_error;
  const Origin on_error{.kind = "onError"};
  if (policy.action == ErrorAction::kDeadLetter || !policy.dead_letter_topic.empty()) {
    check_name(on_error, "topic for dead letters", policy.dead_letter_topic);
  }
  std::set<std::string> internal;
  for (const RepartitionTopic& topic : parts.repartition_topics) internal.insert(topic.topic);
  for (const auto& [name, store] : parts.stores) internal.insert(changelog_topic(parts.options.application_id, name));
  const auto refuse_internal = [&](const Origin& at, const std::string& topic) {
    if (internal.contains(topic)) throw BuildError(at, topic + " is one of the app's internal topics", "use another");
  };
  refuse_internal(on_error, policy.dead_letter_topic);
  for (const Node& node : parts.nodes) {
    for (const std::string& store : node.stores) {
      if (!parts.stores.contains(store))
        throw BuildError(node.at, fmt::format("there is no store {:?}", store), "define it");
    }
    if (node.role == Role::kSink) refuse_internal(node.at, node.sink.topic);
    if (node.role != Role::kSource) continue;
    for (const std::string& topic : node.source.topics) {
      refuse_internal(node.at, topic);
      if (topic == policy.dead_letter_topic) {
        throw BuildError(node.at, fmt::format("reads {}, so its dead letters would come back for ever", topic),
                         "send dead letters to another topic");
      }
    }
  }
}

}  // namespace

Graph::Graph(Parts parts) : parts_(std::move(parts)) {
  check_references(parts_);
  std::set<std::string> names;
  for (std::vector<std::size_t>& nodes : connected_nodes(parts_)) {
    const TaskPlan& plan = plans_.emplace_back(plan_for(parts_, std::move(nodes)));
    if (!names.insert(plan.shape.name).second) {
      throw BuildError(parts_.nodes[plan.nodes.front()].at, "two sub-topologies would be called " + plan.shape.name,
                       "rename the flow");
    }
  }
  const std::set<Detour> detours = plan_timing(parts_.nodes, plans_);
  if (!detours.empty() && std::ranges::none_of(parts_.nodes, &Node::is_detour)) {
    with_detours_ = std::make_unique<const Graph>(with_detours(parts_, detours));
  }
  for (const TaskPlan& plan : plans_) {
    check_progress_fits(parts_, plan);
    layout_.subtopologies.push_back(with_room_for_early_records(plan.shape));
  }
  layout_.idle_advance = parts_.options.idle_advance;
  layout_.repartition_topics = parts_.repartition_topics;
  layout_.copartitioned = parts_.copartitioned;
  for (const GlobalSource& global : parts_.globals) {
    layout_.global_tables.push_back({global.source.topics.front(), store(global.store)->definition});
  }
}

std::unique_ptr<TaskEngine> Graph::make_engine(const TaskSetup& setup) const {
  return std::make_unique<Engine>(for_workers(), for_workers().plans_.at(setup.subtopology), setup, kWorkerSliceSize);
}

std::unique_ptr<GlobalTableLoader> Graph::make_loader(std::size_t global_table) const {
  const GlobalSource& global = parts_.globals.at(global_table);
  return make_global_loader(global, *store(global.store), parts_.options.on_error);
}

TaskPlan Graph::whole_plan() const {
  std::vector<std::size_t> nodes(parts_.nodes.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  return plan_for(parts_, std::move(nodes));
}

const processors::StoreSpec* Graph::store(std::string_view name) const {
  const auto found = parts_.stores.find(name);
  return found == parts_.stores.end() ? nullptr : &found->second;
}

std::map<std::string, TopicFormats> Graph::source_topics() const {
  std::map<std::string, TopicFormats> topics;
  const auto add = [&](const Source& source) {
    for (const std::string& topic : source.topics) topics.insert({topic, {source.key_format, source.value_format}});
  };
  for (const Node& node : parts_.nodes) {
    if (node.role == Role::kSource) add(node.source);
  }
  for (const GlobalSource& global : parts_.globals) add(global.source);
  return topics;
}

}  // namespace millrace::topology
