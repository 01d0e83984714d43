#pragma once

#include <cmath>
#include <cstddef>

#include "common/base/clock.h"

namespace millrace::runtime {

// How much a stream thread may put into one transaction: what the brokers have lately taken in a few seconds, or under
// a quota in a commit interval and a second. A quota or a slow link then makes transactions small, and they still end
// within their time-out. Where nothing holds writes back, the limit grows by a quarter with each full transaction,
// until the interval ends them first.
class TransactionSize {
 public:
  explicit TransactionSize(Millis commit_interval_ms) : span_ms_(static_cast<double>(commit_interval_ms) + 1000) {}

  [[nodiscard]] std::size_t limit(bool throttled) const {
    const double assumed = (throttled ? kThrottledBytesPerMs : kBytesPerMs) * span_ms_;
    return static_cast<std::size_t>(assumed + (recent_bytes_ / (throttled ? kSpans : kUnthrottledParts)));
  }

  // Call after every commit, empty ones too.
  void committed(std::size_t bytes, Millis now) {
    const double spans = static_cast<double>(now - last_commit_) / span_ms_;
    recent_bytes_ = (recent_bytes_ * std::exp(-spans / kSpans)) + static_cast<double>(bytes);
    last_commit_ = now;
  }

 private:
  // A quota lets about ten seconds' worth through at once, so a shorter memory would take that burst for the rate.
  static constexpr double kSpans = 10;
  // Should all that they took turn out to be such a burst, a quarter of it still takes only a quarter of the time-out.
  static constexpr double kUnthrottledParts = 4;
  // What the brokers are trusted with before they have shown anything.
  static constexpr double kBytesPerMs = 1024;
  static constexpr double kThrottledBytesPerMs = 16;

  double span_ms_;
  double recent_bytes_ = 0;
  Millis last_commit_ = 0;
};

}  // namespace millrace::runtime
