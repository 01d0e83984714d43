#include "worker/runtime/topics/topic_rules.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <limits>

#include "worker/assignment/control_record.h"

namespace millrace::runtime {
namespace {

constexpr const char* kCleanupPolicy = "cleanup.policy";
constexpr const char* kRetentionMs = "retention.ms";
constexpr const char* kRetentionBytes = "retention.bytes";
constexpr const char* kTombstoneRetention = "delete.retention.ms";
constexpr const char* kMaxMessageBytes = "max.message.bytes";
constexpr const char* kSegmentBytes = "segment.bytes";
constexpr const char* kTimestampType = "message.timestamp.type";
constexpr const char* kTimestampAfter = "message.timestamp.after.max.ms";
constexpr const char* kTimestampDifference = "message.timestamp.difference.max.ms";

// Kafka 3.6 to 3.9 take the greatest number to mean "as message.timestamp.difference.max.ms", so this is one less.
constexpr const char* kAnyTimestamp = "9223372036854775806";
constexpr std::int64_t kGreatest = std::numeric_limits<std::int64_t>::max();
constexpr auto kControlRecordBytes = static_cast<std::int64_t>(assignment::kMaxControlRecordBytes);

template <typename Number>
std::optional<Number> to_number(const std::string& text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), std::to_address(text.end()), number);
  return error == std::errc() && end == std::to_address(text.end()) ? std::optional(number) : std::nullopt;
}

std::optional<std::int64_t> number(const kafka::Config& config, const std::string& name) {
  const auto found = config.find(name);
  return found == config.end() ? std::nullopt : to_number<std::int64_t>(found->second);
}

bool mentions(const kafka::Config& config, const std::string& name, std::string_view word) {
  const auto found = config.find(name);
  return found != config.end() && found->second.find(word) != std::string::npos;
}

bool is_bound(std::optional<Millis> limit) { return limit && *limit < kGreatest / 2; }

std::optional<Millis> timestamp_bound(const kafka::Config& config, const std::string& name) {
  std::optional<Millis> limit = number(config, name);
  if (limit.value_or(kGreatest) == kGreatest) limit = number(config, kTimestampDifference);
  return is_bound(limit) ? limit : std::nullopt;
}

// `name` is one of the two retention settings, which count only under the delete policy.
bool expires(const kafka::Config& config, const std::string& name) {
  const std::int64_t limit = number(config, name).value_or(-1);
  return mentions(config, kCleanupPolicy, "delete") && limit >= 0 && limit < kGreatest / 2;
}

std::string cleanup_policy(TopicKind kind) {
  if (kind == TopicKind::kRepartition) return "delete";
  // Windows are trimmed by stream time, and the broker allows that only under the delete policy.
  return kind == TopicKind::kWindowChangelog ? "compact,delete" : "compact";
}

WantedSettings own_settings(TopicKind kind) {
  WantedSettings settings{{kCleanupPolicy, cleanup_policy(kind)},
                          // Workers purge what they no longer need; the broker's clock must not drop anything else.
                          {kRetentionMs, "-1"},
                          {kRetentionBytes, "-1"},
                          {kTimestampBefore, kAnyTimestamp},
                          {kTimestampAfter, kAnyTimestamp}};
  if (kind == TopicKind::kControl) {
    settings.push_back({kMaxMessageBytes, std::to_string(kControlRecordBytes)});
    // Every worker reads all of it at start, so it is compacted often.
    settings.push_back({"segment.ms", "600000", Purpose::kPreferred});
    return settings;
  }
  settings.push_back({kTimestampType, "CreateTime"});
  // Compaction and trimming work on whole segments, and the broker's default of 1 GiB would hold both up.
  settings.push_back({kSegmentBytes, "67108864", Purpose::kPreferred});
  if (kind != TopicKind::kRepartition) settings.push_back({kTombstoneRetention, "604800000", Purpose::kPreferred});
  return settings;
}

// Sizes that suit the app's data must not shut out its control records.
bool applies(TopicKind kind, const std::string& name, const std::string& value) {
  if (kind != TopicKind::kControl || (name != kMaxMessageBytes && name != kSegmentBytes)) return true;
  return to_number<std::int64_t>(value).value_or(0) > kControlRecordBytes;
}

