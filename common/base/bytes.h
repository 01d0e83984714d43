#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace millrace {

// A view of a record's key, value or header value. Kafka tells null from empty.
using NullableBytes = std::optional<std::string_view>;

struct HeaderView {
  std::string_view name;
  NullableBytes value;
};

template <typename Int>
void append_big_endian(std::string& out, Int number) {
  const auto bits = static_cast<std::make_unsigned_t<Int>>(number);
  char bytes[sizeof(Int)];
#pragma GCC unroll 8  // The compiler then sees a byte swap.
  for (std::size_t i = 0; i < sizeof(Int); ++i) bytes[i] = static_cast<char>(bits >> (8 * (sizeof(Int) - 1 - i)));
  out.append(bytes, sizeof(Int));
}

// `bytes` must hold at least sizeof(Int) bytes.
template <typename Int>
Int read_big_endian(std::string_view bytes) {
  std::make_unsigned_t<Int> bits = 0;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < sizeof(Int); ++i) bits = (bits << 8U) | static_cast<std::uint8_t>(bytes[i]);
  return static_cast<Int>(bits);
}

}  // namespace millrace
