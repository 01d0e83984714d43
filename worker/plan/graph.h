#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "worker/plan/logical_plan.h"

namespace millrace::topology {

// A logical plan that has been through all the passes. It never changes, so threads may share it.
class Graph {
 public:
  // Takes what Builder::logical_plan gives. Throws BuildError.
  explicit Graph(LogicalPlan written);

  // The same flows, for an app that has run before. Throws BuildError if they cannot go on from what it has stored.
  [[nodiscard]] std::shared_ptr<const Graph> continuing(KeyHistory history) const;

  // The same flows, with each pattern's topics in place of its name. `matches` is by that name, and has a topic for
  // each. Nodes, sub-topologies, stores and internal topics stay as they are.
  [[nodiscard]] std::shared_ptr<const Graph> reading(const std::map<std::string, std::set<std::string>>& matches) const;

  // With the detours that tasks on several partitions need.
  [[nodiscard]] const LogicalPlan& for_workers() const { return with_detours_ ? *with_detours_ : plan_; }
  // Without them, as `millrace run` and the test driver take it.
  [[nodiscard]] const LogicalPlan& for_one_partition() const { return plan_; }
  // Of the plan for workers.
  [[nodiscard]] const Layout& layout() const { return layout_; }

  [[nodiscard]] const AppOptions& options() const { return plan_.options; }
  [[nodiscard]] const std::vector<Node>& nodes() const { return plan_.nodes; }
  // Null if there is no such store. Global tables' are among them.
  [[nodiscard]] const StoreSpec* store(std::string_view name) const;
  // The topics that users write to, global tables' too, with the formats of the first flow that reads each.
  [[nodiscard]] std::map<std::string, TopicFormats> source_topics() const;
  // The topics that are read as tables, apart from global ones.
  [[nodiscard]] std::set<std::string> table_topics() const;
  // Whether any task writes it.
  [[nodiscard]] bool writes(std::string_view topic) const;

 private:
  LogicalPlan written_;
  LogicalPlan plan_;
  std::optional<LogicalPlan> with_detours_;
  Layout layout_;
};

// The sub-topologies with their steps and expressions, why each repartition is there, the stores and internal topics.
std::string describe_text(const Graph& graph);
std::string describe_mermaid(const Graph& graph);

}  // namespace millrace::topology
