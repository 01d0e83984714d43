#include "worker/serde/event_time.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "worker/value/json.h"
#include "worker/value/text.h"
#include "worker/value/time.h"

namespace millrace::serde {
namespace {

using expr::Kind;
using expr::Value;
using expr::ValueError;

constexpr std::array<std::string_view, 5> kUnitNames{"seconds", "millis", "micros", "nanos", "days"};
constexpr std::array<std::int64_t, 5> kUnitNanos{1'000'000'000, 1'000'000, 1'000, 1, 86'400'000'000'000};
constexpr std::int64_t kNanosPerMilli = 1'000'000;
constexpr Millis kYear1971 = 31'536'000'000;
// 1990. A count that gives an earlier time is more likely in another unit, or from a test.
constexpr Millis kEarliestLikelyTime = 631'152'000'000;
// Later than any time, and safe to subtract from.
constexpr Millis kFarFuture = std::numeric_limits<Millis>::max() / 2;

// The number that `time` is or spells, or null.
Value as_count(const Value& time) {
  if (time.is_number()) return time;
  // A dash past the start is a date's.
  if (!time.is(Kind::kString) || time.text().find('-', 1) != std::string_view::npos) return {};
  if (const auto count = expr::parse_number<std::int64_t>(time.text())) return Value::integer(*count);
  const auto count = expr::parse_number<double>(time.text(), std::chars_format::fixed);
  return count ? Value::real(*count) : Value();
}

// Any time before the epoch gives -1.
Millis to_millis(const Value& count, TimeUnit unit) {
  const std::int64_t nanos = kUnitNanos[static_cast<std::size_t>(unit)];
  if (count.is(Kind::kInt)) {
    if (count.as_int() < 0) return -1;
    if (unit == TimeUnit::kMillis) return count.as_int();
    if (const Millis each = nanos / kNanosPerMilli; each > 0) return std::min(count.as_int(), kFarFuture / each) * each;
    return count.as_int() / (kNanosPerMilli / nanos);
  }
  // The nearest double to 1700000000.123 is a little below it, so round to microseconds first.
  const double micros = std::round(count.to_double() * static_cast<double>(nanos) / 1000);
  if (!(micros >= 0)) return -1;
  return static_cast<Millis>(std::min(micros / 1000, static_cast<double>(kFarFuture)));
}

Millis to_millis(expr::Timestamp time) {
  return (std::clamp<Millis>(time.seconds, -1, kFarFuture / 1000) * 1000) + (time.nanos / kNanosPerMilli);
}

std::string show(Millis time) {
  constexpr Millis kYear10000 = 253'402'300'800'000;
  return time >= kYear10000 ? "past the year 9999" : expr::format_timestamp({.seconds = time / 1000});
}

bool is_allowed(Millis time, const EventTimeRules& rules, Millis now) {
  return time >= 0 && time - now <= rules.max_future;
}

bool is_likely(Millis time, const EventTimeRules& rules, Millis now) {
  return time >= kEarliestLikelyTime && is_allowed(time, rules, now);
}

// How else `time` may be meant, if it is a count.
std::optional<std::string> other_reading(const Value& time, const EventTimeRules& rules, Millis now) {
  const Value count = as_count(time);
  if (!count.is_number() || rules.pattern) return std::nullopt;
  for (const char* pattern : {"%Y%m%d", "%Y%m%d%H%M%S"}) {
    const auto date = expr::TimePattern(pattern).parse(expr::describe(count), nullptr);
    const bool has_all_digits = expr::describe(count).size() == std::string_view(pattern).size() + 2;
    if (date && has_all_digits && is_likely(to_millis(date->time), rules, now)) {
      return fmt::format(R"(it reads as a date, so try `timestampFormat: "{}"` on the source)", pattern);
    }
  }
  for (std::size_t unit = 0; unit < kUnitNames.size(); ++unit) {
    if (const Millis millis = to_millis(count, static_cast<TimeUnit>(unit)); is_likely(millis, rules, now)) {
      return fmt::format("in {0} it is {1}, so try `timestampUnit: {0}` on the source", kUnitNames[unit], show(millis));
    }
  }
  return std::nullopt;
}

[[noreturn]] void refuse_future(std::string_view subject, Millis time, std::string_view remedy) {
  throw ValueError(
      fmt::format("{} is {}, further ahead of the clock than `maxFuture` allows; {}", subject, show(time), remedy));
}

std::optional<expr::DateTime> as_date_time(const Value& time, const EventTimeRules& rules, const expr::TimeZone* zone) {
  if (!rules.pattern) return time.is(Kind::kString) ? expr::parse_date_time(time.text(), zone) : std::nullopt;
  std::string text;
  expr::append_text(text, time);
  return rules.pattern->parse(text, zone);
}

Millis unchecked_millis(const Value& time, const EventTimeRules& rules) {
  if (time.is(Kind::kTimestamp)) return to_millis(time.as_timestamp());
  if (!rules.pattern) {
    const Value count = as_count(time);
    if (count.is_number() && !std::isnan(count.to_double())) return to_millis(count, rules.unit);
  }
  if (time.is_null()) {
    throw ValueError("event time is null; check the field that the source's `timestamp` reads, or give it a fallback");
  }
  const expr::TimeZone* zone = rules.zone ? &*rules.zone : nullptr;
  const std::optional<expr::DateTime> parsed = as_date_time(time, rules, zone);
  if (!parsed) {
    throw ValueError(fmt::format(
        "event time {} is not a time; {}. An abbreviation such as CET needs a `timeZone` that uses it",
        expr::describe(time),
        rules.pattern ? "it must match the source's `timestampFormat`"
                      : "it must be a timestamp, a count since the epoch, or like 2024-03-01T12:00:00Z, unless the "
                        "source has a `timestampFormat`"));
  }
  if (const std::optional<expr::Timestamp> instant = parsed->instant(zone)) return to_millis(*instant);
  throw ValueError(fmt::format("event time {} names no zone; give the source a `timeZone`, such as UTC or Europe/Paris",
                               expr::describe(time)));
}

Millis earliest_allowed(const EventTimeRules& rules, Millis record_time) {
  return rules.not_before.value_or(record_time > kYear1971 ? kYear1971 : 0);
}

[[gnu::noinline]] Millis any_event_time(const Value& time, const EventTimeRules& rules, Millis now,
                                        Millis record_time) {
  const Value plain = time.resolved();
  const Millis millis = unchecked_millis(plain, rules);
  const Millis earliest = earliest_allowed(rules, record_time);
  if (millis >= earliest && is_allowed(millis, rules, now)) return millis;

  const std::string subject = "event time " + expr::describe(time);
  if (millis < 0) throw ValueError(subject + " is negative; times must be in 1970 or later");
  const std::optional<std::string> reading = other_reading(plain, rules, now);
  if (millis >= earliest) {
    refuse_future(subject, millis, reading.value_or("raise the source's `maxFuture` if such times are real"));
  }
  throw ValueError(fmt::format("{} is {}, earlier than `notBefore` allows; {}", subject, show(millis),
                               reading.value_or("give the source `notBefore: 1970-01-01` if such times are real")));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_record_time(Millis time) {
  const std::string subject = fmt::format("the record's timestamp {}", time);
  if (time < 0) throw ValueError(subject + " is negative; give the source a `timestamp` expression that supplies one");
  refuse_future(subject, time, "give the source a `timestamp` expression, or raise its `maxFuture`");
}

}  // namespace

Millis event_time(const Value& time, const EventTimeRules& rules, Millis now, Millis record_time) {
  const bool is_good_millis = time.is(Kind::kInt) && rules.unit == TimeUnit::kMillis && !rules.pattern &&
                              time.as_int() >= earliest_allowed(rules, record_time) &&
                              is_allowed(time.as_int(), rules, now);
  return is_good_millis ? time.as_int() : any_event_time(time, rules, now, record_time);
}

Millis checked_record_time(Millis time, const EventTimeRules& rules, Millis now) {
  if (!is_allowed(time, rules, now)) refuse_record_time(time);
  return time;
}

std::optional<std::string> seconds_warning(const Value& time, const EventTimeRules& rules, Millis now) {
  if (rules.unit != TimeUnit::kMillis || rules.pattern) return std::nullopt;
  const Value count = as_count(time.resolved());
  if (!count.is_number()) return std::nullopt;
  const Millis in_seconds = to_millis(count, TimeUnit::kSeconds);
  if (!is_likely(in_seconds, rules, now)) return std::nullopt;
  return fmt::format(
      "event time {} is read as milliseconds, which gives {}; if it means {}, set `timestampUnit: seconds`",
      expr::describe(time), show(to_millis(count, TimeUnit::kMillis)), show(in_seconds));
}

}  // namespace millrace::serde
