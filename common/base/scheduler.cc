#include "common/base/scheduler.h"

#include <utility>

#include "common/base/cpu_time.h"
#include "common/base/loop_thread.h"

namespace millrace {
namespace {

class SystemTime final : public TimeSource {
 public:
  [[nodiscard]] Millis wall_ms() const override { return wall_clock_ms(); }
  [[nodiscard]] Millis steady_ms() const override { return steady_clock_ms(); }
  [[nodiscard]] ThreadTimes thread_times() const override {
    return {std::chrono::steady_clock::now().time_since_epoch(), thread_cpu_time()};
  }
};

class ThreadScheduler final : public Scheduler {
 public:
  std::unique_ptr<Loop> start(const char* name, Wakeup& wakeup, std::function<Millis()> turn,
                              std::function<void(std::exception_ptr)> on_failure) override {
    return std::make_unique<LoopThread>(name, wakeup, std::move(turn), std::move(on_failure));
  }
};

}  // namespace

const TimeSource& system_time() {
  static const SystemTime only;
  return only;
}

Scheduler& thread_scheduler() {
  static ThreadScheduler only;
  return only;
}

}  // namespace millrace