bool is_met(const WantedSetting& wanted, const kafka::TopicConfig& found) {
  const kafka::Config& config = found.values;
  const std::string& name = wanted.name;
  const auto in_force = config.find(name);
  // A broker that does not list a setting does not have it. If the user chose it, the broker gets to say so.
  if (in_force == config.end()) return wanted.purpose != Purpose::kChosen;
  if (same_value(in_force->second, wanted.value)) return true;
  if (wanted.purpose == Purpose::kChosen) return false;
  // Raising delete.retention.ms would make old local state look safe, though its tombstones are already gone.
  if (wanted.purpose == Purpose::kPreferred) return found.overridden.contains(name) || name == kTombstoneRetention;
  if (name == kCleanupPolicy) {
    return std::ranges::all_of(std::initializer_list<std::string_view>{"compact", "delete"}, [&](auto word) {
      return mentions(config, name, word) == (wanted.value.find(word) != std::string::npos);
    });
  }
  if (name == kRetentionMs || name == kRetentionBytes) return !expires(config, name);
  if (name == kTimestampBefore || name == kTimestampAfter) return !timestamp_bound(config, name);
  if (name == kTimestampDifference) return !is_bound(number(config, name));
  return name == kMaxMessageBytes && number(config, name) >= kControlRecordBytes;
}

}  // namespace

WantedSettings settings_for_new_topic(TopicKind kind, const kafka::Config& chosen) {
  WantedSettings settings;
  for (const auto& [name, value] : chosen) {
    if (applies(kind, name, value)) settings.push_back({name, value, Purpose::kChosen});
  }
  for (WantedSetting& own : own_settings(kind)) {
    if (std::ranges::count(settings, own.name, &WantedSetting::name) == 0) settings.push_back(std::move(own));
  }
  return settings;
}

WantedSetting older_timestamp_setting() { return {kTimestampDifference, std::to_string(kGreatest)}; }

WantedSettings corrections(TopicKind kind, const kafka::TopicConfig& found, const kafka::Config& chosen) {
  WantedSettings settings = settings_for_new_topic(kind, chosen);
  if (!found.values.contains(kTimestampBefore)) settings.push_back(older_timestamp_setting());
  // Adding `delete` to the policy puts the retention settings into effect, so those are changed first.
  kafka::TopicConfig at_worst = found;
  if (cleanup_policy(kind) != "compact") at_worst.values[kCleanupPolicy] = "delete";
  std::erase_if(settings, [&](const WantedSetting& wanted) {
    return is_met(wanted, wanted.name == kCleanupPolicy ? found : at_worst);
  });
  std::ranges::stable_sort(settings, {}, [](const WantedSetting& wanted) {
    return std::pair(wanted.purpose, wanted.name == kCleanupPolicy);
  });
  return settings;
}

std::optional<Harm> find_harm(TopicKind kind, const kafka::Config& in_force) {
  const auto harm = [&](const std::string& name, std::string remedy, std::string effect) {
    return Harm{{name, std::move(remedy)}, in_force.at(name), std::move(effect)};
  };
  if (kind == TopicKind::kRepartition && mentions(in_force, kCleanupPolicy, "compact")) {
    return harm(kCleanupPolicy, "delete", "the broker would drop records that have not been processed");
  }
  for (const char* name : {kRetentionMs, kRetentionBytes}) {
    if (!expires(in_force, name)) continue;
    return harm(name, "-1",
                "under its cleanup.policy=" + in_force.at(kCleanupPolicy) +
                    " the broker would delete records that the app still needs");
  }
  if (kind != TopicKind::kControl && mentions(in_force, kTimestampType, "LogAppendTime")) {
    return harm(kTimestampType, "CreateTime", "the broker would overwrite event times");
  }
  return std::nullopt;
}

TopicSettings read_settings(const kafka::Config& in_force) {
  TopicSettings settings;
  // A batch must also fit in a segment.
  settings.max_batch_bytes = static_cast<int>(
      std::min({number(in_force, kMaxMessageBytes).value_or(settings.max_batch_bytes),
                number(in_force, kSegmentBytes).value_or(kGreatest), std::int64_t{std::numeric_limits<int>::max()}}));
  settings.tombstone_retention_ms = number(in_force, kTombstoneRetention).value_or(settings.tombstone_retention_ms);
  if (in_force.contains(kCleanupPolicy)) settings.compacted = mentions(in_force, kCleanupPolicy, "compact");
  if (!mentions(in_force, kTimestampType, "LogAppendTime")) {
    settings.most_past_ms = timestamp_bound(in_force, kTimestampBefore);
    settings.most_future_ms = timestamp_bound(in_force, kTimestampAfter);
  }
  return settings;
}

bool same_value(const std::string& one, const std::string& other) {
  if (const auto whole = to_number<std::int64_t>(one); whole && to_number<std::int64_t>(other)) {
    return whole == to_number<std::int64_t>(other);
  }
  if (const auto real = to_number<double>(one)) return real == to_number<double>(other);
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::equal(one, other, {}, lower, lower);
}

kafka::Config to_config(const WantedSettings& settings) {
  kafka::Config config;
  for (const WantedSetting& setting : settings) config[setting.name] = setting.value;
  return config;
}

}  // namespace millrace::runtime
