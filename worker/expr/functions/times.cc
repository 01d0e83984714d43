#include <absl/time/civil_time.h>

#include <array>
#include <optional>
#include <string>

#include "common/base/clock.h"
#include "worker/expr/functions/function.h"
#include "worker/value/json.h"
#include "worker/value/time.h"
#include "worker/value/time_pattern.h"
#include "worker/value/time_zone.h"

namespace millrace::expr {
namespace {

using Civil = absl::CivilSecond;

constexpr std::int64_t kNanosPerMilli = 1'000'000;

std::string quoted(std::string_view text) { return describe(Value::borrowed_string(text)); }

Value timestamp_from(std::string_view text) {
  const std::optional<DateTime> time = parse_date_time(text);
  if (!time || !time->has_zone) {
    return Value::error(quoted(text) + " is not a timestamp; write one like 2024-03-01T12:00:00Z");
  }
  return checked_timestamp(time->time);
}

Value duration_from(std::string_view text) {
  const std::optional<std::int64_t> nanos = parse_duration(text);
  if (nanos) return Value::duration(*nanos);
  return Value::error(quoted(text) + " is not a duration of up to 292 years; use h, m, s, ms, us and ns, as in 1h30m");
}

Value check_zone(std::string_view name) {
  if (TimeZone::named(name)) return {};
  return Value::error("unknown time zone " + quoted(name) + "; write one like UTC, Europe/Paris or +01:00");
}

// For the bodies and checks that throw on a bad pattern.
template <typename Work>
Value or_error(const Work& work) {
  try {
    return work();
  } catch (const ValueError& error) {
    return Value::error(error.what());
  }
}

Value check_reading_pattern(std::string_view pattern) {
  return or_error([&] {
    const TimePattern checked(pattern);
    return Value();
  });
}

Value check_writing_pattern(std::string_view pattern) {
  return or_error([&] { return Value::string(format_time({}, pattern, {})); });
}

Value parse_time(const Call& call) {
  const std::optional<TimeZone> named = call.has(2) ? TimeZone::named(call.text(2)) : std::nullopt;
  if (call.has(2) && !named) return check_zone(call.text(2));
  const TimeZone* zone = named ? &*named : nullptr;
  return or_error([&] {
    const std::optional<DateTime> parsed = TimePattern(call.text(1)).parse(call.text(0), zone);
    if (!parsed) return Value::error(quoted(call.text(0)) + " is no time of the pattern " + quoted(call.text(1)));
    if (const std::optional<Timestamp> time = parsed->instant(zone)) return checked_timestamp(*time);
    return Value::error(quoted(call.text(0)) +
                        " names no zone; give time.parse one as a third argument, such as 'UTC'");
  });
}

// A number counts milliseconds, as `timestamp` and `window.start` do.
Value format(const Call& call) {
  const std::optional<TimeZone> zone = call.has(2) ? TimeZone::named(call.text(2)) : TimeZone();
  if (!zone) return check_zone(call.text(2));
  Value time = call[0].is(Kind::kInt) ? checked_timestamp(time_of_count(call.integer(0), kNanosPerMilli)) : call[0];
  if (failed(time)) return time;
  return or_error([&] { return Value::string(format_time(time.as_timestamp(), call.text(1), *zone)); });
}

using PartOfTime = std::int64_t (*)(Civil local, std::int32_t nanos);

template <PartOfTime kPart>
Value local_part(const Call& call) {
  const std::optional<TimeZone> zone = call.has(1) ? TimeZone::named(call.text(1)) : TimeZone();
  if (!zone) return check_zone(call.text(1));
  const Timestamp time = call[0].as_timestamp();
  return Value::integer(kPart(Civil(1970) + zone->to_local(time.seconds), time.nanos));
}

template <PartOfTime kPart>
constexpr Function accessor(std::string_view name) {
  return {name, "t|s", local_part<kPart>, true, check_zone, 1};
}

std::int64_t year(Civil local, std::int32_t /*nanos*/) { return local.year(); }
std::int64_t month(Civil local, std::int32_t /*nanos*/) { return local.month() - 1; }
std::int64_t date(Civil local, std::int32_t /*nanos*/) { return local.day(); }
std::int64_t day_of_month(Civil local, std::int32_t /*nanos*/) { return local.day() - 1; }
std::int64_t day_of_year(Civil local, std::int32_t /*nanos*/) { return absl::GetYearDay(local) - 1; }
// Abseil's week starts on Monday, and CEL's on Sunday.
std::int64_t day_of_week(Civil local, std::int32_t /*nanos*/) {
  return (static_cast<int>(absl::GetWeekday(local)) + 1) % 7;
}
std::int64_t hour(Civil local, std::int32_t /*nanos*/) { return local.hour(); }
std::int64_t minute(Civil local, std::int32_t /*nanos*/) { return local.minute(); }
std::int64_t second(Civil local, std::int32_t /*nanos*/) { return local.second(); }
std::int64_t millisecond(Civil /*local*/, std::int32_t nanos) { return nanos / kNanosPerMilli; }

template <std::int64_t kSeconds>
Value whole_units(const Call& call) {
  return Value::integer(call[0].as_duration() / (kSeconds * kNanosPerSecond));
}

Value millisecond_of_duration(const Call& call) {
  return Value::integer(call[0].as_duration() % kNanosPerSecond / kNanosPerMilli);
}

Value now(const Call& /*call*/) { return Value::timestamp(time_of_count(wall_clock_ms(), kNanosPerMilli)); }

constexpr auto kFunctions = std::to_array<Function>({
    {"timestamp", "s", [](const Call& call) { return timestamp_from(call.text(0)); }, true, timestamp_from},
    {"timestamp", "i", [](const Call& call) { return checked_timestamp({.seconds = call.integer(0)}); }, true},
    {"timestamp", "t", [](const Call& call) { return call[0]; }, true},
    {"duration", "s", [](const Call& call) { return duration_from(call.text(0)); }, false, duration_from},
    {"duration", "p", [](const Call& call) { return call[0]; }, true},
    {.name = "now", .body = now, .constant_time = true, .may_run_when_compiling = false},
    {"time.parse", "ss|s", parse_time, false, check_reading_pattern, 1},
    {"time.format", "ts|s", format, false, check_writing_pattern, 1},
    {"time.format", "is|s", format, false, check_writing_pattern, 1},
    accessor<year>(".getFullYear"),
    accessor<month>(".getMonth"),
    accessor<date>(".getDate"),
    accessor<day_of_month>(".getDayOfMonth"),
    accessor<day_of_year>(".getDayOfYear"),
    accessor<day_of_week>(".getDayOfWeek"),
    accessor<hour>(".getHours"),
    accessor<minute>(".getMinutes"),
    accessor<second>(".getSeconds"),
    accessor<millisecond>(".getMilliseconds"),
    {".getHours", "p", whole_units<3600>, true},
    {".getMinutes", "p", whole_units<60>, true},
    {".getSeconds", "p", whole_units<1>, true},
    {".getMilliseconds", "p", millisecond_of_duration, true},
});

}  // namespace

std::span<const Function> time_functions() { return kFunctions; }

}  // namespace millrace::expr
