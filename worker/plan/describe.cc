#include "worker/plan/describe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <map>
#include <span>
#include <utility>

#include "common/api/topic_pattern.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "worker/plan/call.h"
#include "worker/plan/graph.h"
#include "worker/plan/names.h"
#include "worker/plan/traits.h"

namespace millrace::topology {
namespace {

std::string destination_of(const Node& sink) {
  const auto* write = sink.as<steps::WriteTopic>();
  if (write != nullptr && write->sink.route) return api::any_topic_with(write->sink.route->prefix);
  return std::string(sink.topic_written());
}

std::string label_of(const Node& node) {
  const Origin& at = node.at;
  if (node.is_source()) return fmt::format("{}: read {}", at.flow, fmt::join(node.topics_read(), ", "));
  if (node.is_sink()) return fmt::format("{}: write {}", at.flow, destination_of(node));
  return fmt::format("{}: {}{}{}", at.flow, at.kind, at.name.empty() ? "" : " ", at.name);
}

// A line break and the indentation after it become one space.
std::string on_one_line(std::string_view text) {
  std::string line;
  bool after_break = false;
  for (const char letter : text) {
    if (letter == '\n' || (after_break && letter == ' ')) {
      after_break = true;
      continue;
    }
    if (std::exchange(after_break, false)) line += ' ';
    line += letter;
  }
  return spec::printable(line);
}

std::vector<std::size_t> successors(const Node& node) {
  std::vector<std::size_t> next;
  for (const Edge& edge : node.children) next.push_back(edge.child);
  if (node.late) next.push_back(*node.late);
  return next;
}

std::string store_line(const state::StoreDefinition& store) {
  std::string line =
      fmt::format("{} ({}, {} -> {}", store.name, store.schema().name, store.key_format, store.value_format);
  if (store.schema().timed()) line += ", kept for " + spec::format_duration(store.retention_ms);
  if (store.ttl_ms) line += ", ttl " + spec::format_duration(*store.ttl_ms);
  if (store.history_ms) line += ", history " + spec::format_duration(*store.history_ms);
  if (store.open_engine) {
    line += ", own engine";
  } else if (store.engine == state::StoreEngine::kMemory) {
    line += ", in memory";
  }
  return line + ")";
}

std::span<const std::string> notes_at(const StepNotes& notes, std::size_t step) {
  return notes.empty() ? std::span<const std::string>() : notes.at(step);
}

std::string describe_task(const LogicalPlan& plan, const TaskWiring& task, const StepNotes& notes) {
  std::map<NodeId, std::size_t> numbers;
  for (const NodeId id : task.nodes) numbers.emplace(id, numbers.size() + 1);
  std::string text = fmt::format("Sub-topology {}\n", task.subtopology.name);
  for (const NodeId id : task.nodes) {
    const Node& node = plan.nodes[id];
    text += fmt::format("  {:>2}. {}", numbers[id], label_of(node));
    if (!node.stores.empty()) text += fmt::format(" [{}]", fmt::join(node.stores, ", "));
    std::vector<std::size_t> next = successors(node);
    for (std::size_t& child : next) child = numbers[child];
    if (!next.empty()) text += fmt::format(" -> {}", fmt::join(next, ", "));
    text += '\n';
    if (const auto* call = node.as<steps::Call>()) {
      text += fmt::format("        {} {}\n", call->definition->method, call->definition->url);
    }
    for (const Cel& cel : expressions_of(node.step)) {
      text += fmt::format("        {}: {}\n", on_one_line(cel.name), on_one_line(cel.expression.source()));
    }
    for (const std::string& note : notes_at(notes, id)) text += fmt::format("        = {}\n", on_one_line(note));
  }
  return text + '\n';
}

std::string_view how_it_changes_the_key(const Node& node) {
  if (node.is<steps::Merge>()) return "mixes keys of different formats";
  if (node.is<steps::Process>()) return "may change the key";
  if (node.is<steps::ForeignKeySubscribe>()) return "keys each row by its foreign key";
  if (node.is<steps::ForeignKeyRespond>()) return "keys each response by its row";
  return "changes the key";
}

std::string explain(const LogicalPlan& plan, const PlacedRepartition& repartition) {
  using Reason = PlacedRepartition::Reason;
  std::string text = repartition.topic.topic + ", because";
  const auto add = [&](NodeId id, std::string_view what) {
    text += fmt::format("\n    {} {}", place_of(plan.nodes[id].at), what);
  };
  if (repartition.reason == Reason::kRequested) {
    add(repartition.sink, "asks for it");
    return text;
  }
  if (repartition.reason == Reason::kAfterCall) {
    add(repartition.sink, "holds records back, and a later step needs them in time order");
    return text;
  }
  if (repartition.reason == Reason::kSource) {
    const std::vector<std::string>& topics = repartition.topic.by_default_for;
    add(repartition.sink, topics.empty() ? "asks for it"
                          : api::TopicPattern::is_name(topics.front())
                              ? "may come to read topics with any number of partitions"
                              : "has keys that a producer may spell or place differently from the app");
  }
  for (const NodeId id : repartition.changed_by) add(id, how_it_changes_the_key(plan.nodes[id]));
  for (const NodeId id : repartition.needed_by) {
    add(id, repartition.reason == Reason::kDetour ? "needs these records in time order with their re-keyed copies"
                                                  : "needs all records of a key in one task");
  }
  return text;
}

std::string section(std::string_view title, const std::vector<std::string>& lines) {
  return lines.empty() ? "" : fmt::format("{}\n  {}\n\n", title, fmt::join(lines, "\n  "));
}

// Users' names stay text in a diagram.
std::string mermaid_text(std::string_view text) {
  constexpr std::string_view kSyntax = "\"#&<>`\\|;%";
  std::string quoted = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    const bool special = code < ' ' || kSyntax.find(letter) != std::string_view::npos;
    quoted += special ? fmt::format("#{};", code) : std::string(1, letter);
  }
  return quoted + '"';
}

// A box's lines.
std::string mermaid_text(std::string_view first, std::span<const std::string> notes) {
  std::string quoted = mermaid_text(first);
  for (const std::string& note : notes) {
    quoted.pop_back();
    quoted += "<br>" + mermaid_text(note).substr(1);
  }
  return quoted;
}

// Topics and stores are drawn once each, outside the sub-topologies.
class Diagram {
 public:
  std::string topic(const std::string& name) { return box("topic", name, "[/", "/]"); }
  std::string store(const std::string& name) { return box("store", name, "[(", ")]"); }
  void link(std::string_view from, std::string_view arrow, std::string_view to) {
    links_ += fmt::format("  {} {} {}\n", from, arrow, to);
  }
  [[nodiscard]] std::string text() const { return boxes_ + links_; }

