#include "worker/plan/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "worker/plan/passes.h"
#include "worker/plan/progress_limits.h"
#include "worker/serde/keys.h"

namespace millrace::topology {
namespace {

LogicalPlan settle_nodes(LogicalPlan plan) {
  for (const auto pass : {follow_lineage, carry_changes, check_origins, check_patterns, repartition_sources,
                          place_repartitions, settle_key_formats, check_keys, keep_deletes, keep_null_keys,
                          validate_at_sources, copartition, find_diamonds, merge_updates}) {
    plan = pass(std::move(plan));
  }
  return plan;
}

LogicalPlan settle_tasks(LogicalPlan plan) {
  for (const auto pass : {cut_subtopologies, order_by_time, follow_sources, combine_counts})
    plan = pass(std::move(plan));
  return plan;
}

void check_progress_fits(const LogicalPlan& plan, const TaskWiring& task) {
  std::map<std::uint32_t, const Node*> timed;
  for (const NodeId id : task.nodes) {
    const Node& node = plan.nodes[id];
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
  const auto checks = static_cast<std::size_t>(std::ranges::count_if(plan.key_checks, [&](const KeyCheck& check) {
    return std::ranges::find_first_of(check.sources, task.nodes) != check.sources.end();
  }));
  if (most_progress_bytes(task.subtopology, timed.size() + checks) > kMaxProgressBytes) {
    throw BuildError(plan.nodes[task.nodes.front()].at,
                     "its sub-topology has too many stores and repartition topics to commit all their times",
                     "put a repartition before some of its steps, or split the app");
  }
}

// A store expires by the newest time in it, which in a worker may be ahead of the watermark.
Subtopology with_room_for_early_records(Subtopology subtopology) {
  for (state::StoreDefinition& store : subtopology.stores) store.lead_ms += subtopology.lanes.front().lead_ms;
  return subtopology;
}

Layout layout_of(const LogicalPlan& plan) {
  Layout layout{.copartitioned = plan.copartitioned, .idle_advance = plan.options.idle_advance};
  for (const TaskWiring& task : plan.tasks)
    layout.subtopologies.push_back(with_room_for_early_records(task.subtopology));
  for (const PlacedRepartition& repartition : plan.repartitions) {
    layout.repartition_topics.emplace_back(repartition.topic).has_origins_of_changes =
        plan.keeps_all_origins() && plan.nodes[repartition.sink].as<steps::WriteRepartition>()->may_have_old_values();
  }
  for (const auto& [name, store] : plan.stores) {
    if (store.keeps_spelling || plan.history.spelt_stores.contains(name)) layout.spelt_stores.insert(name);
  }
  for (const GlobalSource& global : plan.globals) {
    layout.global_tables.push_back({global.source.topics.front(), plan.stores.at(global.store).definition,
                                    serde::has_many_spellings(*global.source.key_format)});
  }
  return layout;
}

}  // namespace

Graph::Graph(LogicalPlan written) : written_(std::move(written)), plan_(settle_tasks(settle_nodes(written_))) {
  if (std::ranges::any_of(plan_.nodes, &Node::is<steps::Call>)) with_detours_ = settle_tasks(detour_after_calls(plan_));
  if (!for_workers().wanted_detours.empty()) with_detours_ = settle_tasks(add_detours(for_workers()));
  if (with_detours_) {
    for (const TaskWiring& task : with_detours_->tasks) check_progress_fits(*with_detours_, task);
  }
  for (const TaskWiring& task : plan_.tasks) check_progress_fits(plan_, task);
  layout_ = layout_of(for_workers());
}

std::shared_ptr<const Graph> Graph::continuing(KeyHistory history) const {
  LogicalPlan plan = written_;
  plan.history = std::move(history);
  return std::make_shared<const Graph>(std::move(plan));
}

std::shared_ptr<const Graph> Graph::reading(const std::map<std::string, std::set<std::string>>& matches) const {
  LogicalPlan plan = written_;
  for (Node& node : plan.nodes) {
    auto* read = std::get_if<steps::ReadTopics>(&node.step);
    if (read == nullptr || read->source.topic_pattern.empty()) continue;
    const std::set<std::string>& topics = matches.at(read->source.topic_pattern);
    read->source.topics.assign(topics.begin(), topics.end());
  }
  return std::make_shared<const Graph>(std::move(plan));
}

const StoreSpec* Graph::store(std::string_view name) const {
  const auto found = plan_.stores.find(name);
  return found == plan_.stores.end() ? nullptr : &found->second;
}

std::map<std::string, TopicFormats> Graph::source_topics() const {
  std::map<std::string, TopicFormats> topics;
  const auto add = [&](const Source& source) {
    for (const std::string& topic : source.topics) topics.insert({topic, {source.key_format, source.value_format}});
  };
  for (const Node& node : plan_.nodes) {
    if (const auto* read = node.as<steps::ReadTopics>()) add(read->source);
  }
  for (const GlobalSource& global : plan_.globals) add(global.source);
  return topics;
}

std::set<std::string> Graph::table_topics() const {
  std::set<std::string> topics;
  for (const Node& node : plan_.nodes) {
    const auto* read = node.as<steps::ReadTopics>();
    if (read != nullptr && read->of_table) topics.insert(read->source.topics.begin(), read->source.topics.end());
  }
  return topics;
}

bool Graph::writes(std::string_view topic) const {
  return std::ranges::any_of(plan_.tasks, [topic](const TaskWiring& task) {
    return std::ranges::count(task.subtopology.outputs, topic) > 0 ||
           std::ranges::any_of(task.subtopology.routed_prefixes,
                               [topic](const std::string& prefix) { return topic.starts_with(prefix); });
  });
}

}  // namespace millrace::topology
