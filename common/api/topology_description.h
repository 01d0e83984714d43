#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// The topology description: the topics, stores and sub-topologies of one version of an app. Workers record it in the
// control topic and publish it in their status, under the released JSON key "outline". The operator can compute it only
// for an app whose topology is in its manifest. Everything is keyed by name, so the order of flows does not matter.
namespace millrace::api {

struct Input {
  bool repartition = false;   // A repartition topic, which the app itself writes.
  bool start_latest = false;  // A partition with no committed offset is read from its end.
  bool operator==(const Input&) const = default;
};

// Each partition of a sub-topology is one task.
struct Subtopology {
  std::map<std::string, Input> inputs;  // By topic.
  std::set<std::string> stores;
  int partitions = 0;  // 0 until a worker has asked the broker.
  bool operator==(const Subtopology&) const = default;
};

// What some steps compute, as two checksums.
struct Recipe {
  std::string steps;        // Of their kinds and settings.
  std::string expressions;  // Empty for C++, whose functions cannot be seen.
  bool operator==(const Recipe&) const = default;
};

// One of an aggregation's `fields`.
struct FieldMeaning {
  std::string function;     // In words, with the settings that its stored value depends on.
  std::string measure;      // A checksum of the expression whose results it keeps, to compare later ones with.
  std::string expressions;  // A checksum of them all.
  bool keeps_rows = false;  // Beside its value, in a store of their own.
  bool dropped = false;     // Only an earlier version had it, and entries that have not changed since still do.
  bool operator==(const FieldMeaning&) const = default;
};

// What a store's content stands for.
struct Meaning {
  // The numbers are stored.
  enum class Role : std::uint8_t {
    kHistory = 0,  // What a stream's records have added up to. A change above it applies from now on.
    kTopic = 1,    // All the rows of a table's topic.
    kDerived = 2,  // A function of the rows in the stores `above`, which it must always agree with.
    kHeld = 3,     // Results that wait for time to pass.
    kQueue = 4,    // Records that wait only while their task is busy.
    kPart = 5,     // It goes with the store `part_of`.
  };
  Role role = Role::kHistory;
  std::string place;  // As in "flow orders, step count".
  std::string step;   // In words: what writes it, with the settings that its entries depend on.
  std::map<std::string, FieldMeaning> fields;
  std::string part_of;
  std::string default_name;  // The name less its flow's, if that is where it comes from; or empty.
  std::string renamed_from;

  std::set<std::string> origins;  // The users' topics, or patterns, that its records stem from.
  std::set<std::string> through;  // The repartition topics that they pass.
  std::string placed_by;          // Who chose its keys' partitions: "producer" or "app"; empty if either may have.

  Recipe recipe;                   // Its own step and those before it, back to `above` or the origins.
  std::vector<std::string> above;  // The nearest stores before it.
  std::set<std::string> below;     // The nearest stores after it.
  std::set<std::string> sinks;     // The users' topics that get its results before those do.
  std::string unfillable;          // Why its content cannot be made from the rows above; or empty.
  bool operator==(const Meaning&) const = default;
};

// What has become of a store over the app's versions. Only the app's record has it.
struct Lineage {
  std::string stored_as;  // The name in its changelog's and on the disk, if that is not its own.
  std::string was;        // The name that it had last before this one.
  std::string fill;       // Names the filling that it began with, which tasks note their progress under; or empty.
  std::string left_at;    // Of a store that was removed: a checksum of its inputs' offsets at the time.
  bool operator==(const Lineage&) const = default;
};

// What the records in a repartition topic stand for.
struct Passage {
  std::string form;               // In words: how they are keyed and laid out.
  Recipe before;                  // The steps that make them.
  Recipe after;                   // The steps that take them, as far as the next stores.
  std::set<std::string> stores;   // Those stores.
  std::set<std::string> sinks;    // The topics that they reach on the way.
  std::set<std::string> sources;  // The topics that it is there for by default, as RepartitionTopic::by_default_for.
  bool operator==(const Passage&) const = default;
};

// The properties of a store that decide how its bytes are decoded, and which task owns a key.
struct Store {
  std::string kind;     // keyValue, window or session.
  std::string windows;  // The window definition, as text; empty for a key-value store.
  std::string key_format;
  std::string value_format;
  bool logged = true;
  std::set<std::string> inputs;    // The input topics of its sub-topology.
  int partitions = 0;              // The partition count of its sub-topology.
  std::optional<Meaning> meaning;  // Empty if an earlier Millrace described it.
  Lineage lineage;
  bool operator==(const Store&) const = default;
};

struct TopologyDescription {
  std::map<std::string, Subtopology> subtopologies;
  std::map<std::string, Store> stores;            // Without global tables, which are rebuilt from their topics.
  std::map<std::string, int> repartition_topics;  // Partition counts; 0 if neither configured nor known yet.
  std::set<std::string> own_topics;               // Changelogs and repartition topics.
  std::set<std::string> users_topics;             // Inputs, outputs, global tables and dead letters.
  std::map<std::string, Passage> passages;        // By repartition topic. Empty if an earlier Millrace described them.
  // Only in the app's record, and of all its versions since the last reset.
  std::set<std::string> past_inputs;
  std::set<std::string> past_storage;  // The names that state has been kept under.
  bool operator==(const TopologyDescription&) const = default;
};

inline constexpr int kFormat = 1;
// Raise it when an unchanged app would get other meanings or passages. Those of another version are passed over.
inline constexpr int kMeaningVersion = 1;
inline constexpr std::size_t kMaxTextBytes = std::size_t{1} << 20U;

// A JSON object, with a `format` number.
std::string to_text(const TopologyDescription& description);

// Nothing for text that is damaged, too long or of a newer format.
std::optional<TopologyDescription> parse_description(std::string_view text);

}  // namespace millrace::api
