#pragma once

#include <pthread.h>

#include <atomic>
#include <exception>
#include <functional>
#include <thread>

#include "common/base/log.h"
#include "common/base/scheduler.h"
#include "common/base/wakeup.h"

namespace millrace {

// Calls `step` on a thread of its own until destroyed. `step` returns how long it may sleep; `wakeup` cuts that short.
// An exception ends the loop and goes to `on_failure`. Declare it last, so that it stops before what it uses is gone.
// It logs in the context of the thread that made it.
class LoopThread final : public Loop {
 public:
  LoopThread(const char* name, Wakeup& wakeup, std::function<Millis()> step,
             std::function<void(std::exception_ptr)> on_failure)
      : wakeup_(wakeup),
        thread_([this, name, step = std::move(step), on_failure = std::move(on_failure), made = log::Scope::current()] {
          const log::Scope scope(made);
          pthread_setname_np(pthread_self(), name);
          try {
            while (!stopping_) {
              if (const Millis sleep = step(); sleep > 0) wakeup_.wait(sleep);
            }
          } catch (...) {
            on_failure(std::current_exception());
          }
        }) {}

  ~LoopThread() override {
    stopping_ = true;
    wakeup_.signal();
    thread_.join();
  }

  LoopThread(const LoopThread&) = delete;
  LoopThread& operator=(const LoopThread&) = delete;

 private:
  Wakeup& wakeup_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

// Says when something that is done every so often is due.
class Every {
 public:
  explicit Every(Millis interval_ms) : interval_ms_(interval_ms) {}

  // True the first time, and then once in each interval.
  bool due(Millis now) {
    if (now < next_) return false;
    next_ = now + interval_ms_;
    return true;
  }

 private:
  Millis interval_ms_;
  Millis next_ = 0;
};

}  // namespace millrace
