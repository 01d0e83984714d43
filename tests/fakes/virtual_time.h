#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string_view>
#include <vector>

#include "common/base/clock.h"
#include "common/base/scheduler.h"

namespace millrace::fakes {

// A clock and a scheduler that run every loop and timer on the calling thread. The seed decides the order of those that
// are due together, and nothing else does.
//
// A loop that blocks, as in a request to the broker, calls `run_for`, and all that are not blocked take their turns
// inside that call. So blocked calls return in the reverse of the order in which they began.
class VirtualTime final : public TimeSource, public Scheduler {
 public:
  static constexpr Millis kWallClockAtStart = 1'800'000'000'000;

  explicit VirtualTime(std::uint64_t seed) : random_(seed) {}

  [[nodiscard]] Millis wall_ms() const override { return kWallClockAtStart + now(); }
  [[nodiscard]] Millis steady_ms() const override { return kSteadyClockAtStart + now(); }
  [[nodiscard]] ThreadTimes thread_times() const override { return {}; }
  // Since the start.
  [[nodiscard]] Millis now() const { return now_; }

  // The loop belongs to `owner` as that is now. It must not be destroyed during its own turn.
  std::unique_ptr<Loop> start(const char* name, Wakeup& wakeup, std::function<Millis()> turn,
                              std::function<void(std::exception_ptr)> on_failure) override;
  void set_owner(const void* owner) { owner_ = owner; }
  // Whether one of its loops is in the middle of a turn.
  [[nodiscard]] bool is_blocked(const void* owner) const;
  // The name of the loop whose turn the caller is in.
  [[nodiscard]] std::string_view current_loop() const { return current_loop_; }
  // Its loops begin no turn before then.
  void suspend(const void* owner, Millis until);

  // `action` must not throw.
  void after(Millis delay_ms, std::function<void()> action) { timers_.emplace(now_ + delay_ms, std::move(action)); }

  // Runs what is due, and returns when at least that long has passed.
  void run_for(Millis duration_ms);
  // Says whether `done` came true in time. It is asked each millisecond in which something has run.
  bool run_until(const std::function<bool()>& done, Millis patience_ms);

 private:
  class VirtualLoop;
  static constexpr Millis kSteadyClockAtStart = 1'000'000;

  // Runs one turn or timer; or, with none due, moves the clock on, at most to `limit`.
  void advance(Millis limit);

  std::mt19937_64 random_;
  Millis now_ = 0;
  const void* owner_ = nullptr;
  std::string_view current_loop_;
  std::vector<VirtualLoop*> loops_;
  std::multimap<Millis, std::function<void()>> timers_;
};

}  // namespace millrace::fakes
