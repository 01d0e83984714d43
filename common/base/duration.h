#pragma once

#include <algorithm>
#include <chrono>

#include "common/base/clock.h"

namespace millrace {

// A thousand years, so that sums of times and durations cannot overflow.
inline constexpr Millis kMaxDurationMs = 365'000LL * 86'400'000;

// A longer one, such as Duration::max() for "for ever", counts as the longest.
constexpr Millis bounded_ms(std::chrono::milliseconds duration) {
  return std::min<Millis>(duration.count(), kMaxDurationMs);
}

}  // namespace millrace
