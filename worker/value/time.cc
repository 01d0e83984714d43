#include "worker/value/time.h"

#include <absl/time/civil_time.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "worker/value/text.h"

namespace millrace::expr {
namespace {

__extension__ using Int128 = __int128;

// The two digits at `at`, or a number so far below zero that any sum with it stays negative.
int two_digits(std::string_view text, std::size_t at) {
  if (at + 2 > text.size() || !is_digit(text[at]) || !is_digit(text[at + 1])) return -100'000;
  return (text[at] - '0') * 10 + (text[at + 1] - '0');
}

bool is_below(int number, int limit) { return number >= 0 && number < limit; }

bool take(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

std::string_view take_digits(std::string_view& text) {
  std::size_t count = 0;
  while (count < text.size() && is_digit(text[count])) ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

// What the digits after a point come to, in billionths.
std::int32_t billionths(std::string_view decimals) {
  std::int32_t sum = 0;
  for (std::size_t i = 0; i < 9; ++i) sum = sum * 10 + (i < decimals.size() ? decimals[i] - '0' : 0);
  return sum;
}

std::optional<std::int64_t> take_unit_nanos(std::string_view& text) {
  constexpr std::array<std::pair<std::string_view, std::int64_t>, 7> kUnits{{{"ns", 1},
                                                                             {"us", 1'000},
                                                                             {"µs", 1'000},
                                                                             {"ms", 1'000'000},
                                                                             {"s", kNanosPerSecond},
                                                                             {"m", 60 * kNanosPerSecond},
                                                                             {"h", 3600 * kNanosPerSecond}}};
  for (const auto& [name, nanos] : kUnits) {
    if (!text.starts_with(name)) continue;
    text.remove_prefix(name.size());
    return nanos;
  }
  return std::nullopt;
}

std::string decimals_of(std::int64_t nanos) {
  if (nanos == 0) return "";
  std::string text = fmt::format(".{:09}", nanos);
  return text.erase(text.find_last_not_of('0') + 1);
}

}  // namespace

Timestamp time_of_count(std::int64_t count, std::int64_t unit_nanos) {
  const auto in_units = [count](std::int64_t nanos) -> Timestamp {
    const std::int64_t per_second = kNanosPerSecond / nanos;
    const std::int64_t rest = count % per_second;
    return {(count / per_second) - (rest < 0 ? 1 : 0),
            static_cast<std::int32_t>((rest < 0 ? rest + per_second : rest) * nanos)};
  };
  // A constant unit needs no division.
  if (unit_nanos == 1'000'000) return in_units(1'000'000);
  return unit_nanos == 1000 ? in_units(1000) : in_units(unit_nanos);
}

std::optional<std::int64_t> parse_utc_offset(std::string_view text) {
  const bool west = take(text, '-');
  if (!west && !take(text, '+')) return std::nullopt;
  if (text.size() != 2 && text.size() != 4 && (text.size() != 5 || text[2] != ':')) return std::nullopt;
  const int hours = two_digits(text, 0);
  const int minutes = text.size() == 2 ? 0 : two_digits(text, text.size() - 2);
  if (!is_below(hours, 24) || !is_below(minutes, 60)) return std::nullopt;
  return (hours * 60 + minutes) * (west ? -60 : 60);
}

std::optional<std::int64_t> parse_duration(std::string_view text) {
  const bool negative = take(text, '-');
  if (!negative) take(text, '+');
  if (text == "0") return 0;
  const Int128 limit = Int128{std::numeric_limits<std::int64_t>::max()} + (negative ? 1 : 0);
  Int128 total = 0;
  do {
    const std::string_view digits = take_digits(text);
    const std::string_view decimals = take(text, '.') ? take_digits(text) : "";
    const auto whole = digits.empty() && !decimals.empty() ? 0 : parse_number<std::uint64_t>(digits);
    const std::optional<std::int64_t> unit = take_unit_nanos(text);
    if (!whole || !unit) return std::nullopt;
    total += Int128{*whole} * *unit + Int128{billionths(decimals)} * *unit / kNanosPerSecond;
    if (total > limit) return std::nullopt;
  } while (!text.empty());
  return static_cast<std::int64_t>(negative ? -total : total);
}

std::string format_timestamp(Timestamp time) {
  const absl::CivilSecond civil = absl::CivilSecond(1970) + time.seconds;
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}{}Z", civil.year(), civil.month(), civil.day(), civil.hour(),
                     civil.minute(), civil.second(), decimals_of(time.nanos));
}

std::string format_duration(std::int64_t nanos) {
  return fmt::format("{}{}{}s", nanos < 0 ? "-" : "", std::abs(nanos / kNanosPerSecond),
                     decimals_of(std::abs(nanos % kNanosPerSecond)));
}

}  // namespace millrace::expr
