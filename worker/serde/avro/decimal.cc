#include "worker/serde/avro/decimal.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "worker/value/text.h"
#include "worker/value/value.h"

namespace millrace::serde::avro {
namespace {

constexpr unsigned kByte = 256;
constexpr unsigned kSignBit = 128;

// The lowest first, in any base.
using Digits = std::vector<std::uint8_t>;

void multiply_and_add(Digits& digits, unsigned base, unsigned factor, unsigned carry) {
  for (std::uint8_t& digit : digits) {
    carry += digit * factor;
    digit = static_cast<std::uint8_t>(carry % base);
    carry /= base;
  }
  for (; carry > 0; carry /= base) digits.push_back(static_cast<std::uint8_t>(carry % base));
}

bool take(std::string_view& text, char letter) {
  if (!text.starts_with(letter)) return false;
  text.remove_prefix(1);
  return true;
}

// digits * 10^exponent, with no leading zero.
struct Number {
  bool negative = false;
  std::string digits;
  std::int64_t exponent = 0;
};

std::optional<Number> parse(std::string_view text) {
  Number number{.negative = take(text, '-')};
  if (const std::size_t mark = text.find_first_of("eE"); mark != std::string_view::npos) {
    std::string_view power = text.substr(mark + 1);
    take(power, '+');
    const std::optional<int> exponent = expr::parse_number<int>(power);
    if (!exponent) return std::nullopt;
    number.exponent = *exponent;
    text = text.substr(0, mark);
  }
  number.digits = text;
  if (const std::size_t point = text.find('.'); point != std::string_view::npos) {
    number.digits.erase(point, 1);
    number.exponent -= static_cast<std::int64_t>(number.digits.size() - point);
  }
  if (number.digits.empty() || !std::all_of(number.digits.begin(), number.digits.end(), expr::is_digit)) {
    return std::nullopt;
  }
  number.digits.erase(0, number.digits.find_first_not_of('0'));
  return number;
}

// The decimal digits of the number times 10^scale.
std::optional<Digits> unscaled(const Number& number, int precision, int scale) {
  const std::int64_t kept = std::ssize(number.digits) + number.exponent + scale;
  if (number.digits.empty() || kept < 0) return Digits();
  if (kept > precision) return std::nullopt;
  const auto digit = [&](std::int64_t at) {
    return at < std::ssize(number.digits) ? number.digits[static_cast<std::size_t>(at)] - '0' : 0;
  };
  Digits digits;
  for (std::int64_t at = kept; at-- > 0;) digits.push_back(static_cast<std::uint8_t>(digit(at)));
  if (digit(kept) >= 5) multiply_and_add(digits, 10, 1, 1);
  if (std::ssize(digits) > precision) return std::nullopt;
  return digits;
}

}  // namespace

std::string decimal_text(std::string_view bytes, int scale) {
  if (bytes.size() > kMaxDecimalBytes) {
    throw expr::ValueError(fmt::format("a decimal has over {} bytes", kMaxDecimalBytes));
  }
  const bool negative = !bytes.empty() && static_cast<std::uint8_t>(bytes.front()) >= kSignBit;
  Digits digits;
  for (const char byte : bytes) multiply_and_add(digits, 10, kByte, static_cast<std::uint8_t>(negative ? ~byte : byte));
  if (negative) multiply_and_add(digits, 10, 1, 1);

  const auto decimals = static_cast<std::size_t>(scale);
  digits.resize(std::max(digits.size(), decimals + 1));
  std::string text = negative ? "-" : "";
  for (std::size_t at = digits.size(); at-- > 0;) {
    text += static_cast<char>('0' + digits[at]);
    if (at == decimals && at > 0) text += '.';
  }
  return text;
}

std::optional<std::string> decimal_bytes(std::string_view text, int precision, int scale) {
  const std::optional<Number> number = parse(text);
  const std::optional<Digits> digits = number ? unscaled(*number, precision, scale) : std::nullopt;
  if (!digits) return std::nullopt;
  Digits bytes;
  for (auto digit = digits->rbegin(); digit != digits->rend(); ++digit) multiply_and_add(bytes, kByte, 10, *digit);
  const bool negative = number->negative && !bytes.empty();
  bytes.push_back(0);
  if (negative) {
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(~byte);
    multiply_and_add(bytes, kByte, 1, 1);
  }
  // The byte that was added for the sign can go if the next one has the same.
  if (bytes.size() > 1 && (bytes[bytes.size() - 2] >= kSignBit) == negative) bytes.pop_back();
  if (bytes.size() > kMaxDecimalBytes) return std::nullopt;
  return std::string(bytes.rbegin(), bytes.rend());
}

}  // namespace millrace::serde::avro
