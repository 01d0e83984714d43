#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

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

// The properties of a store that decide how its bytes are decoded, and which task owns a key.
struct Store {
  std::string kind;     // keyValue, window or session.
  std::string windows;  // The window definition, as text; empty for a key-value store.
  std::string key_format;
  std::string value_format;
  bool logged = true;
  std::set<std::string> inputs;  // The input topics of its sub-topology.
  int partitions = 0;            // The partition count of its sub-topology.
  bool operator==(const Store&) const = default;
};

struct TopologyDescription {
  std::map<std::string, Subtopology> subtopologies;
  std::map<std::string, Store> stores;            // Without global tables, which are rebuilt from their topics.
  std::map<std::string, int> repartition_topics;  // Partition counts; 0 if neither configured nor known yet.
  std::set<std::string> own_topics;               // Changelogs and repartition topics.
  std::set<std::string> users_topics;             // Inputs, outputs, global tables and dead letters.
  bool operator==(const TopologyDescription&) const = default;
};

inline constexpr int kFormat = 1;
inline constexpr std::size_t kMaxTextBytes = std::size_t{1} << 20U;

// A JSON object, with a `format` number.
std::string to_text(const TopologyDescription& description);

// Nothing for text that is damaged, too long or of a newer format.
std::optional<TopologyDescription> parse_description(std::string_view text);

}  // namespace millrace::api
