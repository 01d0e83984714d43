#include "worker/plan/timing.h"

#include <algorithm>
#include <map>
#include <set>

#include "worker/engine/progress.h"
#include "worker/plan/names.h"

namespace millrace::topology {
namespace {

using Indexes = std::vector<std::size_t>;
using Links = std::vector<Indexes>;  // For each node or input, those that come straight after it.

// All that `from` leads to, itself included, in ascending order.
Indexes closure(const Links& links, Indexes from) {
  std::set<std::size_t> found(from.begin(), from.end());
  while (!from.empty()) {
    const std::size_t at = from.back();
    from.pop_back();
    for (const std::size_t next : links[at]) {
      if (found.insert(next).second) from.push_back(next);
    }
  }
  return {found.begin(), found.end()};
}

bool has(const Indexes& sorted, std::size_t index) { return std::ranges::binary_search(sorted, index); }

Links reversed(const Links& links) {
  Links back(links.size());
  for (std::size_t from = 0; from < links.size(); ++from) {
    for (const std::size_t to : links[from]) back[to].push_back(from);
  }
  return back;
}

class Planner {
 public:
  Planner(std::vector<Node>& nodes, std::vector<TaskPlan>& plans) : nodes_(nodes), plans_(plans) {
    link_nodes();
    list_inputs();
  }

  std::set<Detour> plan() {
    choose_sorted();
    choose_lanes();
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      if (inputs_[input].lane == input) add_lane(input);
    }
    settle_sinks();
    for (const Input& input : inputs_) allow_early_records(input);
    std::set<Detour> detours;
    for (const Input& input : inputs_) {
      if (input.topic().sorted) find_detours(input, detours);
    }
    return detours;
  }

 private:
  struct Input {
    TaskPlan* plan = nullptr;
    std::size_t index = 0;
    Indexes reach;         // The nodes that its records pass, within the task.
    Indexes touches;       // Those, and the nodes that look into their stores.
    Indexes feeds;         // The inputs whose topics they write.
    std::size_t lane = 0;  // The first input of its lane.

    [[nodiscard]] InputTopic& topic() const { return plan->shape.inputs[index]; }
    [[nodiscard]] const Indexes& sources() const { return plan->sources[index]; }
    [[nodiscard]] bool needs_order() const { return topic().sorted || !topic().repartition; }
  };

