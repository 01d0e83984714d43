#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "worker/plan/keying.h"
#include "worker/plan/names.h"
#include "worker/plan/passes.h"
#include "worker/plan/traits.h"

namespace millrace::topology {
namespace {

using Reason = PlacedRepartition::Reason;

struct Input {
  NodeId parent = 0;
  Port port = 0;
};

// For each node, by port.
std::vector<std::vector<Input>> inputs_of(const std::vector<Node>& nodes) {
  std::vector<std::vector<Input>> inputs(nodes.size());
  for (NodeId id = 0; id < nodes.size(); ++id) {
    for (const Edge& edge : nodes[id].children) inputs[edge.child].push_back({id, edge.port});
  }
  for (std::vector<Input>& list : inputs) std::ranges::stable_sort(list, {}, &Input::port);
  return inputs;
}

bool joins_a_stream(const Node& node) { return node.is<steps::StreamJoin, steps::StreamTableJoin>(); }

// The steps behind these topics deal with null keys themselves.
bool takes_changes_of_a_table(const Node& node) {
  const auto* aggregate = node.as<steps::Aggregate>();
  if (aggregate != nullptr) return aggregate->input == steps::Aggregate::Input::kGroupedTable;
  return node.is<steps::ForeignKeyRespond, steps::ForeignKeyResolve>();
}

// Copies the nodes in their order, each after the repartitions that it needs.
class Placement {
 public:
  explicit Placement(LogicalPlan plan) : plan_(std::move(plan)) {}

  LogicalPlan place() && {
    const std::vector<std::vector<Input>> inputs = inputs_of(plan_.nodes);
    std::vector<Node> written = std::exchange(plan_.nodes, {});
    for (NodeId id = 0; id < written.size(); ++id) new_ids_.push_back(copy(std::move(written[id]), inputs[id]));

    for (LogicalTable& table : plan_.tables) table.node = new_ids_[table.node];
    for (Node& node : plan_.nodes) {
      if (node.late) node.late = new_ids_[*node.late];
      std::ranges::stable_sort(node.children, {}, [this](const Edge& edge) { return plan_.nodes[edge.child].at.rank; });
    }
    for (auto& [name, topic] : topics_) name_topic(name, std::move(topic.placed));
    return std::move(plan_);
  }

 private:
  struct Topic {
    PlacedRepartition placed;
    NodeId parent = 0;
    bool for_joins = false;
    std::optional<std::size_t> grouping;
  };
  using Topics = std::map<std::string, Topic>;  // By name.

  // Returns the node that now gives its records.
  NodeId copy(Node node, std::vector<Input> inputs) {
    for (Input& input : inputs) input.parent = new_ids_[input.parent];
    if (node.is<steps::Repartition>()) {
      return add_topic(node, node.keyed_inputs.front(), inputs.front().parent).placed.source;
    }
    if (const auto* read = node.as<steps::ReadTopics>(); read != nullptr && read->repartitioned) {
      return copy_repartitioned_source(std::move(node));
    }
    std::vector<PlacedRepartition*> needed;
    for (const KeyedInput& keyed : node.keyed_inputs) {
      Input& input = *std::ranges::find(inputs, keyed.port, &Input::port);
      if (key_changed_by_[input.parent].empty()) continue;
      Topic* topic = share_topic(node, keyed, input.parent);
      if (topic == nullptr) topic = &add_topic(node, keyed, input.parent);
      input.parent = topic->placed.source;
      if (std::ranges::count(needed, &topic->placed) == 0) needed.push_back(&topic->placed);
    }
    const NodeId id = add_node(std::move(node), inputs);
    for (PlacedRepartition* repartition : needed) repartition->needed_by.push_back(id);
    return id;
  }

  NodeId copy_repartitioned_source(Node node) {
    const steps::ReadTopics read = *node.as<steps::ReadTopics>();
    const KeyedInput keyed{.at = node.at, .name = name_for(node.at), .key_format = read.key_format};
    PlacedRepartition& placed = add_topic({}, keyed, add_node(std::move(node), {})).placed;
    placed.reason = Reason::kSource;
    if (!read.source.repartition) placed.topic.by_default_for = read.source.declared_names();
    writer_of(placed).drops_null_keys = false;  // The steps see what they would without it.
    return placed.source;
  }

