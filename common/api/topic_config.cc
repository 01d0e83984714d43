#include "common/api/topic_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "common/base/text.h"

namespace millrace::spec {
namespace {

constexpr std::size_t kMaxValueBytes = 1024;

struct Reserved {
  std::string_view name;
  std::string_view reason;
};

constexpr std::string_view kKeepsRecords = "the broker must keep records until the workers delete them";
constexpr std::string_view kAnyTimestamp = "internal topics must take every event time as it is";
constexpr auto kReserved = std::to_array<Reserved>({
    {"cleanup.policy", "each kind of internal topic needs its own policy"},
    {"message.format.version", "transactions need the newest format"},
    {"message.timestamp.after.max.ms", kAnyTimestamp},
    {"message.timestamp.before.max.ms", kAnyTimestamp},
    {"message.timestamp.difference.max.ms", kAnyTimestamp},
    {"message.timestamp.type", kAnyTimestamp},
    {"retention.bytes", kKeepsRecords},
    {"retention.ms", kKeepsRecords},
});

template <typename Number>
std::optional<Number> to_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// What kubectl makes of a plain scalar, so that a file and a cluster give the same setting.
std::string plain_value(const std::string& text) {
  const auto is_one_of = [&](const Words& words) { return std::ranges::count(words, text) > 0; };
  if (is_one_of({"true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON"})) return "true";
  if (is_one_of({"false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF"})) return "false";
  std::string digits = text.substr(text.starts_with('+') ? 1 : 0);
  std::erase(digits, '_');
  if (to_number<std::int64_t>(digits)) return digits;
  constexpr double kMostExact = 9e15;
  const std::optional<double> real = to_number<double>(digits);
  if (!real || std::abs(*real) > kMostExact || std::trunc(*real) != *real) return text;
  return std::to_string(static_cast<std::int64_t>(*real));
}

}  // namespace

std::optional<SettingFault> topic_setting_fault(const std::string& name, const std::string& value) {
  if (name_fault(name, kMaxTopicLength)) {
    return SettingFault{"is not the name of a topic setting", "write one such as min.insync.replicas: 2"};
  }
  const std::string is_value = "is " + excerpt(value);
  if (const auto* found = std::ranges::find(kReserved, name, &Reserved::name); found != kReserved.end()) {
    return SettingFault{fmt::format("{}, but {}", is_value, found->reason), "take it out; the workers set it"};
  }
  if (name == "unclean.leader.election.enable" && value != "false") {
    return SettingFault{is_value + ", but such an election loses committed records", "write false, or take it out"};
  }
  if (value.empty() || value.size() > kMaxValueBytes || printable(value) != value) {
    return SettingFault{is_value, fmt::format("write one line of 1 to {} bytes", kMaxValueBytes)};
  }
  // kubectl would read a leading zero as octal.
  const bool is_whole = to_number<std::int64_t>(value) && (value == "0" || !value.starts_with('0'));
  if (!is_whole && (name.ends_with(".ms") || name.ends_with(".bytes"))) {
    return SettingFault{is_value, fmt::format("write a whole number of {}, with no unit or leading zero",
                                              name.ends_with(".ms") ? "milliseconds" : "bytes")};
  }
  return std::nullopt;
}

std::map<std::string, std::string> read_topic_config(Reader& reader, const Node* node) {
  std::map<std::string, std::string> config;
  const std::span<const Node> entries = reader.entries(node);
  if (node != nullptr && entries.size() > kMaxTopicSettings) {
    reader.report(*node, fmt::format("has {} settings", entries.size()),
                  fmt::format("give at most {}", kMaxTopicSettings));
    return config;
  }
  for (const Node& entry : entries) {
    const std::optional<std::string> text = reader.text(&entry);
    if (!text) continue;
    std::string value = entry.quoted ? *text : plain_value(*text);
    if (auto fault = topic_setting_fault(entry.name, value)) {
      reader.report(entry, std::move(fault->message), std::move(fault->remedy));
    } else {
      config[entry.name] = std::move(value);
    }
  }
  return config;
}

}  // namespace millrace::spec
