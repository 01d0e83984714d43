#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "common/base/units.h"
#include "worker/plan/graph.h"
#include "worker/plan/names.h"

namespace millrace::topology {
namespace {

std::string label_of(const Node& node) {
  const Origin& at = node.at;
  switch (node.role) {
    case Role::kSource:
    case Role::kRepartitionSource:
      return fmt::format("{}: read {}", at.flow, fmt::join(node.source.topics, ", "));
    case Role::kSink:
    case Role::kRepartitionSink:
      return fmt::format("{}: write {}", at.flow, node.sink.topic);
    default:
      return fmt::format("{}: {}{}{}", at.flow, at.kind, at.name.empty() ? "" : " ", at.name);
  }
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
  if (store.open_engine) {
    line += ", own engine";
  } else if (store.engine == state::StoreEngine::kMemory) {
    line += ", in memory";
  }
  return line + ")";
}

std::string describe_plan(const Graph& graph, const TaskPlan& plan) {
  std::map<std::size_t, std::size_t> numbers;
  for (const std::size_t node : plan.nodes) numbers.emplace(node, numbers.size() + 1);
  std::string text = fmt::format("Sub-topology {}\n", plan.shape.name);
  for (const std::size_t index : plan.nodes) {
    const Node& node = graph.nodes()[index];
    text += fmt::format("  {:>2}. {}", numbers[index], label_of(node));
    if (!node.stores.empty()) text += fmt::format(" [{}]", fmt::join(node.stores, ", "));
    std::vector<std::size_t> next = successors(node);
    for (std::size_t& child : next) child = numbers[child];
    if (!next.empty()) text += fmt::format(" -> {}", fmt::join(next, ", "));
    text += '\n';
  }
  return text + '\n';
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

// Topics and stores are drawn once each, outside the sub-topologies.
class Diagram {
 public:
  std::string topic(const std::string& name) { return shape("topic", name, "[/", "/]"); }
  std::string store(const std::string& name) { return shape("store", name, "[(", ")]"); }
  void link(std::string_view from, std::string_view arrow, std::string_view to) {
    links_ += fmt::format("  {} {} {}\n", from, arrow, to);
  }
  [[nodiscard]] std::string text() const { return shapes_ + links_; }

 private:
  std::string shape(const std::string& kind, const std::string& name, std::string_view open, std::string_view close) {
    const auto [found, is_new] = ids_.try_emplace({kind, name}, kind + std::to_string(ids_.size()));
    if (is_new) shapes_ += fmt::format("  {}{}{}{}\n", found->second, open, mermaid_text(name), close);
    return found->second;
  }

  std::map<std::pair<std::string, std::string>, std::string> ids_;
  std::string shapes_;
  std::string links_;
};

}  // namespace

std::string describe_text(const Graph& app) {
  const Graph& graph = app.for_workers();
  const Layout& layout = graph.layout();
  std::string text;
  std::vector<std::string> stores;
  std::vector<std::string> topics;
  for (const RepartitionTopic& topic : layout.repartition_topics) {
    topics.push_back(topic.partitions ? fmt::format("{} ({} partitions)", topic.topic, *topic.partitions)
                                      : topic.topic);
  }
  for (const TaskPlan& plan : graph.plans()) {
    text += describe_plan(graph, plan);
    for (const state::StoreDefinition& store : plan.shape.stores) {
      stores.push_back(store_line(store));
      if (store.logged) topics.push_back(changelog_topic(graph.options().application_id, store.name));
    }
  }
  std::vector<std::string> globals;
  for (const GlobalTable& table : layout.global_tables)
    globals.push_back(store_line(table.store) + " from " + table.topic);
  std::vector<std::string> groups;
  for (const std::vector<std::string>& group : layout.copartitioned)
    groups.push_back(fmt::to_string(fmt::join(group, ", ")));
  text += section("Global tables", globals) + section("Stores", stores) + section("Internal topics", topics) +
          section("Topics that need equal partition counts", groups);
  if (!text.empty()) text.pop_back();
  return text;
}

std::string describe_mermaid(const Graph& app) {
  const Graph& graph = app.for_workers();
  const auto id = [](std::size_t node) { return "step" + std::to_string(node); };
  std::string text = "flowchart TD\n";
  Diagram diagram;
  for (const TaskPlan& plan : graph.plans()) {
    text += fmt::format("  subgraph part{}[{}]\n", plan.nodes.front(), mermaid_text(plan.shape.name));
    for (const std::size_t index : plan.nodes) {
      const Node& node = graph.nodes()[index];
      text += fmt::format("    {}[{}]\n", id(index), mermaid_text(label_of(node)));
      for (const std::string& topic : node.source.topics) diagram.link(diagram.topic(topic), "-->", id(index));
      for (const std::size_t child : successors(node)) diagram.link(id(index), "-->", id(child));
      for (const std::string& store : node.stores) diagram.link(id(index), "-.-", diagram.store(store));
      if (!node.sink.topic.empty()) diagram.link(id(index), "-->", diagram.topic(node.sink.topic));
    }
    text += "  end\n";
  }
  for (const GlobalTable& table : graph.layout().global_tables) {
    const std::string topic = diagram.topic(table.topic);
    diagram.link(topic, "-->", diagram.store(table.store.name));
  }
  return text + diagram.text();
}

}  // namespace millrace::topology
