#pragma once

#include <algorithm>

#include "common/base/clock.h"
#include "worker/runtime/config/settings.h"

namespace millrace::runtime {

// How long the broker may hold a fetch for which it has no records.
//
// librdkafka has one fetch in flight to a broker, and leaves out of it the partitions whose queues are full. If the
// others are quiet, a backlog waits for that fetch to time out, and so moves by one queue in each wait. Short waits
// cost CPU on both sides, so they last only while a reader keeps running dry.
class FetchWait {
 public:
  static constexpr Millis kLongestMs = kLongestFetchWaitMs;

  // `ran_dry` says that the reader has just used up a full queue, and that the broker holds more for it. To go on
  // waiting is not that: no shorter wait would end an outage or an open transaction. Returns the wait from now on.
  Millis next(Millis now, bool ran_dry) {
    if (ran_dry) {
      wait_ms_ = std::max<Millis>(1, wait_ms_ / 4);
      changed_at_ = now;
    }
    for (; wait_ms_ < kLongestMs && now - changed_at_ >= kDoublingMs; changed_at_ += kDoublingMs) {
      wait_ms_ = std::min(2 * wait_ms_, kLongestMs);
    }
    return wait_ms_;
  }

 private:
  static constexpr Millis kDoublingMs = 100;

  Millis wait_ms_ = kLongestMs;
  Millis changed_at_ = 0;
};

}  // namespace millrace::runtime
