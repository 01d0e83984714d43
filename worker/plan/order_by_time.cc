#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/plan/passes.h"
#include "worker/plan/progress_limits.h"
#include "worker/plan/traits.h"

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

class TimePlanner {
 public:
  TimePlanner(std::vector<Node>& nodes, std::vector<TaskWiring>& tasks) : nodes_(nodes), tasks_(tasks) {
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
    share_timeouts();
    note_delays();
    for (const Input& input : inputs_) allow_early_records(input);
    std::set<Detour> detours;
    for (const Input& input : inputs_) {
      if (input.topic().sorted) find_detours(input, detours);
    }
    return detours;
  }

 private:
  struct Input {
    TaskWiring* task = nullptr;
    std::size_t index = 0;
    Indexes reach;         // The nodes that its records pass, within the task.
    Indexes touches;       // Those, and the nodes that look into their stores.
    Indexes feeds;         // The inputs whose topics they write.
    std::size_t lane = 0;  // The first input of its lane.

    [[nodiscard]] InputTopic& topic() const { return task->subtopology.inputs[index]; }
    [[nodiscard]] const Indexes& sources() const { return task->sources[index]; }
    [[nodiscard]] bool needs_order() const { return topic().sorted || !topic().repartition; }
  };

  void link_nodes() {
    children_.resize(nodes_.size());
    readers_.resize(nodes_.size());
    std::multimap<std::string_view, std::size_t> sources;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      for (const Edge& edge : nodes_[index].children) {
        // The results of a foreign-key join take their places in time from its responses alone.
        const bool only_noted = edge.port != 0 && nodes_[edge.child].is<steps::ForeignKeyResolve>();
        if (!only_noted) children_[index].push_back(edge.child);
      }
      if (nodes_[index].late) children_[index].push_back(*nodes_[index].late);
      for (const std::string& topic : nodes_[index].topics_read()) sources.emplace(topic, index);
    }
    for (const TaskWiring& task : tasks_) {
      std::map<std::string_view, std::size_t> writers;  // A store's first user. Global tables have none.
      for (const std::size_t index : task.nodes) {
        for (const std::string& store : nodes_[index].stores) {
          if (std::ranges::count(task.subtopology.stores, store, &state::StoreDefinition::name) == 0) continue;
          const auto [writer, is_new] = writers.try_emplace(store, index);
          if (!is_new) readers_[writer->second].push_back(index);
        }
      }
    }
    passes_to_ = children_;
    influences_ = readers_;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      for (auto [source, end] = sources.equal_range(nodes_[index].topic_written()); source != end; ++source)
        passes_to_[index].push_back(source->second);
      influences_[index].insert(influences_[index].end(), passes_to_[index].begin(), passes_to_[index].end());
    }
  }

  void list_inputs() {
    std::map<std::string_view, std::size_t> by_topic;
    for (TaskWiring& task : tasks_) {
      for (std::size_t index = 0; index < task.sources.size(); ++index) {
        by_topic[task.subtopology.inputs[index].topic] = inputs_.size();
        inputs_.push_back({&task, index, closure(children_, task.sources[index]), {}, {}, inputs_.size()});
      }
    }
    for (Input& input : inputs_) {
      std::set<std::size_t> touches(input.reach.begin(), input.reach.end());
      for (const std::size_t node : input.reach) {
        touches.insert(readers_[node].begin(), readers_[node].end());
        if (any_node(readers_[node], [](const Node& reader) { return traits_of(reader.step).on_stream; }))
          input.topic().precedence = std::min(input.topic().precedence, Precedence::kRows);
        const auto* read = nodes_[node].as<steps::ReadRepartition>();
        if (read != nullptr && read->is_detour) input.topic().precedence = Precedence::kDetour;
        if (const auto fed = by_topic.find(nodes_[node].topic_written()); fed != by_topic.end())
          input.feeds.push_back(fed->second);
      }
      input.touches.assign(touches.begin(), touches.end());
    }
  }

  template <typename Holds>
  [[nodiscard]] bool any_node(const Indexes& indexes, Holds holds) const {
    return std::ranges::any_of(indexes, [&](std::size_t index) { return holds(nodes_[index]); });
  }

  template <typename Holds>
  [[nodiscard]] Indexes nodes_that(Holds holds) const {
    Indexes found;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (std::invoke(holds, traits_of(nodes_[index].step))) found.push_back(index);
    }
    return found;
  }

  // A topic of the user's that the app writes is sorted too, unless that would reorder a table's rows, which carry no
  // order times there, or its records come round to it again.
  void choose_sorted() {
    Indexes timed = closure(passes_to_, nodes_that(&Traits::sorts));
    for (const std::size_t index : nodes_that([](const Traits& traits) { return traits.time_use != TimeUse::kNone; }))
      timed.push_back(index);
    timed = closure(reversed(influences_), timed);
    Links feeds;
    for (const Input& input : inputs_) feeds.push_back(input.feeds);
    const Links writers = reversed(feeds);
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      const Input& input = inputs_[index];
      if (writers[index].empty()) continue;
      const auto makes_table = [](const Node& node) { return node.is<steps::TableSource>(); };
      const bool may_sort = input.topic().repartition ||
                            (!any_node(input.reach, makes_table) && !has(closure(feeds, input.feeds), index));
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
      const bool all_direct = std::ranges::none_of(one.task->subtopology.inputs, &InputTopic::sorted);
      return all_direct || (!one.topic().sorted && !other.topic().sorted && meet(one, other));
    });
    merge_lanes(meet);
    merge_lanes([](const Input& /*one*/, const Input& /*other*/) { return true; });
  }

  template <typename Wanted>
  void merge_lanes(Wanted wanted) {
    for (auto one = inputs_.begin(); one != inputs_.end(); ++one) {
      for (auto other = one + 1; other != inputs_.end() && other->task == one->task; ++other) {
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
      topics.insert(input.topic().declared_name());
      for (const std::size_t fed : input.feeds) feeds.insert(inputs_[fed].topic().topic);
    }
    lane.id = progress_id(*topics.begin());
    lane.feeds.assign(feeds.begin(), feeds.end());
    inputs_[first].task->subtopology.lanes.push_back(std::move(lane));
  }

  void settle_sinks() {
    const Links parents = reversed(children_);
    Links unheld_parents = parents;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (traits_of(nodes_[index].step).holds_results) unheld_parents[index].clear();
    }
    for (const Input& input : inputs_) {
      if (!input.topic().sorted) continue;
      for (const std::size_t node : closure(children_, input.touches)) nodes_[node].ordering.shares_clock = true;
      for (std::size_t sink = 0; sink < nodes_.size(); ++sink) {
        Node& node = nodes_[sink];
        if (node.topic_written() != input.topic().topic) continue;
        settle_clocks(sink, unheld_parents);
        for (const std::size_t above : closure(parents, {sink})) {
          if (nodes_[above].is<steps::Call>()) settle_clocks(above, unheld_parents);
          if (traits_of(nodes_[above].step).holds_results) add_holder(above, parents);
        }
      }
    }
  }

  void settle_clocks(std::size_t id, const Links& unheld_parents) {
    Node::Ordering& ordering = nodes_[id].ordering;
    ordering.clocks = closure(unheld_parents, {id});
    ordering.after_table_join =
        any_node(ordering.clocks, [](const Node& at) { return traits_of(at.step).joins_tables; });
    std::erase_if(ordering.clocks, [&](std::size_t at) { return !unheld_parents[at].empty(); });
  }

  // A later task waits for its results, so a quiet partition must not keep them, nor open their windows again.
  void add_holder(std::size_t holder, const Links& parents) {
    for (const std::size_t node : closure(parents, {holder})) nodes_[node].ordering.shares_clock = true;
    const std::uint32_t id = progress_id(nodes_[holder].time_name);
    for (const Input& input : inputs_) {
      if (!has(input.reach, holder)) continue;
      for (Lane& lane : input.task->subtopology.lanes) {
        if (has(lane.inputs, input.index) && std::ranges::count(lane.holders, id) == 0) lane.holders.push_back(id);
      }
    }
  }

  // A key that goes silent may be the only one in its partition.
  void share_timeouts() {
    const Indexes timed = nodes_that(&Traits::has_timeouts);
    for (const std::size_t node : closure(reversed(children_), timed)) nodes_[node].ordering.shares_clock = true;
    for (TaskWiring& task : tasks_) {
      task.subtopology.has_timeouts =
          std::ranges::any_of(timed, [&](std::size_t node) { return has(task.nodes, node); });
    }
  }

  void note_delays() {
    for (Node& node : nodes_) node.ordering.delayed_by.clear();
    for (const std::size_t delayer : nodes_that([](const Traits& traits) { return traits.delay.has_value(); })) {
      const Indexes later = closure(passes_to_, passes_to_[delayer]);
      if (has(later, delayer)) continue;  // In a loop it would hold itself back.
      for (const std::size_t node : later) nodes_[node].ordering.delayed_by.push_back(delayer);
    }
  }

  // Only where nothing can tell the order of the records, and their timestamps keep step with the watermark.
  void allow_early_records(const Input& input) {
    if (!input.topic().sorted || !input.topic().repartition || input.task->sources.size() > 1 || !input.feeds.empty())
      return;
    const auto needs_order = [](const Node& node) {
      const Traits traits = traits_of(node.step);
      return traits.time_use == TimeUse::kOrder || traits.sets_timestamps ||
             (!node.time_name.empty() && !node.merging.allowed);
    };
    const auto shifts_time = [this](const Node& node) {
      const auto written = [&](const Input& other) {
        return other.topic().sorted && !other.topic().repartition &&
               std::ranges::count(node.topics_read(), other.topic().topic) > 0;
      };
      const Traits traits = traits_of(node.step);
      return traits.sets_timestamps || traits.holds_results || std::ranges::any_of(inputs_, written);
    };
    if (any_node(input.reach, needs_order) || any_node(closure(reversed(influences_), input.sources()), shifts_time))
      return;
    input.task->subtopology.lanes.front().lead_ms = kLeadMs;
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
    if (std::ranges::any_of(later, [&](std::size_t node) { return nodes_[node].is_sink() && has(feeding, node); }))
      return;
    for (const Input& early : inputs_) {
      if (early.task != late.task || early.lane == late.lane || !leads_to(early.lane, late.lane)) continue;
      for (const std::size_t parent : early.reach) {
        for (std::size_t edge = 0; edge < nodes_[parent].children.size() && !has(later, parent); ++edge) {
          if (has(later, nodes_[parent].children[edge].child)) detours.insert({parent, edge});
        }
      }
    }
  }

  std::vector<Node>& nodes_;
  std::vector<TaskWiring>& tasks_;
  Links children_;    // Within a task.
  Links readers_;     // Of a node's stores.
  Links passes_to_;   // The children, and through topics.
  Links influences_;  // All of those.
  std::vector<Input> inputs_;
};

}  // namespace

LogicalPlan order_by_time(LogicalPlan plan) {
  plan.wanted_detours = TimePlanner(plan.nodes, plan.tasks).plan();
  return plan;
}

}  // namespace millrace::topology
