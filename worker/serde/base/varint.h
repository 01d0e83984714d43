#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "worker/value/words.h"

// Numbers as Avro and the exact format write them: seven bits in each byte, the lowest first, and the eighth set in all
// bytes but the last. Up to eight bytes take no branch on their count, which the processor could not predict.
namespace millrace::serde {

inline std::uint64_t zigzag(std::int64_t number) {
  return (static_cast<std::uint64_t>(number) << 1U) ^ static_cast<std::uint64_t>(number >> 63);
}

inline std::int64_t from_zigzag(std::uint64_t bits) {
  return static_cast<std::int64_t>((bits >> 1U) ^ (0 - (bits & 1U)));
}

// Needs room for 10 bytes, and returns where the number ends.
inline char* put_varint(char* to, std::uint64_t number) {
  constexpr std::uint64_t kEighthBits = expr::kEachByte * 0x80;
  for (; number >> 56U != 0; number >>= 7U) *to++ = static_cast<char>(number | 0x80U);
  number = (number & 0x0FFF'FFFFU) | ((number & 0x00FF'FFFF'F000'0000U) << 4U);
  number = (number & 0x0000'3FFF'0000'3FFFU) | ((number & 0x0FFF'C000'0FFF'C000U) << 2U);
  number = (number & 0x007F'007F'007F'007FU) | ((number & 0x3F80'3F80'3F80'3F80U) << 1U);
  const auto last = static_cast<unsigned>(63 - std::countl_zero(number | 1U)) / 8;
  expr::store_word(to, number | (kEighthBits & ((std::uint64_t{1} << (8 * last)) - 1)));
  return to + last + 1;
}

// For lengths and indexes, which mostly take one byte.
inline char* put_small_varint(char* to, std::uint64_t number) {
  if (number >= 0x80) return put_varint(to, number);
  *to = static_cast<char>(number);
  return to + 1;
}

// Takes a number off the start of `rest`. Returns false, and takes nothing, for some long ones and near the end.
[[gnu::always_inline]] inline bool take_short_varint(std::string_view& rest, std::uint64_t& number) {
  if (rest.size() < sizeof(number)) return false;
  number = expr::load_word(rest.data());
  const std::uint64_t ends = ~number & (expr::kEachByte * 0x80);
  if (ends == 0) return false;
  rest.remove_prefix((static_cast<unsigned>(std::countr_zero(ends)) / 8) + 1);
  number &= ends ^ (ends - 1);
  number = (number & 0x007F'007F'007F'007FU) | ((number & 0x7F00'7F00'7F00'7F00U) >> 1U);
  number = (number & 0x0000'3FFF'0000'3FFFU) | ((number & 0x3FFF'0000'3FFF'0000U) >> 2U);
  number = (number & 0x0FFF'FFFFU) | ((number & 0x0FFF'FFFF'0000'0000U) >> 4U);
  return true;
}

// The same for a number of one byte.
[[gnu::always_inline]] inline bool take_small_varint(std::string_view& rest, std::uint64_t& number) {
  if (rest.empty() || (number = static_cast<std::uint8_t>(rest.front())) >= 0x80) return false;
  rest.remove_prefix(1);
  return true;
}

}  // namespace millrace::serde
