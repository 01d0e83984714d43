#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "worker/state/schema/store_definition.h"

namespace millrace::topology {

struct CallDefinition;

// Which input goes first among records with equal times.
enum class Precedence : std::uint8_t {
  kDetour,  // Its records come before all that follows from them through a repartition.
  kRows,    // A stream looks its rows up.
  kNone,
};

// Where a source starts in the partitions that its topics have when the app first reads them.
struct StartTime {
  Millis ms = 0;
  bool before_first_start = false;  // `ms` is then a duration.
  bool operator==(const StartTime&) const = default;
};

struct InputTopic {
  std::string topic;          // The full name; a repartition topic's includes the applicationId.
  bool repartition = false;   // Written by this app.
  bool start_latest = false;  // Where a partition with no committed offset starts.
  // The app writes it, and it leads to a step that depends on time. So its records wait for its watermark, and are
  // taken in event-time order.
  bool sorted = false;
  Precedence precedence = Precedence::kNone;
  std::optional<StartTime> start_time;
  std::string pattern;  // As Source::topic_pattern.

  // What the app calls it, whichever topics there are.
  [[nodiscard]] const std::string& declared_name() const { return pattern.empty() ? topic : pattern; }
};

// Inputs of a task that are merged by event time. A task has one lane unless an input would then wait for itself, as
// the left table of a foreign-key join would for its answers. A repartition topic that is not sorted has a lane of its
// own.
struct Lane {
  std::uint32_t id = 0;                // In a task's progress.
  std::vector<std::size_t> inputs;     // Indexes into Subtopology::inputs.
  std::vector<std::string> feeds;      // The sorted topics that its records lead to, within the task.
  std::vector<std::uint32_t> holders;  // The steps that hold results back on the way there, by progress id.
  // How far ahead of the watermark a record may be processed. Only where nothing but windows depends on time.
  Millis lead_ms = 0;
};

// A part of the graph that no repartition cuts. A task is one partition of it.
struct Subtopology {
  std::string name;  // From names in the manifest, never from a position. Legal in a topic name and a path.
  std::vector<InputTopic> inputs;
  std::vector<std::string> outputs;  // Every topic it may write: sinks, repartitions, late records, dead letters.
  std::vector<state::StoreDefinition> stores;
  std::vector<Lane> lanes;  // Each input is in one.
  std::vector<std::shared_ptr<const CallDefinition>> calls;
  bool has_timeouts = false;              // By event time. A quiet partition's fire by the time of the others.
  std::set<std::string> routed_prefixes;  // Of the sinks that choose a topic for each record.

  // Whether it reads or writes a sorted topic, or its tasks need each other's times.
  [[nodiscard]] bool has_watermarks() const {
    return has_timeouts || std::ranges::any_of(inputs, &InputTopic::sorted) ||
           std::ranges::any_of(lanes, [](const Lane& lane) { return !lane.feeds.empty(); });
  }
};

struct RepartitionTopic {
  std::string topic;
  std::optional<int> partitions;            // Unless given: as its co-partitioned topics, or else as its widest writer.
  std::vector<std::string> by_default_for;  // The source's topics, if that is repartitioned without being told to.
  // Its records have old values and origins, which takes a version that not every worker reads.
  bool has_origins_of_changes = false;
};

struct GlobalTable {
  std::string topic;
  state::StoreDefinition store;
  bool respells_keys = false;  // Its store holds them in canonical form.
};

// What an app has done with its keys since its last reset. A plan goes on in the same way, so that it finds its rows.
struct KeyHistory {
  std::set<std::string> inputs;  // The topics that its last version read, its own too.
  std::set<std::string> canonical_stores;
  std::set<std::string> spelt_stores;   // Written by Kafka Streams, or by a Millrace that kept keys as they were spelt.
  std::set<std::string> repartitioned;  // Topics that it repartitioned by default, under a flow's name that has gone.
  // By store, as in StoreDefinition.
  std::map<std::string, std::string> stored_as;
  std::map<std::string, std::string> fills;
  bool operator==(const KeyHistory&) const = default;
};

// What the runtime and the operator need to know of a topology.
struct Layout {
  std::vector<Subtopology> subtopologies;
  std::vector<RepartitionTopic> repartition_topics;
  std::vector<std::vector<std::string>> copartitioned;  // Topics that must have equal partition counts.
  std::vector<GlobalTable> global_tables;
  std::optional<Millis> idle_advance;
  std::set<std::string> spelt_stores;  // Those whose keys are not canonical.
};

}  // namespace millrace::topology
