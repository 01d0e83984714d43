#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/base/clock.h"

namespace millrace::topology {

enum class WindowKind : std::uint8_t { kHopping, kSliding, kSession };

struct Windows {
  WindowKind kind = WindowKind::kHopping;
  Millis size = 0;     // Of a session, the gap.
  Millis advance = 0;  // kHopping only. Windows tumble when it equals `size`.
  Millis grace = 0;
  std::optional<Millis> retention;  // By default `least_retention`.
};

// A left record at time t meets the right ones from t - before to t + after.
struct JoinWindow {
  Millis before = 0;
  Millis after = 0;
  Millis grace = 0;
};

// One record updates every window that holds it, so their number has a limit.
inline constexpr Millis kMaxWindowsPerRecord = 10'000;

// What is wrong with them and the remedy, or nothing. Stores and processors need windows that pass.
std::optional<std::string> check_windows(const Windows& windows);

Millis least_retention(const Windows& windows);

// Whether records that have them can share a table. No windows match only no windows.
bool same_windows(const std::optional<Windows>& one, const std::optional<Windows>& other);

}  // namespace millrace::topology
