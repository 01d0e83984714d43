#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/kafka/admin.h"
#include "worker/runtime/config/app_topics.h"

// Which settings the app's own topics should have, and which they cannot do without.
namespace millrace::runtime {

enum class TopicKind : std::uint8_t { kControl, kRepartition, kKeyValueChangelog, kWindowChangelog };

// Why a setting is asked for, the most important first.
enum class Purpose : std::uint8_t {
  kChosen,     // The user's, from kafka.topicConfig.
  kNeeded,     // Another value can lose records, or refuse them. `find_harm` says whether one stops the app.
  kPreferred,  // It only saves disk or time, so a value that someone has given the topic stands.
};

struct WantedSetting {
  std::string name;
  std::string value;
  Purpose purpose = Purpose::kNeeded;
  bool operator==(const WantedSetting&) const = default;
};
using WantedSettings = std::vector<WantedSetting>;

inline constexpr const char* kTimestampBefore = "message.timestamp.before.max.ms";

// `chosen` is kafka.topicConfig. The most important come first.
WantedSettings settings_for_new_topic(TopicKind kind, const kafka::Config& chosen);

// What a broker before Kafka 3.6 takes in place of kTimestampBefore and its twin.
WantedSetting older_timestamp_setting();

// What to change on a topic that exists, the most important first.
WantedSettings corrections(TopicKind kind, const kafka::TopicConfig& found, const kafka::Config& chosen);

// A setting under which the broker loses or alters what the app has written.
struct Harm {
  WantedSetting remedy;
  std::string value;   // The one in force.
  std::string effect;  // Follows "so".
};

// Bounds on timestamps and sizes are no harm: under them the broker refuses a record, and loses none.
std::optional<Harm> find_harm(TopicKind kind, const kafka::Config& in_force);

// Of any topic. A setting that is absent or unreadable keeps its default.
TopicSettings read_settings(const kafka::Config& in_force);

// The broker gives numbers and booleans back in its own spelling.
bool same_value(const std::string& one, const std::string& other);

kafka::Config to_config(const WantedSettings& settings);

}  // namespace millrace::runtime
