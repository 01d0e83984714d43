#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "worker/engine/processors/stateful.h"
#include "worker/engine/user_context.h"

namespace millrace::topology {

// An alarm on one of the task's wall-clock timers.
class TaskAlarm final : public processors::WallAlarm {
 public:
  explicit TaskAlarm(UserContext& context) : context_(context) {}

  [[nodiscard]] Millis now() const override { return context_.wall_clock(); }
  [[nodiscard]] Millis caught_up_at() const override { return context_.caught_up_at(); }

  void set(Millis time, std::function<void()> ring) override {
    if (timer_ && time == time_) return;
    clear();
    time_ = time;
    timer_ = context_.schedule(TimerClock::kWallClock, std::max<Millis>(1, time - now()),
                               [this, ring = std::move(ring)](Millis /*now*/) {
                                 clear();
                                 ring();
                               });
  }

  void clear() override {
    if (timer_) context_.cancel(*std::exchange(timer_, std::nullopt));
  }

 private:
  UserContext& context_;
  std::optional<std::uint64_t> timer_;
  Millis time_ = 0;
};

}  // namespace millrace::topology
