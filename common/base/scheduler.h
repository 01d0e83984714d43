#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>

#include "common/base/clock.h"
#include "common/base/wakeup.h"

// Time and threads as the data path sees them, so that a test can run it on a virtual clock and one thread.
namespace millrace {

// The clocks. Threads may share it.
class TimeSource {
 public:
  // Subtract two of these to measure a piece of work.
  struct ThreadTimes {
    std::chrono::nanoseconds elapsed{0};
    std::chrono::nanoseconds cpu{0};
  };

  virtual ~TimeSource() = default;
  // As `wall_clock_ms` and `steady_clock_ms`.
  [[nodiscard]] virtual Millis wall_ms() const = 0;
  [[nodiscard]] virtual Millis steady_ms() const = 0;
  // Of the calling thread. It costs a system call, so it does not belong on a record's path.
  [[nodiscard]] virtual ThreadTimes thread_times() const = 0;
};

// The machine's.
const TimeSource& system_time();

// A loop that runs until it is destroyed, which waits for the turn under way. Declare it last, so that it stops before
// what it uses is gone.
class Loop {
 public:
  virtual ~Loop() = default;
};

class Scheduler {
 public:
  virtual ~Scheduler() = default;

  // Calls `turn` again and again. It returns how long the loop may sleep; `wakeup` cuts that short. An exception ends
  // the loop and goes to `on_failure`.
  [[nodiscard]] virtual std::unique_ptr<Loop> start(const char* name, Wakeup& wakeup, std::function<Millis()> turn,
                                                    std::function<void(std::exception_ptr)> on_failure) = 0;
};

// Gives each loop a LoopThread.
Scheduler& thread_scheduler();

}  // namespace millrace
