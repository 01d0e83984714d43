#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

#include "common/base/clock.h"

namespace millrace {

// Lets one thread sleep until any of several sources has something for it. A signal sent while it is awake is kept.
class Wakeup {
 public:
  void signal() {
    const std::scoped_lock lock(mutex_);
    signalled_ = true;
    condition_.notify_one();
  }

  void wait(Millis timeout_ms) {
    std::unique_lock lock(mutex_);
    condition_.wait_for(lock, std::chrono::milliseconds(timeout_ms), [this] { return signalled_; });
    signalled_ = false;
  }

  // In place of waiting: whether a signal has come.
  bool take_signal() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(signalled_, false);
  }

 private:
  std::mutex mutex_;
  std::condition_variable condition_;
  bool signalled_ = false;
};

// Passes items to the thread that sleeps on `wakeup`. Its users bound it: each holds at most a few items per task.
template <typename T>
class Mailbox {
 public:
  explicit Mailbox(Wakeup& wakeup) : wakeup_(wakeup) {}

  void post(T item) {
    {
      const std::scoped_lock lock(mutex_);
      items_.push_back(std::move(item));
    }
    wakeup_.signal();
  }

  std::vector<T> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(items_, {});
  }

 private:
  Wakeup& wakeup_;
  std::mutex mutex_;
  std::vector<T> items_;
};

}  // namespace millrace
