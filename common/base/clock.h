#pragma once

#include <cstdint>

namespace millrace {

// Times and durations are milliseconds, as in Kafka. Decisions take the time as an argument; only the code at the
// edge reads these clocks.
using Millis = std::int64_t;

// Since the Unix epoch. It may jump.
Millis wall_clock_ms();

// Since an arbitrary moment. For deadlines and intervals.
Millis steady_clock_ms();

}  // namespace millrace
