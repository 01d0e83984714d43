#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/clock.h"
#include "worker/value/time_zone.h"
#include "worker/value/value.h"

namespace millrace::serde {

enum class TimeUnit : std::uint8_t { kSeconds, kMillis, kMicros, kNanos };

// A source's `timestampUnit`, `timeZone` and `maxFuture`.
struct EventTimeRules {
  TimeUnit unit = TimeUnit::kMillis;
  std::optional<expr::TimeZone> zone;
  Millis max_future = 3'600'000;
};

// The event time that the result of a source's `timestamp` expression stands for. Throws expr::ValueError, with the
// remedy, if it is no time, is negative, or is too far ahead of `now`.
Millis event_time(const expr::Value& time, const EventTimeRules& rules, Millis now);

// The same checks for a record's own Kafka timestamp, which it returns.
Millis checked_record_time(Millis time, const EventTimeRules& rules, Millis now);

// A warning if `time`, which `event_time` accepted, is a count of milliseconds that looks like one of seconds. The
// caller shows it once.
std::optional<std::string> seconds_warning(const expr::Value& time, const EventTimeRules& rules, Millis now);

}  // namespace millrace::serde
