#include "worker/plan/windows.h"

#include <fmt/core.h>

#include <algorithm>

namespace millrace::topology {
namespace {

// A thousand years, which keeps sums of times and durations far from overflowing.
constexpr Millis kLongestDuration = Millis{1000} * 365 * 24 * 3'600'000;

}  // namespace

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
    if (windows.advance < 1 || windows.advance > windows.size) return "advance must be from 1ms to the window's size";
    const Millis overlapping = (windows.size + windows.advance - 1) / windows.advance;
    if (overlapping > kMaxWindowsPerRecord) {
      return fmt::format("each record would fall into {} windows, and the limit is {}; raise advance or lower size",
                         overlapping, kMaxWindowsPerRecord);
    }
  }
  if (windows.retention && *windows.retention < least_retention(windows)) {
    return fmt::format("a retention of {}ms would drop windows that are still needed; raise it to at least {}ms",
                       *windows.retention, least_retention(windows));
  }
  return std::nullopt;
}

bool same_windows(const std::optional<Windows>& one, const std::optional<Windows>& other) {
  if (!one || !other) return !one && !other;
  const bool sessions = one->kind == WindowKind::kSession;
  return one->kind == other->kind && (sessions || one->size == other->size);
}

}  // namespace millrace::topology
