#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/clock.h"

namespace millrace::topology {

// kHopping stands for all windows whose bounds do not depend on the records. They leave out their end.
enum class WindowKind : std::uint8_t { kHopping, kSliding, kSession };

enum class CalendarUnit : std::uint8_t { kNone, kDay, kWeek, kMonth, kYear };

struct Windows {
  WindowKind kind = WindowKind::kHopping;
  Millis size = 0;     // Of a session, the gap. Of a calendar unit, its `longest_of`.
  Millis advance = 0;  // kHopping only. Windows tumble when it equals `size`.
  Millis grace = 0;
  std::optional<Millis> retention;  // By default `least_retention`.

  // The rest is for kHopping. window_assigner.h gives the bounds.
  Millis offset = 0;
  std::string time_zone;  // Empty for UTC.
  CalendarUnit calendar = CalendarUnit::kNone;
  bool cumulates = false;  // Periods of `size` tumble, and each has windows that grow by `advance`.
  // A C++ program's own: the start and end of each window that holds a time. None is longer than `size`.
  std::function<std::vector<std::pair<Millis, Millis>>(Millis)> own;

  // Whether Kafka Streams has them too. The others are stored by both of their bounds.
  [[nodiscard]] bool is_plain() const {
    return offset == 0 && time_zone.empty() && calendar == CalendarUnit::kNone && !cumulates && !own;
  }
};

// A left record at time t meets the right ones from t - before to t + after.
struct JoinWindow {
  Millis before = 0;
  Millis after = 0;
  Millis grace = 0;
};

// One record updates every window that holds it, so their number has a limit.
inline constexpr Millis kMaxWindowsPerRecord = 10'000;

// On a clock that never changes.
Millis longest_of(CalendarUnit unit);

// What is wrong with them and the remedy, or nothing. Stores and processors need windows that pass.
std::optional<std::string> check_windows(const Windows& windows);

Millis least_retention(const Windows& windows);

// How much longer than `size` a change of the clock can make a window.
Millis clock_change_allowance(const Windows& windows);

// Whether a window's start does not tell its end.
bool varies_in_length(const Windows& windows);

// All that decides the bounds. The words are recorded with the app, and compared with those of later versions.
std::string in_words(const Windows& windows);

// Whether records that have them can share a table. No windows match only no windows.
bool same_windows(const std::optional<Windows>& one, const std::optional<Windows>& other);

}  // namespace millrace::topology
