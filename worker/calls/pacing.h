#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "common/base/clock.h"

namespace millrace::calls {

inline constexpr Millis kFirstRetryMs = 100;
inline constexpr Millis kLongestRetryMs = 5000;
inline constexpr Millis kLongestRetryAfterMs = 600'000;

// The pause after that many failures in a row. `spread` picks it from the upper half of its range, so that requests
// which failed together do not come back together.
inline Millis retry_pause(int failures, std::uint64_t spread) {
  const Millis longest = std::min(kFirstRetryMs << std::clamp(failures - 1, 0, 16), kLongestRetryMs);
  return longest - static_cast<Millis>((spread * 0x9e3779b97f4a7c15U >> 32U) % static_cast<std::uint64_t>(longest / 2));
}

// How many requests one step of one worker may have in flight. The number starts low and grows by one with each answer.
// When many requests fail and none succeeds, the service is down, and gets one at a time, with growing pauses.
class Pacing {
 public:
  static constexpr int kFirstLimit = 16;
  static constexpr int kFailuresUntilDown = 16;

  explicit Pacing(int concurrency) : concurrency_(concurrency), limit_(std::min(concurrency, kFirstLimit)) {}

  [[nodiscard]] int limit(Millis now) const { return now < paused_until_ ? 0 : limit_; }
  [[nodiscard]] Millis paused_until() const { return paused_until_; }
  [[nodiscard]] bool is_down() const { return probes_ > 0; }
  // Since when all requests have been held back; empty if they are not.
  [[nodiscard]] std::optional<Millis> holds_back_since(Millis now) const {
    return is_down() || now < paused_until_ ? std::optional(since_) : std::nullopt;
  }

  void answered() {
    if (is_down()) paused_until_ = asked_until_;
    failing_ = probes_ = 0;
    limit_ = std::min(limit_ + 1, concurrency_);
  }

  // Only a request's first failure counts, so one that the service cannot cope with slows no others down.
  void failed(bool first_of_request, std::optional<Millis> retry_after, Millis now) {
    if (!holds_back_since(now)) since_ = now;
    if (first_of_request) failing_ = std::min(failing_ + 1, kFailuresUntilDown);
    if (failing_ == kFailuresUntilDown && now >= paused_until_) {
      probes_ = std::min(probes_ + 1, kFailuresUntilDown);
      limit_ = 1;
      paused_until_ = now + retry_pause(probes_, static_cast<std::uint64_t>(now));
    }
    if (!retry_after) return;
    asked_until_ = std::max(asked_until_, now + std::min(*retry_after, kLongestRetryAfterMs));
    paused_until_ = std::max(paused_until_, asked_until_);
    limit_ = std::min(limit_, kFirstLimit);
  }

 private:
  int concurrency_;
  int limit_;
  int failing_ = 0;  // Requests, since the last answer.
  int probes_ = 0;
  Millis since_ = 0;
  Millis paused_until_ = 0;
  Millis asked_until_ = 0;  // By Retry-After.
};

}  // namespace millrace::calls
