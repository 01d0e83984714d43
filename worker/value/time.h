#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "worker/value/value.h"

// The text of times and durations.
namespace millrace::expr {

inline constexpr std::int64_t kNanosPerSecond = 1'000'000'000;

struct DateTime {
  Timestamp local;                             // As if the text were in UTC.
  std::optional<std::int64_t> offset_seconds;  // Nothing where the text names no zone.
};

// 2024-03-01T12:00:00.123+01:00. A space may stand for the `T`; the seconds, decimals and zone may be left out.
std::optional<DateTime> parse_date_time(std::string_view text);

// Seconds east of UTC, from +01:00, +0100 or +01.
std::optional<std::int64_t> parse_utc_offset(std::string_view text);

// Nanoseconds, from text like 1h30m or -1.5s. Nothing too when they do not fit in 64 bits.
std::optional<std::int64_t> parse_duration(std::string_view text);

// RFC 3339, in UTC.
std::string format_timestamp(Timestamp time);
std::string format_duration(std::int64_t nanos);

}  // namespace millrace::expr
