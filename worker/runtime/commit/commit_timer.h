#pragma once

#include <algorithm>

#include "common/base/clock.h"

namespace millrace::runtime {

// When a stream thread commits next. Processing stops during a commit, so slow commits must not follow each other
// closely: a backlog would then grow faster than it is worked off.
class CommitTimer {
 public:
  explicit CommitTimer(Millis interval_ms) : interval_ms_(interval_ms) {}

  void committed(Millis started, Millis ended) {
    when_idle_ = std::max(started + interval_ms_, ended + (interval_ms_ + 1) / 2);
    when_busy_ = std::max(when_idle_, ended + std::max(interval_ms_, std::min(ended - started, kLongestAllowanceMs)));
  }

  // A thread that has records to process gets a whole interval for them, or as long as its last commit took.
  [[nodiscard]] Millis due_at(bool busy) const { return busy ? when_busy_ : when_idle_; }

 private:
  static constexpr Millis kLongestAllowanceMs = 2000;  // Well within a transaction's time-out.

  Millis interval_ms_;
  Millis when_idle_ = 0;
  Millis when_busy_ = 0;
};

}  // namespace millrace::runtime
