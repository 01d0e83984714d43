#include "worker/serde/avro/scalars.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <string>
#include <utility>

#include "worker/serde/base/conversions.h"
#include "worker/value/decimal.h"
#include "worker/value/json.h"
#include "worker/value/json_scan.h"
#include "worker/value/number.h"
#include "worker/value/time.h"
#include "worker/value/time_pattern.h"

namespace millrace::serde::avro {
namespace {

using expr::Kind;
using expr::kNanosPerSecond;
using expr::Timestamp;
using expr::Value;

constexpr std::int64_t kSecondsPerDay = 86'400;
constexpr std::int64_t kNanosPerMilli = 1'000'000;
constexpr double kFloatOverflow = 0x1.ffffffp127;  // Anything less rounds to a finite float.
constexpr std::size_t kDateLength = 10;

std::int64_t divide_down(std::int64_t number, std::int64_t by) { return (number / by) - (number % by < 0 ? 1 : 0); }

Timestamp time_of(const Type& type, std::int64_t count) {
  if (type.logical == Logical::kDate) return {.seconds = count * kSecondsPerDay};
  return expr::time_of_count(count, type.unit_nanos);
}

// Of a date or a local timestamp.
[[gnu::noinline]] Value text_of_time(const Type& type, Timestamp time) {
  std::string text = expr::format_timestamp(time);
  text.resize(type.logical == Logical::kDate ? kDateLength : text.size() - 1);  // Without the Z.
  return Value::string(text);
}

// Text must name a zone for a timestamp, and none for a date or a local one.
std::optional<Timestamp> time_in(const Type& type, const Value& value) {
  if (value.is(Kind::kTimestamp)) return value.as_timestamp();
  if (!value.is(Kind::kString)) return std::nullopt;
  const auto parsed = expr::parse_date_time(value.text());
  if (!parsed || parsed->has_zone != (type.written_as == Logical::kTimestamp)) return std::nullopt;
  if (type.written_as == Logical::kDate && value.text().size() != kDateLength) return std::nullopt;
  return parsed->time;
}

// A number that is still JSON text gives its own digits, which a double may not hold. Empty for any other value.
std::string_view digits_of(const Value& written, const Value& value) {
  return value.is_number() && written.is(Kind::kJson) ? written.json_text() : std::string_view();
}

std::optional<std::int64_t> to_number(const Type& type, const Value& written, const Value& value, Origin origin) {
  const std::string_view digits = digits_of(written, value);
  if (const std::size_t point = digits.find('.');
      point != std::string_view::npos && digits.find_first_not_of('0', point + 1) == std::string_view::npos) {
    return expr::parse_number<std::int64_t>(digits.substr(0, point));
  }
  if (const std::optional<std::int64_t> number = whole_number(value)) return number;
  if (type.written_as == Logical::kNone) {
    // Another schema's time may have been in another unit.
    if (!value.is(Kind::kTimestamp) || origin != Origin::kFlow) return std::nullopt;
    return count_of(value.as_timestamp(), kNanosPerMilli);
  }
  if (type.written_as == Logical::kTimeOfDay) {
    std::optional<std::int64_t> nanos;
    if (value.is(Kind::kDuration)) nanos = value.as_duration();
    if (value.is(Kind::kString)) nanos = expr::parse_duration(value.text());
    return nanos ? std::optional(*nanos / type.unit_nanos) : std::nullopt;
  }
  const std::optional<Timestamp> time = time_in(type, value);
  if (!time) return std::nullopt;
  return type.written_as == Logical::kDate ? divide_down(time->seconds, kSecondsPerDay)
                                           : count_of(*time, type.unit_nanos);
}

std::optional<Value> to_text(const Value& written, const Value& value) {
  if (value.is(Kind::kString)) return value;
  if (const std::string_view digits = digits_of(written, value); !digits.empty()) return Value::string(digits);
  if (value.is(Kind::kBytes)) return expr::is_utf8(value.text()) ? std::optional(value) : std::nullopt;
  if (value.is_null() || value.is(Kind::kList) || value.is(Kind::kMap)) return std::nullopt;
  std::string text;
  expr::append_text(text, value);
  return Value::string(text);
}

std::optional<Value> to_symbol(const Type& type, const Value& value) {
  if (!value.is(Kind::kString)) return std::nullopt;
  for (const std::string_view symbol : {value.text(), std::string_view(type.default_symbol)}) {
    const auto found = std::find(type.symbols.begin(), type.symbols.end(), symbol);
    if (found != type.symbols.end()) return Value::integer(found - type.symbols.begin());
  }
  return std::nullopt;
}

std::optional<std::string> bytes_in(std::string_view text, Origin origin) {
  if (origin == Origin::kAnotherSchema) return std::string(text);
  std::string bytes;
  if (origin == Origin::kFlow) return absl::Base64Unescape(text, &bytes) ? std::optional(bytes) : std::nullopt;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const unsigned first = static_cast<std::uint8_t>(text[at]);
    if (first > 0xC3) return std::nullopt;  // Past U+00FF.
    bytes += static_cast<char>(first < 0x80 ? first : (first << 6U) | (static_cast<std::uint8_t>(text[++at]) & 0x3FU));
  }
  return bytes;
}

std::optional<std::string> unscaled(const Type& type, const Value& decimal) {
  const Value rounded = expr::rescaled(decimal, type.scale);
  const int digits = expr::decimal_sign(rounded) == 0 ? 0 : expr::decimal_precision(rounded) + std::min(type.scale, 0);
  if (digits > type.precision) return std::nullopt;
  return expr::unscaled_bytes(rounded, type.scale);
}

std::optional<std::string> to_decimal(const Type& type, const Value& written, const Value& value) {
  std::optional<std::string> bytes;
  try {
    if (value.is_number()) bytes = unscaled(type, expr::to_decimal(written));
    if (const auto parsed = value.is(Kind::kString) ? expr::parse_decimal(value.text()) : std::nullopt) {
      bytes = unscaled(type, *parsed);
    }
  } catch (const expr::ValueError&) {
    // A number that no decimal holds. Only a tiny one has a rounded value.
    if ((value.is_number() ? value.to_double() : expr::nearest_double(value.text())) == 0) bytes = std::string(1, '\0');
  }
  if (bytes && bytes->size() < type.size) {
    bytes->insert(0, type.size - bytes->size(), static_cast<std::int8_t>(bytes->front()) < 0 ? '\xff' : '\0');
  }
  return bytes;
}

std::optional<Value> to_bytes(const Type& type, const Value& written, const Value& value, Origin origin) {
  std::optional<std::string> bytes;
  if (value.is(Kind::kBytes)) {
    bytes = value.text();
  } else if (type.logical == Logical::kDecimal && origin != Origin::kDefault) {
    bytes = to_decimal(type, written, value);
  } else if (value.is(Kind::kString)) {
    bytes = bytes_in(value.text(), origin);
  }
  if (!bytes || (type.base == Base::kFixed && bytes->size() != type.size)) return std::nullopt;
  return Value::bytes(*bytes);
}

}  // namespace

