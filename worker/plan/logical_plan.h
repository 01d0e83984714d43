#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "worker/plan/layout.h"
#include "worker/plan/steps.h"

namespace millrace::topology {

using NodeId = std::size_t;  // Indexes LogicalPlan::nodes.

struct Edge {
  NodeId child = 0;
  Port port = 0;
};

// An input on which all the records of a key must reach one task.
struct KeyedInput {
  Port port = 0;
  Origin at;         // Whom a repartition for it is put down to.
  std::string name;  // That repartition's.
  serde::FormatPtr key_format;
  std::optional<std::size_t> grouping;  // The aggregations of one named grouping have the same number.
  Partitioner partitioner;              // For that repartition.
};

struct Node {
  // Set by `merge_updates`.
  struct Merging {
    bool allowed = false;            // Nothing downstream needs every update.
    bool feeds_subtraction = false;  // Its changes reach a step that subtracts, through tables alone.
  };
  // Set by `order_by_time`.
  struct Ordering {
    bool shares_clock = false;  // It closes windows by the latest timestamp that has reached it in any partition.
    // At the sink of a sorted topic, or a call: the sources and holding steps that give its records their order times.
    std::vector<NodeId> clocks;
    bool after_table_join = false;   // So one row's changes may come from several of those.
    std::vector<NodeId> delayed_by;  // The steps before it that have a `Traits::delay`, also in other sub-topologies.
  };

  Origin at;
  steps::Any step;
  std::vector<Edge> children;            // In the order they run.
  std::optional<NodeId> late;            // The sink for late records.
  std::vector<KeyedInput> keyed_inputs;  // By port.
  std::vector<std::string> stores;       // Those it writes or reads, global tables' too.
  std::string time_name;                 // Its first own store, under which its times are saved; or empty.
  Merging merging;
  Ordering ordering;
  // Set by `follow_sources`: those whose records first have it do the work that is due by their time.
  std::vector<NodeId> followed_sources;

  template <typename... Steps>
  [[nodiscard]] bool is() const {
    return (std::holds_alternative<Steps>(step) || ...);
  }
  // Null for a step of another type.
  template <typename Step>
  [[nodiscard]] const Step* as() const {
    return std::get_if<Step>(&step);
  }

  [[nodiscard]] bool is_source() const { return is<steps::ReadTopics, steps::ReadRepartition>(); }
  [[nodiscard]] bool is_sink() const { return is<steps::WriteTopic, steps::WriteRepartition>(); }
  // Both are empty for other nodes, and the second for a sink that has a route.
  [[nodiscard]] std::span<const std::string> topics_read() const;
  [[nodiscard]] std::string_view topic_written() const;
};

// The result of a step that yields a table.
struct LogicalTable {
  NodeId node = 0;
  std::vector<TableId> parents;  // Those that a lookup reads if it has no store.
  std::string store;             // Empty unless it is materialised.
  bool sends_old_values = false;
  std::optional<Windows> windows;
  serde::FormatPtr key_format;
  bool has_made_keys = false;  // Otherwise they have the type that `key_format` reads.
  Lifetime lifetime;
  std::optional<TableId> versions_from;  // The table with history whose versions it has: itself, or one before it.
};

struct GlobalSource {
  Origin at;
  Source source;
  std::string store;
};

// A repartition topic, and why it is there.
struct PlacedRepartition {
  enum class Reason : std::uint8_t { kKeyChanged, kRequested, kSource, kDetour, kAfterCall };
  RepartitionTopic topic;
  NodeId sink = 0;
  NodeId source = 0;
  Reason reason = Reason::kKeyChanged;
  std::vector<NodeId> changed_by;  // The last steps before it to change the key.
  std::vector<NodeId> needed_by;   // Empty if it was requested, or is a source's.
};

// An edge that must go through a repartition topic. Otherwise its records would meet, in one task, those that follow
// from them through another such topic, and could not wait for them.
struct Detour {
  NodeId parent = 0;
  std::size_t edge = 0;  // Indexes the parent's children.
  auto operator<=>(const Detour&) const = default;
};

// What must hold of the keys of some sources, for the steps in which they meet to be right.
struct KeyCheck {
  enum class Rule : std::uint8_t {
    kAsApp,  // They meet keys that the app places, so each must be where the app would put it.
    kAlike,  // Several topics meet, so one partitioner must explain them all.
    kAlone,  // One topic. Any partitioner will do, but not two.
    kOwn,    // A C++ program's partitioner places some. Only a source that names one is checked.
  };
  Rule rule = Rule::kAsApp;
  std::string name;                 // Under which a task saves what it has learnt.
  std::vector<NodeId> sources;      // Of users' topics and of repartition topics.
  std::vector<std::string> stores;  // Whose keys are these.
  bool keeps_spelling = false;
};

// Which nodes one task runs, and how they meet its inputs and outputs.
struct TaskWiring {
  Subtopology subtopology;
  std::vector<NodeId> nodes;                 // Ascending.
  std::vector<std::vector<NodeId>> sources;  // For each input, the nodes that read it.
  std::map<NodeId, std::size_t> outputs;     // For each sink.
  std::optional<std::size_t> dead_letter_output;
};

// An app as plain data. The Builder makes the first part, and each pass in passes.h adds to the rest.
struct LogicalPlan {
  AppOptions options;
  std::vector<Node> nodes;  // Parents first, also across repartition topics. Detours come last.
  std::vector<LogicalTable> tables;
  std::map<std::string, StoreSpec, std::less<>> stores;  // Global tables' too.
  std::vector<GlobalSource> globals;
  KeyHistory history;

  bool reads_origins = false;  // Whether an expression reads `topic`, `partition` or `offset`.
  std::vector<KeyCheck> key_checks;
  std::vector<PlacedRepartition> repartitions;          // By name, then the detours.
  std::vector<std::vector<std::string>> copartitioned;  // Topics that must have equal partition counts.
  std::vector<TaskWiring> tasks;                        // One for each sub-topology.
  std::set<Detour> wanted_detours;

  [[nodiscard]] bool is_global(std::string_view store) const;
  // Whether a table's changes, and records on a detour, take their origins through a repartition topic as others do.
  [[nodiscard]] bool keeps_all_origins() const { return reads_origins || !options.on_error.dead_letter_topic.empty(); }
  // The topic of a RecordOrigin. Empty if no flow reads it any more.
  [[nodiscard]] std::string_view input_topic(std::uint32_t id) const;
};

// For each node, the nodes that come straight after it, also through a repartition topic. Not the sinks for late
// records.
std::vector<std::vector<NodeId>> downstream_of(const LogicalPlan& plan);

// For each node, the sources whose partitions its records follow. The plan must have no detours.
std::vector<std::set<NodeId>> partitioning_sources(const LogicalPlan& plan);

// A task that runs `nodes`, without its lanes. Throws BuildError.
TaskWiring wire_task(const LogicalPlan& plan, std::vector<NodeId> nodes);

}  // namespace millrace::topology
