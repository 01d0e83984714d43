#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

// Numbers as the offsets' metadata holds them: in base 36, each after a space.
namespace millrace::topology {

inline constexpr int kNumberBase = 36;

inline void append_numbers(std::string& out, std::initializer_list<std::int64_t> numbers) {
  for (const std::int64_t number : numbers) {
    std::array<char, 16> digits{};
    out += ' ';
    out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number, kNumberBase).ptr);
  }
}

// Removes it from the front of `rest`, if one stands there.
inline std::optional<std::int64_t> take_number(std::string_view& rest) {
  if (!rest.starts_with(' ')) return std::nullopt;
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(rest.data() + 1, rest.data() + rest.size(), number, kNumberBase);
  if (error != std::errc()) return std::nullopt;
  rest.remove_prefix(static_cast<std::size_t>(end - rest.data()));
  return number;
}

}  // namespace millrace::topology
