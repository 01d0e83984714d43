#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

// One version of an app, seen from outside: its topics, stores and tasks. Workers record it in the control topic and
// publish it in their status. The operator has it only for an app whose topology is in its manifest. Everything goes by
// name, so the order of flows does not matter.
namespace millrace::api {

struct Input {
  bool repartition = false;   // The app writes it too.
  bool start_latest = false;  // Where a partition with no committed offset starts.
  bool operator==(const Input&) const = default;
};

// A task is one partition of it.
struct Subtopology {
  std::map<std::string, Input> inputs;  // By topic.
  std::set<std::string> stores;
  int partitions = 0;  // 0 until a worker has asked the broker.
  bool operator==(const Subtopology&) const = default;
};

// What decides how a store's bytes are read, and which task has a key.
struct Store {
  std::string kind;     // keyValue, window or session.
  std::string windows;  // In words; empty for a key-value store.
  std::string key_format;
  std::string value_format;
  bool logged = true;
  std::set<std::string> inputs;  // Of its sub-topology.
  int partitions = 0;            // Likewise.
  bool operator==(const Store&) const = default;
};

struct TopologyDescription {
  std::map<std::string, Subtopology> subtopologies;
  std::map<std::string, Store> stores;            // Without global tables, which are made anew from their topics.
  std::map<std::string, int> repartition_topics;  // With their partitions; 0 where neither asked for nor known yet.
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
