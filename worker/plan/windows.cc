#include "worker/plan/windows.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "worker/value/time_zone.h"

namespace millrace::topology {
namespace {

constexpr Millis kHour = 3'600'000;
constexpr Millis kDay = 24 * kHour;
// A thousand years, which keeps sums of times and durations far from overflowing.
constexpr Millis kLongestDuration = Millis{1000} * 365 * kDay;

struct UnitTraits {
  std::string_view name;
  Millis shortest;
  Millis longest;
};

const UnitTraits& traits_of(CalendarUnit unit) {
  static constexpr auto kUnits = std::to_array<UnitTraits>({{"", 0, 0},
                                                            {"day", kDay, kDay},
                                                            {"week", 7 * kDay, 7 * kDay},
                                                            {"month", 28 * kDay, 31 * kDay},
                                                            {"year", 365 * kDay, 366 * kDay}});
  return kUnits.at(static_cast<std::size_t>(unit));
}

std::optional<std::string> check_bounds(const Windows& windows) {
  const std::string_view advance = windows.cumulates ? "step" : "advance";
  if (windows.advance < 1 || windows.advance > windows.size) {
    return fmt::format("{} must be from 1ms to the window's size", advance);
  }
  const Millis overlapping = (windows.size + windows.advance - 1) / windows.advance;
  if (overlapping > kMaxWindowsPerRecord) {
    return fmt::format("each record would fall into {}{} windows, and the limit is {}; raise {} or lower size",
                       windows.cumulates ? "up to " : "", overlapping, kMaxWindowsPerRecord, advance);
  }
  const Millis shortest = windows.calendar == CalendarUnit::kNone ? windows.size : traits_of(windows.calendar).shortest;
  if (windows.offset <= -shortest || windows.offset >= shortest) {
    return fmt::format("an offset of {}ms moves the bounds by a whole window; keep it under {}ms either way",
                       windows.offset, shortest);
  }
  if (!windows.time_zone.empty() && !expr::TimeZone::named(windows.time_zone)) {
    return fmt::format("{:?} is not a time zone; write a name such as Europe/Paris, or an offset such as +01:00",
                       windows.time_zone);
  }
  if (windows.own && (windows.offset != 0 || !windows.time_zone.empty())) {
    return "a function gives these windows, so they take no offset or time zone; apply those in the function";
  }
  return std::nullopt;
}

std::string size_in_words(const Windows& windows) {
  if (windows.own) return fmt::format("a program's own, of at most {}ms", windows.size);
  std::string size = windows.calendar == CalendarUnit::kNone
                         ? fmt::format("{}ms", windows.size)
                         : fmt::format("a calendar {}", traits_of(windows.calendar).name);
  if (windows.cumulates) return fmt::format("{} growing by {}ms", size, windows.advance);
  if (windows.advance == 0 || windows.advance == windows.size) return size;
  return fmt::format("{} every {}ms", size, windows.advance);
}

}  // namespace

Millis longest_of(CalendarUnit unit) { return traits_of(unit).longest; }

// Clocks go back by an hour or two, but a zone that crosses the date line repeats a day.
Millis clock_change_allowance(const Windows& windows) {
  return windows.time_zone.empty() || windows.size <= kHour ? 0 : kDay;
}

bool varies_in_length(const Windows& windows) {
  return windows.kind == WindowKind::kSession || windows.cumulates || windows.own ||
         windows.calendar != CalendarUnit::kNone || !windows.time_zone.empty();
}

std::string in_words(const Windows& windows) {
  if (windows.kind == WindowKind::kSession) return fmt::format("sessions with a gap of {}ms", windows.size);
  if (windows.kind == WindowKind::kSliding) return fmt::format("sliding {}ms", windows.size);
  std::string words = size_in_words(windows);
  if (windows.offset != 0) words += fmt::format(" offset by {}ms", windows.offset);
  if (!windows.time_zone.empty()) words += " in " + windows.time_zone;
  return words;
}

// A new sliding window starts from the one before it, which may have closed a whole window ago.
Millis least_retention(const Windows& windows) {
  return (windows.kind == WindowKind::kSliding ? 2 * windows.size : windows.size) + windows.grace;
}

std::optional<std::string> check_windows(const Windows& windows) {
  if (windows.size < (windows.kind == WindowKind::kSliding ? 0 : 1)) return "a window must last at least 1ms";
  if (windows.grace < 0) return "grace cannot be negative";
  if (std::max({windows.size, windows.grace, windows.retention.value_or(0)}) > kLongestDuration) {
    return "size, grace and retention must each be under 1000 years";
  }
  if (windows.kind == WindowKind::kHopping) {
    if (auto problem = check_bounds(windows)) return problem;
  } else if (!windows.is_plain()) {
    return "the records decide the bounds of sliding windows and sessions; leave out offset and timeZone";
  }
  if (windows.retention && *windows.retention < least_retention(windows)) {
    return fmt::format("a retention of {}ms would drop windows that are still needed; raise it to at least {}ms",
                       *windows.retention, least_retention(windows));
  }
  return std::nullopt;
}

bool same_windows(const std::optional<Windows>& one, const std::optional<Windows>& other) {
  if (!one || !other) return !one && !other;
  if (!one->is_plain() || !other->is_plain()) return in_words(*one) == in_words(*other);
  const bool sessions = one->kind == WindowKind::kSession;
  return one->kind == other->kind && (sessions || one->size == other->size);
}

}  // namespace millrace::topology
