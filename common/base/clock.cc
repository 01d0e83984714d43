#include "common/base/clock.h"

#include <chrono>

namespace millrace {
namespace {

template <typename Clock>
Millis now_ms() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now().time_since_epoch()).count();
}

}  // namespace

Millis wall_clock_ms() { return now_ms<std::chrono::system_clock>(); }
Millis steady_clock_ms() { return now_ms<std::chrono::steady_clock>(); }

}  // namespace millrace