  void link_nodes() {
    children_.resize(nodes_.size());
    readers_.resize(nodes_.size());
    std::multimap<std::string_view, std::size_t> sources;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      for (const Edge& edge : nodes_[index].children) {
        if (!edge.right || !nodes_[edge.child].timing.only_notes_right) children_[index].push_back(edge.child);
      }
      if (nodes_[index].late) children_[index].push_back(*nodes_[index].late);
      for (const std::string& topic : nodes_[index].source.topics) sources.emplace(topic, index);
    }
    for (const TaskPlan& plan : plans_) {
      std::map<std::string_view, std::size_t> writers;  // A store's first user. Global tables have none.
      for (const std::size_t index : plan.nodes) {
        for (const std::string& store : nodes_[index].stores) {
          if (std::ranges::count(plan.shape.stores, store, &state::StoreDefinition::name) == 0) continue;
          const auto [writer, is_new] = writers.try_emplace(store, index);
          if (!is_new) readers_[writer->second].push_back(index);
        }
      }
    }
    influences_ = children_;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      influences_[index].insert(influences_[index].end(), readers_[index].begin(), readers_[index].end());
      for (auto [source, end] = sources.equal_range(nodes_[index].sink.topic); source != end; ++source)
        influences_[index].push_back(source->second);
    }
  }

  void list_inputs() {
    std::map<std::string_view, std::size_t> by_topic;
    for (TaskPlan& plan : plans_) {
      for (std::size_t index = 0; index < plan.sources.size(); ++index) {
        by_topic[plan.shape.inputs[index].topic] = inputs_.size();
        inputs_.push_back({&plan, index, closure(children_, plan.sources[index]), {}, {}, inputs_.size()});
      }
    }
    for (Input& input : inputs_) {
      std::set<std::size_t> touches(input.reach.begin(), input.reach.end());
      for (const std::size_t node : input.reach) {
        touches.insert(readers_[node].begin(), readers_[node].end());
        if (any_node(readers_[node], [](const Node& reader) { return reader.on_stream; }))
          input.topic().precedence = std::min(input.topic().precedence, Precedence::kRows);
        if (nodes_[node].is_detour && is_source(nodes_[node])) input.topic().precedence = Precedence::kDetour;
        if (const auto fed = by_topic.find(nodes_[node].sink.topic); fed != by_topic.end())
          input.feeds.push_back(fed->second);
      }
      input.touches.assign(touches.begin(), touches.end());
    }
  }

  template <typename Holds>
  [[nodiscard]] bool any_node(const Indexes& indexes, Holds holds) const {
    return std::ranges::any_of(indexes, [&](std::size_t index) { return holds(nodes_[index]); });
  }

  // A topic of the user's that the app writes is sorted too, unless that would reorder a table's rows, which carry no
  // order times there, or its records come round to it again.
  void choose_sorted() {
    Indexes timed;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (nodes_[index].timing.use != TimeUse::kNone) timed.push_back(index);
    }
    timed = closure(reversed(influences_), timed);
    Links feeds;
    for (const Input& input : inputs_) feeds.push_back(input.feeds);
    const Links writers = reversed(feeds);
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      const Input& input = inputs_[index];
      if (writers[index].empty()) continue;
      const bool may_sort = input.topic().repartition || (!any_node(input.reach, [](const Node& node) {
                              return node.timing.makes_table;
                            }) && !has(closure(feeds, input.feeds), index));
      input.topic().sorted =
          may_sort && std::ranges::any_of(input.sources(), [&](std::size_t node) { return has(timed, node); });
    }
    for (Input& input : inputs_) {
      std::erase_if(input.feeds, [this](std::size_t fed) { return !inputs_[fed].topic().sorted; });
    }
  }

  // Where not all of a task's inputs can share a lane, those whose records meet in a step have the first claim.
  void choose_lanes() {
    const auto meet = [](const Input& one, const Input& other) {
      return std::ranges::any_of(one.touches, [&](std::size_t node) { return has(other.touches, node); });
    };
    merge_lanes([&](const Input& one, const Input& other) {
      const bool all_direct = std::ranges::none_of(one.plan->shape.inputs, &InputTopic::sorted);
      return all_direct || (!one.topic().sorted && !other.topic().sorted && meet(one, other));
    });
    merge_lanes(meet);
    merge_lanes([](const Input& /*one*/, const Input& /*other*/) { return true; });
  }

  template <typename Wanted>
  void merge_lanes(Wanted wanted) {
    for (auto one = inputs_.begin(); one != inputs_.end(); ++one) {
      for (auto other = one + 1; other != inputs_.end() && other->plan == one->plan; ++other) {
        if (one->lane == other->lane || !one->needs_order() || !other->needs_order() || !wanted(*one, *other)) continue;
        const auto [kept, merged] = std::pair<std::size_t, std::size_t>(std::minmax(one->lane, other->lane));
        if (leads_to(kept, merged) || leads_to(merged, kept)) continue;
        for (Input& input : inputs_) input.lane = input.lane == merged ? kept : input.lane;
      }
    }
  }

  [[nodiscard]] bool leads_to(std::size_t lane, std::size_t other) const {
    Links feeds(inputs_.size());
    for (const Input& input : inputs_) {
      for (const std::size_t fed : input.feeds) feeds[input.lane].push_back(inputs_[fed].lane);
    }
    return has(closure(feeds, {lane}), other);
  }

  void add_lane(std::size_t first) {
    Lane lane;
    std::set<std::string_view> topics;
    std::set<std::string> feeds;
    for (const Input& input : inputs_) {
      if (input.lane != first) continue;
      lane.inputs.push_back(input.index);
      topics.insert(input.topic().topic);
      for (const std::size_t fed : input.feeds) feeds.insert(inputs_[fed].topic().topic);
    }
    lane.id = progress_id(*topics.begin());
    lane.feeds.assign(feeds.begin(), feeds.end());
    inputs_[first].plan->shape.lanes.push_back(std::move(lane));
  }

  void settle_sinks() {
    const Links parents = reversed(children_);
    Links unheld_parents = parents;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (nodes_[index].timing.holds_results) unheld_parents[index].clear();
    }
    for (const Input& input : inputs_) {
      if (!input.topic().sorted) continue;
      for (const std::size_t node : closure(children_, input.touches)) nodes_[node].timing.shares_clock = true;
      for (std::size_t sink = 0; sink < nodes_.size(); ++sink) {
        Node& node = nodes_[sink];
        if (node.sink.topic != input.topic().topic) continue;
        node.may_combine = false;  // A combined record has no one place in time.
        node.timing.clocks = closure(unheld_parents, {sink});
        node.timing.after_table_join =
            any_node(node.timing.clocks, [](const Node& at) { return at.timing.joins_tables; });
        std::erase_if(node.timing.clocks, [&](std::size_t at) { return !unheld_parents[at].empty(); });
        for (const std::size_t above : closure(parents, {sink})) {
          if (nodes_[above].timing.holds_results) add_holder(above, parents);
        }
      }
    }
  }

  // A later task waits for its results, so a quiet partition must not keep them, nor open their windows again.
  void add_holder(std::size_t holder, const Links& parents) {
    for (const std::size_t node : closure(parents, {holder})) nodes_[node].timing.shares_clock = true;
    const std::uint32_t id = progress_id(nodes_[holder].time_name);
    for (const Input& input : inputs_) {
      if (!has(input.reach, holder)) continue;
      for (Lane& lane : input.plan->shape.lanes) {
        if (has(lane.inputs, input.index) && std::ranges::count(lane.holders, id) == 0) lane.holders.push_back(id);
      }
    }
  }

  // Only where nothing can tell the order of the records, and their timestamps keep step with the watermark.
  void allow_early_records(const Input& input) {
    if (!input.topic().sorted || !input.topic().repartition || input.plan->sources.size() > 1 || !input.feeds.empty())
      return;
    const auto needs_order = [](const Node& node) {
      return node.timing.use == TimeUse::kOrder || node.timing.sets_timestamps ||
             (!node.time_name.empty() && !node.may_merge_updates);
    };
    const auto shifts_time = [this](const Node& node) {
      const auto written = [&](const Input& other) {
        return other.topic().sorted && !other.topic().repartition &&
               std::ranges::count(node.source.topics, other.topic().topic) > 0;
      };
      return node.timing.sets_timestamps || node.timing.holds_results || std::ranges::any_of(inputs_, written);
    };
    if (any_node(input.reach, needs_order) || any_node(closure(reversed(influences_), input.sources()), shifts_time))
      return;
    input.plan->shape.lanes.front().lead_ms = kLeadMs;
  }

  // Cuts the steps that take `late`, with the stores that they use, off from the inputs that lead to it. That cannot be
  // done where those steps lead to it themselves, as when one table is looked up both before and after a repartition.
  void find_detours(const Input& late, std::set<Detour>& detours) const {
    Links together = children_;
    for (std::size_t writer = 0; writer < nodes_.size(); ++writer) {
      for (const std::size_t reader : readers_[writer]) {
        together[writer].push_back(reader);
        together[reader].push_back(writer);
      }
    }
    const Indexes later = closure(together, late.sources());
    const Indexes feeding = closure(reversed(influences_), late.sources());
    if (std::ranges::any_of(later, [&](std::size_t node) { return is_sink(nodes_[node]) && has(feeding, node); }))
      return;
    for (const Input& early : inputs_) {
      if (early.plan != late.plan || early.lane == late.lane || !leads_to(early.lane, late.lane)) continue;
      for (const std::size_t parent : early.reach) {
        for (std::size_t edge = 0; edge < nodes_[parent].children.size() && !has(later, parent); ++edge) {
          if (has(later, nodes_[parent].children[edge].child)) detours.insert({parent, edge});
        }
      }
    }
  }

  std::vector<Node>& nodes_;
  std::vector<TaskPlan>& plans_;
  Links children_;    // Within a task.
  Links readers_;     // Of a node's stores.
  Links influences_;  // Both, and through topics.
  std::vector<Input> inputs_;
};

}  // namespace

std::set<Detour> plan_timing(std::vector<Node>& nodes, std::vector<TaskPlan>& plans) {
  return Planner(nodes, plans).plan();
}

Graph::Parts with_detours(Graph::Parts parts, const std::set<Detour>& detours) {
  for (const auto& [parent, index] : detours) {
    const Edge edge = std::exchange(parts.nodes[parent].children[index], {parts.nodes.size()});
    const Origin at = parts.nodes[edge.child].at;
    std::string name = name_for(at, parts.nodes[edge.child].time_name) + "-in-order";
    const auto topic = [&] { return repartition_topic(parts.options.application_id, name); };
    while (std::ranges::count(parts.repartition_topics, topic(), &RepartitionTopic::topic) > 0) name += "-too";
    check_name(at, "topic", topic());
    parts.repartition_topics.push_back({topic()});
    parts.nodes.push_back(
        {.at = at, .role = Role::kRepartitionSink, .sink = {topic(), serde::exact_format()}, .is_detour = true});
    parts.nodes.push_back({.at = at,
                           .role = Role::kRepartitionSource,
                           .children = {edge},
                           .source = {{topic()}, serde::exact_format()},
                           .is_detour = true});
  }
  return parts;
}

}  // namespace millrace::topology
