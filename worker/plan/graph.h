#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/engine/task_engine.h"
#include "worker/plan/definitions.h"

namespace millrace::topology {

enum class Role : std::uint8_t { kSource, kRepartitionSource, kStep, kUserStep, kSink, kRepartitionSink };

struct Edge {
  std::size_t child = 0;
  bool right = false;  // The second input of a join.
};

enum class TimeUse : std::uint8_t {
  kNone,
  kClosing,  // Its final results depend only on when its windows close.
  kOrder,    // They depend on the order of its records.
};

// What time means to a node.
struct Timing {
  TimeUse use = TimeUse::kNone;
  bool holds_results = false;  // Until its own stream time has moved on.
  bool sets_timestamps = false;
  bool makes_table = false;  // A key's last record is its row.
  bool joins_tables = false;
  bool only_notes_right = false;  // What it sends takes its place in time from its first input alone.

  // The rest is settled by `plan_timing`.
  bool shares_clock = false;  // It closes windows by the latest timestamp that has reached it in any partition.
  // At the sink of a sorted topic: the sources and holding steps that give its records their order times.
  std::vector<std::size_t> clocks;
  bool after_table_join = false;  // So one row's changes may come from several of those.
};

// Nodes are numbered parents first, also across repartition topics, but for detours.
struct Node {
  Origin at;
  Role role = Role::kStep;
  std::vector<Edge> children;       // In the order they run.
  std::optional<std::size_t> late;  // The sink for late records.
  std::vector<std::string> stores;  // Those it writes or reads, global tables' too.
  std::string time_name;            // What its times are saved under; empty if it keeps none.
  bool may_merge_updates = false;   // Nothing downstream needs every update.
  bool is_looked_up = false;        // A suppression, whose held rows another step must find as soon as they change.
  bool feeds_subtraction = false;   // Its changes reach a grouping of a table, through tables alone.

  Timing timing;

  processors::Step step;
  decltype(UserStep::make) make_user_processor;
  bool on_stream = false;  // A tombstone that its functions fail on is dropped, and no error.

  Source source;                 // Of both kinds of source.
  bool is_table_source = false;  // Its tombstones must pass even if they give no event time.
  bool validates = false;        // Its values are kept somewhere, so damage must show at once.

  Sink sink;                  // Of both kinds of sink.
  bool session_keys = false;  // The layout of a windowed key.
  bool drops_null_keys = false;

  bool only_counted = false;  // At both ends of a repartition topic whose records are only counted by key.
  bool may_combine = false;   // At its sink, if nothing after the count needs every update.
  bool is_detour = false;     // At both ends of a repartition topic that only delays its records. See Detour.
};

inline bool is_source(const Node& node) { return node.role == Role::kSource || node.role == Role::kRepartitionSource; }
inline bool is_sink(const Node& node) { return node.role == Role::kSink || node.role == Role::kRepartitionSink; }

struct GlobalSource {
  Origin at;
  Source source;
  std::string store;
};

// Which nodes one task runs, and how they meet its inputs and outputs.
struct TaskPlan {
  Subtopology shape;
  std::vector<std::size_t> nodes;                 // Ascending.
  std::vector<std::vector<std::size_t>> sources;  // For each input, the nodes that read it.
  std::map<std::size_t, std::size_t> outputs;     // For each sink node.
  std::optional<std::size_t> dead_letter_output;
};

struct TopicFormats {
  serde::FormatPtr key;
  serde::FormatPtr value;
};

class Graph final : public Topology {
 public:
  struct Parts {
    AppOptions options;
    std::vector<Node> nodes;
    std::map<std::string, processors::StoreSpec, std::less<>> stores;
    std::vector<GlobalSource> globals;
    std::vector<RepartitionTopic> repartition_topics;
    std::vector<std::vector<std::string>> copartitioned;
  };
  // Cuts the nodes into sub-topologies. Throws BuildError.
  explicit Graph(Parts parts);

  [[nodiscard]] const Layout& layout() const override { return for_workers().layout_; }
  [[nodiscard]] std::unique_ptr<TaskEngine> make_engine(const TaskSetup& setup) const override;
  [[nodiscard]] std::unique_ptr<GlobalTableLoader> make_loader(std::size_t global_table) const override;

  // This graph, or one with the detours that tasks on several partitions need. The three calls above are about that
  // one.
  [[nodiscard]] const Graph& for_workers() const { return with_detours_ ? *with_detours_ : *this; }

  [[nodiscard]] const AppOptions& options() const { return parts_.options; }
  [[nodiscard]] const std::vector<Node>& nodes() const { return parts_.nodes; }
  [[nodiscard]] const std::vector<GlobalSource>& globals() const { return parts_.globals; }
  [[nodiscard]] const std::vector<TaskPlan>& plans() const { return plans_; }  // One per sub-topology.
  // All sub-topologies as one task.
  [[nodiscard]] TaskPlan whole_plan() const;

  // Null if there is no such store. Global tables' are among them.
  [[nodiscard]] const processors::StoreSpec* store(std::string_view name) const;
  // The topics that users write to, global tables' too, with the formats of the first flow that reads each.
  [[nodiscard]] std::map<std::string, TopicFormats> source_topics() const;

 private:
  Parts parts_;
  std::vector<TaskPlan> plans_;
  Layout layout_;
  std::unique_ptr<const Graph> with_detours_;
};

// Sub-topologies, their steps, stores and internal topics.
std::string describe_text(const Graph& app);
std::string describe_mermaid(const Graph& app);

}  // namespace millrace::topology