std::optional<std::int64_t> count_of(Timestamp time, std::int64_t unit_nanos) {
  const auto unit = static_cast<std::int32_t>(unit_nanos);  // A narrow division is quicker.
  const __int128_t count =
      (__int128_t{time.seconds} * (static_cast<std::int32_t>(kNanosPerSecond) / unit)) + (time.nanos / unit);
  if (count != static_cast<std::int64_t>(count)) return std::nullopt;
  return static_cast<std::int64_t>(count);
}

Value from_number(const Type& type, std::int64_t number) {
  if (type.logical == Logical::kNone) return Value::integer(number);
  const Timestamp time = time_of(type, number);
  if (type.logical == Logical::kTimeOfDay) {
    return number >= 0 && time.seconds < kSecondsPerDay ? Value::duration(number * type.unit_nanos)
                                                        : Value::integer(number);
  }
  if (!expr::is_in_range(time)) return Value::integer(number);
  if (type.logical == Logical::kTimestamp) return Value::timestamp(time);
  return text_of_time(type, time);
}

Value from_bytes(const Type& type, std::string_view bytes) {
  if (type.logical != Logical::kDecimal) return Value::borrowed_bytes(bytes);
  const Value decimal = expr::decimal_from_unscaled(bytes.empty() ? std::string_view("\0", 1) : bytes, type.scale);
  // Databases keep ids and counts in such columns.
  const std::optional<std::int64_t> whole = type.scale == 0 ? expr::decimal_to_int(decimal) : std::nullopt;
  return whole ? Value::integer(*whole) : decimal;
}

Value from_float(float number) {
  std::array<char, 32> digits{};
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
  double nearest = 0;
  std::from_chars(digits.data(), end, nearest);
  // Rounding twice can miss the float, and NaN would lose its bits.
  return Value::real(to_float(nearest) == number ? nearest : number);
}

float to_float(double number) {
  return static_cast<float>(std::isfinite(number) ? std::clamp<double>(number, -FLT_MAX, FLT_MAX) : number);
}

std::optional<Value> to_scalar(const Type& type, const Value& value, Origin origin) {
  const Value plain = value.resolved();
  switch (type.base) {
    case Base::kNull:
      return plain.is_null() ? std::optional(plain) : std::nullopt;
    case Base::kBoolean:
      return plain.is(Kind::kBool) ? std::optional(plain) : std::nullopt;
    case Base::kInt:
    case Base::kLong: {
      const std::optional<std::int64_t> number = to_number(type, value, plain, origin);
      if (!number || (type.base == Base::kInt && !std::in_range<std::int32_t>(*number))) return std::nullopt;
      return Value::integer(*number);
    }
    case Base::kFloat:
    case Base::kDouble: {
      const std::optional<double> number = real_number(plain);
      if (!number || (type.base == Base::kFloat && std::isfinite(*number) && std::abs(*number) >= kFloatOverflow)) {
        return std::nullopt;
      }
      return Value::real(*number);
    }
    case Base::kString:
      return to_text(value, plain);
    case Base::kEnum:
      return to_symbol(type, plain);
    case Base::kBytes:
    case Base::kFixed:
      return to_bytes(type, value, plain, origin);
    default:
      return std::nullopt;
  }
}

}  // namespace millrace::serde::avro