  NodeId add_node(Node node, const std::vector<Input>& inputs) {
    const NodeId id = plan_.nodes.size();
    std::set<NodeId> changed_by;
    for (const auto& [parent, port] : inputs) {
      plan_.nodes[parent].children.push_back({id, port});
      changed_by.insert(key_changed_by_[parent].begin(), key_changed_by_[parent].end());
    }
    key_changed_by_.push_back(traits_of(node.step).changes_key ? std::set{id} : std::move(changed_by));
    node.children.clear();
    plan_.nodes.push_back(std::move(node));
    return id;
  }

  // The aggregations of a named grouping share a topic. So do the joins of a stream, as in Kafka Streams; theirs takes
  // the first of their names by alphabet, so that it does not depend on their order.
  Topic* share_topic(const Node& node, const KeyedInput& keyed, NodeId parent) {
    const auto found = std::ranges::find_if(topics_, [&](const Topics::value_type& entry) {
      const Topic& topic = entry.second;
      if (keyed.grouping) return topic.grouping == keyed.grouping;
      return joins_a_stream(node) && topic.for_joins && topic.parent == parent &&
             writer_of(topic.placed).key_format->name() == keyed.key_format->name();
    });
    if (found == topics_.end()) return nullptr;
    if (keyed.name >= found->first) return &found->second;
    check_name_is_free(keyed);
    Topics::node_type entry = topics_.extract(found);
    entry.key() = keyed.name;
    return &topics_.insert(std::move(entry)).position->second;
  }

  Topic& add_topic(const Node& node, const KeyedInput& keyed, NodeId parent) {
    check_name_is_free(keyed);
    const auto* request = node.as<steps::Repartition>();
    PlacedRepartition placed{.topic = {.partitions = request != nullptr ? request->partitions : std::nullopt},
                             .reason = request != nullptr ? Reason::kRequested : Reason::kKeyChanged};
    placed.changed_by.assign(key_changed_by_[parent].begin(), key_changed_by_[parent].end());
    steps::WriteRepartition write{.key_format = keyed.key_format,
                                  .partitioner = request != nullptr ? request->partitioner : keyed.partitioner,
                                  .drops_null_keys = !takes_changes_of_a_table(node),
                                  .of_groups = traits_of(plan_.nodes[parent].step).subtracts};
    placed.sink = add_node({.at = keyed.at, .step = std::move(write)}, {{parent}});
    placed.source = add_node({.at = keyed.at, .step = steps::ReadRepartition{.key_format = keyed.key_format}}, {});
    return topics_[keyed.name] = {std::move(placed), parent, joins_a_stream(node), keyed.grouping};
  }

  void check_name_is_free(const KeyedInput& keyed) const {
    check_name(keyed.at, "repartition topic", keyed.name);
    if (const auto taken = topics_.find(keyed.name); taken != topics_.end()) {
      throw name_taken(keyed.at, "repartition topic", keyed.name, plan_.nodes[taken->second.placed.sink].at);
    }
  }

  void name_topic(const std::string& name, PlacedRepartition placed) {
    const std::string topic = repartition_topic(plan_.options.application_id, name);
    const Origin& at = plan_.nodes[placed.sink].at;
    check_name(at, "topic", topic);
    require_fixed_keys(at, *writer_of(placed).key_format);
    writer_of(placed).topic = topic;
    std::get<steps::ReadRepartition>(plan_.nodes[placed.source].step).topic = topic;
    placed.topic.topic = topic;
    plan_.repartitions.push_back(std::move(placed));
  }

  steps::WriteRepartition& writer_of(const PlacedRepartition& placed) {
    return std::get<steps::WriteRepartition>(plan_.nodes[placed.sink].step);
  }

  LogicalPlan plan_;
  std::vector<NodeId> new_ids_;  // By old id.
  // For each new node: the last steps to change the key of its records since they were read from a topic.
  std::vector<std::set<NodeId>> key_changed_by_;
  Topics topics_;
};

}  // namespace

LogicalPlan place_repartitions(LogicalPlan plan) { return Placement(std::move(plan)).place(); }

}  // namespace millrace::topology
