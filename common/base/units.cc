#include "common/base/units.h"

#include <absl/time/time.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include "common/base/duration.h"

namespace millrace::spec {
namespace {

struct TimeUnit {
  std::string_view name;
  Millis length;
};

constexpr Millis kDay = 86'400'000;
constexpr std::array<TimeUnit, 5> kTimeUnits{{{"d", kDay}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}}};

struct Suffix {
  std::string_view name;
  double factor;
};

constexpr std::array<Suffix, 14> kSuffixes{{{"", 1},
                                            {"m", 1e-3},
                                            {"k", 1e3},
                                            {"M", 1e6},
                                            {"G", 1e9},
                                            {"T", 1e12},
                                            {"P", 1e15},
                                            {"E", 1e18},
                                            {"Ki", 0x1p10},
                                            {"Mi", 0x1p20},
                                            {"Gi", 0x1p30},
                                            {"Ti", 0x1p40},
                                            {"Pi", 0x1p50},
                                            {"Ei", 0x1p60}}};

// Removes and returns the longest start of `text` that is made of `characters`.
std::string_view take(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

std::optional<Millis> parse_duration(std::string_view text) {
  if (text == "0") return 0;
  if (text.empty()) return std::nullopt;
  Millis total = 0;
  std::span<const TimeUnit> units = kTimeUnits;  // Each comes once, the longest first.
  while (!text.empty()) {
    const std::string_view digits = take(text, "0123456789");
    const std::string_view name = take(text, "dhms");
    const auto unit = std::find_if(units.begin(), units.end(), [&](const TimeUnit& u) { return u.name == name; });
    Millis count = 0;
    if (unit == units.end() || std::from_chars(digits.begin(), digits.end(), count).ec != std::errc()) {
      return std::nullopt;
    }
    if (count > (kMaxDurationMs - total) / unit->length) return std::nullopt;
    total += count * unit->length;
    units = {unit + 1, units.end()};
  }
  return total;
}

std::string format_duration(Millis duration) {
  std::string text;
  for (const auto& [name, length] : kTimeUnits) {
    if (duration < length) continue;
    text += std::to_string(duration / length) + std::string(name);
    duration %= length;
  }
  return text.empty() ? "0" : text;
}

std::optional<Millis> parse_time(std::string_view text) {
  absl::Time time;
  if (!absl::ParseTime(absl::RFC3339_full, {text.data(), text.size()}, &time, nullptr)) return std::nullopt;
  if (time < absl::UnixEpoch() || time == absl::InfiniteFuture()) return std::nullopt;
  return absl::ToUnixMillis(time);
}

std::optional<double> parse_quantity(std::string_view text) {
  if (text.find_first_of("0123456789.") != 0) return std::nullopt;
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc()) return std::nullopt;
  const std::string_view suffix(end, text.end());
  const bool has_exponent = std::string_view(text.begin(), end).find_first_of("eE") != std::string_view::npos;
  if (has_exponent && !suffix.empty()) return std::nullopt;
  for (const auto& [name, factor] : kSuffixes) {
    if (name == suffix) return number * factor;
  }
  return std::nullopt;
}

std::optional<std::int64_t> parse_bytes(std::string_view text) {
  const std::optional<double> bytes = parse_quantity(text);
  if (!bytes || *bytes > 0x1p62) return std::nullopt;
  return static_cast<std::int64_t>(std::ceil(*bytes));
}

}  // namespace millrace::spec
