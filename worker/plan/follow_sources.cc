#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/plan/lifetime.h"
#include "worker/plan/passes.h"
#include "worker/plan/traits.h"

namespace millrace::topology {
namespace {

using Nodes = std::set<NodeId>;
using Links = std::vector<Nodes>;

// Whether the timestamps of its results need not keep step with those of the records before it.
bool shifts_time(const Node& node) {
  const Traits traits = traits_of(node.step);
  return traits.sets_timestamps || (traits.holds_results && !lifetime_of(node.step).ttl);
}

bool sends_at_deadlines(const Node& node) {
  const auto* step = node.as<steps::Stateful>();
  return node.is<steps::Sort>() ||
         (step != nullptr && step->timeout && !step->timeout->by_wall_clock && step->timeout->emit);
}

// `from`, and all that it leads to by way of the nodes that `passes`.
template <typename Passes>
Nodes closure(const Links& links, Nodes from, const Passes& passes) {
  for (std::vector<NodeId> open(from.begin(), from.end()); !open.empty();) {
    const NodeId at = open.back();
    open.pop_back();
    for (const NodeId next : links[at]) {
      if (passes(next) && from.insert(next).second) open.push_back(next);
    }
  }
  return from;
}

Nodes closure(const Links& links, NodeId from) {
  return closure(links, {from}, [](NodeId /*id*/) { return true; });
}

class Followers {
 public:
  explicit Followers(const LogicalPlan& plan)
      : plan_(plan),
        parents_(plan.nodes.size()),
        children_(plan.nodes.size()),
        upstream_(plan.nodes.size()),
        affected_(plan.nodes.size()),
        affecting_(plan.nodes.size()) {
    std::map<std::string_view, NodeId> writers;
    for (const LogicalTable& table : plan.tables) writers.emplace(table.store, table.node);
    for (NodeId id = 0; id < plan.nodes.size(); ++id) {
      for (const Edge& edge : plan.nodes[id].children) {
        // The results of a foreign-key join take their places in time from its responses alone.
        if (edge.port != 0 && plan.nodes[edge.child].is<steps::ForeignKeyResolve>()) continue;
        parents_[edge.child].insert(id);
        children_[id].insert(edge.child);
        upstream_[edge.child].insert(id);
        add_effect(id, edge.child);
      }
      for (const std::string& store : plan.nodes[id].stores) {
        if (const auto writer = writers.find(store); writer != writers.end()) add_effect(writer->second, id);
      }
    }
    for (const PlacedRepartition& repartition : plan.repartitions)
      upstream_[repartition.source].insert(repartition.sink);
    for (const TaskWiring& task : plan.tasks) {
      for (const Lane& lane : task.subtopology.lanes) {
        for (const std::size_t input : lane.inputs) {
          for (const NodeId source : task.sources[input]) lanes_[source] = &lane;
        }
      }
    }
  }

  // Its own sources, and those whose records meet its rows or its changes.
  [[nodiscard]] Nodes of_table(NodeId table) const {
    if (is_shifted(parents_, table)) return {};
    Nodes sources = sources_among(closure(parents_, table));
    if (is_shifted(upstream_, table)) return sources;
    const auto keeps_time = [this](NodeId id) { return !shifts_time(plan_.nodes[id]); };
    sources.merge(merged_with(table, sources_among(closure(affecting_, closure(affected_, table), keeps_time))));
    return sources;
  }

  // Those that move the time of its table's history.
  [[nodiscard]] Nodes of_join(NodeId join, NodeId table) const {
    return is_shifted(parents_, table) ? Nodes() : merged_with(join, sources_among(closure(parents_, table)));
  }

  // Those of the tables that its results are joined with, so that each meets the row of the time when it is due.
  [[nodiscard]] Nodes of_holder(NodeId holder) const {
    if (is_shifted(upstream_, holder)) return {};
    const auto passes_on = [this](NodeId id) {
      return !shifts_time(plan_.nodes[id]) || plan_.nodes[id].is<steps::Stateful>();
    };
    Nodes sources;
    for (const NodeId join : closure(children_, {holder}, passes_on)) {
      if (!plan_.nodes[join].is<steps::StreamTableJoin>()) continue;
      for (const NodeId table : affecting_[join]) {
        if (!parents_[join].contains(table) && !is_shifted(upstream_, table))
          sources.merge(sources_among(closure(parents_, table)));
      }
    }
    return merged_with(holder, std::move(sources));
  }

 private:
  void add_effect(NodeId from, NodeId to) {
    affected_[from].insert(to);
    affecting_[to].insert(from);
  }

  [[nodiscard]] bool is_shifted(const Links& above, NodeId id) const {
    return std::ranges::any_of(closure(above, id), [&](NodeId at) { return at != id && shifts_time(plan_.nodes[at]); });
  }

  [[nodiscard]] Nodes sources_among(Nodes nodes) const {
    std::erase_if(nodes, [this](NodeId id) { return !plan_.nodes[id].is_source(); });
    return nodes;
  }

  // Those of `sources` that are merged by time with all of the node's own. Any other may be far ahead.
  [[nodiscard]] Nodes merged_with(NodeId id, Nodes sources) const {
    for (const NodeId own : sources_among(closure(parents_, id))) {
      std::erase_if(sources, [&](NodeId source) { return lanes_.at(source) != lanes_.at(own); });
    }
    return sources;
  }

  const LogicalPlan& plan_;
  Links parents_;   // Within a task.
  Links children_;  // Likewise.
  Links upstream_;  // Also through repartition topics.
  Links affected_;  // Its children, and the readers of its table.
  Links affecting_;
  std::map<NodeId, const Lane*> lanes_;  // By source.
};

}  // namespace

LogicalPlan follow_sources(LogicalPlan plan) {
  const Followers followers(plan);
  for (NodeId id = 0; id < plan.nodes.size(); ++id) {
    Node& node = plan.nodes[id];
    Nodes sources;
    if (lifetime_of(node.step).ttl) sources = followers.of_table(id);
    if (sends_at_deadlines(node)) sources = followers.of_holder(id);
    if (const auto* join = node.as<steps::StreamTableJoin>(); join != nullptr && join->grace) {
      sources = followers.of_join(id, plan.tables[plan.tables[join->right].versions_from.value()].node);
    }
    node.followed_sources.assign(sources.begin(), sources.end());
  }
  return plan;
}

}  // namespace millrace::topology