 private:
  std::string box(const std::string& kind, const std::string& name, std::string_view open, std::string_view close) {
    const auto [found, is_new] = ids_.try_emplace({kind, name}, kind + std::to_string(ids_.size()));
    if (is_new) boxes_ += fmt::format("  {}{}{}{}\n", found->second, open, mermaid_text(name), close);
    return found->second;
  }

  std::map<std::pair<std::string, std::string>, std::string> ids_;
  std::string boxes_;
  std::string links_;
};

}  // namespace

std::string describe_text(const Graph& graph) { return describe_text(graph, {}); }
std::string describe_mermaid(const Graph& graph) { return describe_mermaid(graph, {}); }

std::string describe_text(const Graph& graph, const StepNotes& notes) {
  const LogicalPlan& plan = graph.for_workers();
  const Layout& layout = graph.layout();
  std::string text;
  std::vector<std::string> stores;
  std::vector<std::string> topics;
  for (const RepartitionTopic& topic : layout.repartition_topics) {
    topics.push_back(topic.partitions ? fmt::format("{} ({} partitions)", topic.topic, *topic.partitions)
                                      : topic.topic);
  }
  for (const TaskWiring& task : plan.tasks) {
    text += describe_task(plan, task, notes);
    for (const state::StoreDefinition& store : task.subtopology.stores) {
      stores.push_back(store_line(store));
      if (store.logged) topics.push_back(changelog_topic(graph.options().application_id, store.storage_name()));
    }
  }
  std::vector<std::string> reasons;
  for (const PlacedRepartition& repartition : plan.repartitions) reasons.push_back(explain(plan, repartition));
  std::vector<std::string> globals;
  for (const GlobalTable& table : layout.global_tables) {
    std::string line = store_line(table.store) + " from " + table.topic;
    for (const std::string& note : notes_at(notes, plan.nodes.size() + globals.size()))
      line += "\n    = " + on_one_line(note);
    globals.push_back(std::move(line));
  }
  std::vector<std::string> groups;
  for (const std::vector<std::string>& group : layout.copartitioned)
    groups.push_back(fmt::to_string(fmt::join(group, ", ")));
  text += section("Repartitions", reasons) + section("Global tables", globals) + section("Stores", stores) +
          section("Internal topics", topics) + section("Topics that need equal partition counts", groups);
  if (!text.empty()) text.pop_back();
  return text;
}

std::string describe_mermaid(const Graph& graph, const StepNotes& notes) {
  const LogicalPlan& plan = graph.for_workers();
  const auto id = [](std::size_t node) { return "step" + std::to_string(node); };
  std::string text = "flowchart TD\n";
  Diagram diagram;
  for (const TaskWiring& task : plan.tasks) {
    text += fmt::format("  subgraph part{}[{}]\n", task.nodes.front(), mermaid_text(task.subtopology.name));
    for (const std::size_t index : task.nodes) {
      const Node& node = plan.nodes[index];
      text += fmt::format("    {}[{}]\n", id(index), mermaid_text(label_of(node), notes_at(notes, index)));
      for (const std::string& topic : node.topics_read()) diagram.link(diagram.topic(topic), "-->", id(index));
      for (const std::size_t child : successors(node)) diagram.link(id(index), "-->", id(child));
      for (const std::string& store : node.stores) diagram.link(id(index), "-.-", diagram.store(store));
      if (node.is_sink()) diagram.link(id(index), "-->", diagram.topic(destination_of(node)));
    }
    text += "  end\n";
  }
  std::size_t step = plan.nodes.size();
  for (const GlobalTable& table : graph.layout().global_tables) {
    const std::string topic = diagram.topic(table.topic);
    const auto lines = notes_at(notes, step++);
    const std::string arrow = lines.empty() ? "-->" : "-->|" + mermaid_text(lines.front(), lines.subspan(1)) + "|";
    diagram.link(topic, arrow, diagram.store(table.store.name));
  }
  return text + diagram.text();
}

}  // namespace millrace::topology
