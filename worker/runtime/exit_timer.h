#pragma once

#include <future>
#include <optional>

#include "common/base/clock.h"
#include "worker/runtime/config/options.h"

namespace millrace::runtime {

// Ends the process with status 1 unless it is destroyed in time. It is for work that waits on threads and libraries
// which nothing can interrupt. Such threads still use the worker's memory, so the process cannot go on without them;
// and to the app, an exit is a crash like any other.
class ExitTimer {
 public:
  // Time for which the whole process is paused does not count.
  explicit ExitTimer(Millis limit_ms);
  ~ExitTimer() { done_.set_value(); }
  ExitTimer(const ExitTimer&) = delete;
  ExitTimer& operator=(const ExitTimer&) = delete;

 private:
  std::promise<void> done_;
  std::future<void> thread_;
};

// Starts `timer` as it is destroyed, unless that runs already. So the time limit is on the end of all that is declared
// between the two, however their scope is left.
class TeardownStart {
 public:
  TeardownStart(std::optional<ExitTimer>& timer, const WorkerOptions& options);
  ~TeardownStart();
  TeardownStart(const TeardownStart&) = delete;
  TeardownStart& operator=(const TeardownStart&) = delete;

 private:
  std::optional<ExitTimer>& timer_;
  Millis limit_ms_;
};

}  // namespace millrace::runtime
