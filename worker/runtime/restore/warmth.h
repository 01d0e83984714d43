#pragma once

#include <cstdint>
#include <optional>

#include "common/base/clock.h"

namespace millrace::runtime {

// How far a copy is from the end of its changelogs, which decides how it replays and whether a task may move to it.
class Warmth {
 public:
  static constexpr std::int64_t kNearLag = 10'000;
  static constexpr std::int64_t kFarLag = 200'000;
  // A changelog that grows as fast as it is read, or has a transaction that hangs, must not prevent a move.
  static constexpr Millis kLongestChaseMs = 1000;

  // `current` is for the copy of a task that has just stopped.
  explicit Warmth(bool current = false) : near_end_(current), warm_(current) {}

  // `lag` is in offsets. `at_end` says that the copy has all that was committed at its last fetch.
  void observe(std::int64_t lag, bool at_end, Millis now) {
    near_end_ = lag <= (near_end_ ? kFarLag : kNearLag);
    if (!near_end_) {
      *this = Warmth();
      return;
    }
    if (!near_since_) near_since_ = now;
    warm_ = warm_ || at_end || now - *near_since_ >= kLongestChaseMs;
  }

  // What is left is no long replay.
  [[nodiscard]] bool near_end() const { return near_end_; }
  // It has also reached the end. Whatever it lacked at a move would be replayed while the task stands still, and a few
  // thousand large records take long.
  [[nodiscard]] bool warm() const { return warm_; }

 private:
  bool near_end_;
  bool warm_;
  std::optional<Millis> near_since_;
};

}  // namespace millrace::runtime
