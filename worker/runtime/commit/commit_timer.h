#pragma once

#include <algorithm>

#include "common/base/clock.h"

namespace millrace::runtime {

// When a stream thread commits next. Commits that hold the thread up must not follow each other closely: a backlog
// would then grow faster than it is worked off.
class CommitTimer {
 public:
  explicit CommitTimer(Millis interval_ms) : interval_ms_(interval_ms) {}

  // `held_up_ms` is for how much of its time the commit kept the thread from its records.
  void committed(Millis started, Millis held_up_ms) {
    const Millis ended = started + held_up_ms;
    when_idle_ = std::max(started + interval_ms_, ended + (interval_ms_ + 1) / 2);
    when_busy_ = std::max(when_idle_, ended + std::max(interval_ms_, std::min(held_up_ms, kLongestAllowanceMs)));
  }

  // A thread that has records to process gets a whole interval for them, or as long as it was last held up.
  [[nodiscard]] Millis due_at(bool busy) const { return busy ? when_busy_ : when_idle_; }

 private:
  static constexpr Millis kLongestAllowanceMs = 2000;  // Well within a transaction's time-out.

  Millis interval_ms_;
  Millis when_idle_ = 0;
  Millis when_busy_ = 0;
};

}  // namespace millrace::runtime
