#include "worker/engine/processors/order_key.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "worker/value/decimal.h"
#include "worker/value/json.h"
#include "worker/value/number.h"

namespace millrace::processors {
namespace {

using expr::Kind;
using expr::Value;
using expr::ValueError;

enum Range : char { kMinusInfinity = '0', kNegative, kZero, kPositive, kPlusInfinity };

// The range, the place of the first digit, and the digits. `text` has no exponent.
void append_number(std::string_view text, std::string& out) {
  constexpr int kPlaceBias = 500;
  static_assert(expr::kMaxDecimalDigits < kPlaceBias);
  const std::size_t first = text.find_first_not_of("-0.");
  if (first == std::string_view::npos) return out.push_back(kZero);
  const bool negative = text.front() == '-';
  const std::size_t point = std::min(text.find('.'), text.size());
  const int place = kPlaceBias + static_cast<int>(point) - static_cast<int>(first);
  const auto append_digit = [&](int digit) { out += static_cast<char>(negative ? '9' - digit : '0' + digit); };
  out.push_back(negative ? kNegative : kPositive);
  for (const int unit : {100, 10, 1}) append_digit(place / unit % 10);
  for (const char digit : text.substr(first, text.find_last_not_of("0.") + 1 - first)) {
    if (digit != '.') append_digit(digit - '0');
  }
  if (negative) out += '~';  // So that -1 follows -1.5.
}

void append_integer(std::int64_t number, std::string& out) {
  const fmt::format_int text(number);
  append_number({text.data(), text.size()}, out);
}

void append_any_number(const Value& number, std::string& out) {
  if (number.is(Kind::kInt)) return append_integer(number.as_int(), out);
  if (number.is(Kind::kDouble) && !std::isfinite(number.as_double())) {
    if (std::isnan(number.as_double())) throw ValueError("NaN cannot be put in order");
    return out.push_back(number.as_double() < 0 ? kMinusInfinity : kPlusInfinity);
  }
  std::string text;
  expr::append_decimal(text, expr::to_decimal(number));
  append_number(text, out);
}

}  // namespace

std::string order_key(const Value& value) {
  const Value plain = value.resolved();
  std::string key;
  if (plain.is_number()) {
    append_any_number(plain, key += 'n');
    return key;
  }
  switch (plain.kind()) {
    case Kind::kBool:
      return plain.as_bool() ? "b1" : "b0";
    case Kind::kString:
      (key += 's') += plain.text();
      return key;
    case Kind::kBytes:
      key += 'y';
      for (const char byte : plain.text()) key += fmt::format("{:02x}", static_cast<std::uint8_t>(byte));
      return key;
    case Kind::kDuration:
      append_integer(plain.as_duration(), key += 'd');
      return key;
    case Kind::kTimestamp: {
      constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63U;
      const expr::Timestamp time = plain.as_timestamp();
      return fmt::format("t{:016x}{:08x}", static_cast<std::uint64_t>(time.seconds) ^ kSignBit, time.nanos);
    }
    default:
      throw ValueError(fmt::format("{} cannot be put in order", expr::describe(plain)));
  }
}

void require_comparable(const Value& value, std::string_view key, std::string_view other_key) {
  if (key.substr(0, 1) == other_key.substr(0, 1)) return;
  throw ValueError(fmt::format("{} cannot be put in order with the group's other values, which have another type",
                               expr::describe(value)));
}

}  // namespace millrace::processors
