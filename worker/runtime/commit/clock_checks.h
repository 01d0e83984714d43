#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

namespace millrace::runtime {

// How many records a task processes before it looks again whether a commit is due, given what its last `records` took.
// A look costs a twentieth of a quick record. But records that wait for a busy disk must not put the commit off.
inline std::size_t records_per_clock_check(std::size_t records, std::chrono::nanoseconds took) {
  constexpr std::chrono::microseconds kBetweenChecks{32};
  constexpr std::size_t kMostRecords = 32;
  if (took <= std::chrono::nanoseconds::zero()) return kMostRecords;
  return std::clamp<std::size_t>(kBetweenChecks * records / took, 1, kMostRecords);
}

}  // namespace millrace::runtime
