#include "worker/runtime/exit_timer.h"

#include <chrono>
#include <cstdlib>
#include <utility>

#include "common/base/log.h"
#include "worker/runtime/config/settings.h"

namespace millrace::runtime {
namespace {

// However long a pause is, it takes only one of these.
constexpr Millis kTickMs = 250;

void exit_unless(const std::future<void>& done, Millis limit_ms, log::Context context) {
  const log::Scope scope(std::move(context));
  for (Millis waited = 0; waited < limit_ms; waited += kTickMs) {
    if (done.wait_for(std::chrono::milliseconds(kTickMs)) == std::future_status::ready) return;
  }
  log::error("Stuck: this worker could not end its threads within {} s, so it exits; start it again", limit_ms / 1000);
  std::_Exit(1);
}

}  // namespace

ExitTimer::ExitTimer(Millis limit_ms)
    : thread_(std::async(std::launch::async, exit_unless, done_.get_future(), limit_ms, log::Scope::current())) {}

// Threads may first have to wait out a commit, and the one behind it.
TeardownStart::TeardownStart(std::optional<ExitTimer>& timer, const WorkerOptions& options)
    : timer_(timer), limit_ms_(options.stuck_timeout_ms + (2 * transaction_timeout_ms(options))) {}

TeardownStart::~TeardownStart() {
  if (!timer_) timer_.emplace(limit_ms_);
}

}  // namespace millrace::runtime
