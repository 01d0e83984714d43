#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::expr {

// Where a field of an object, or an element of an array, lies in the text. A name is without its quotes.
struct JsonMember {
  std::uint32_t name_offset = 0;
  std::uint32_t name_size = 0;
  std::uint32_t value_offset = 0;
  std::uint32_t value_size = 0;
};

// Checks all of `text` and replaces `members` with its outermost ones. Throws ValueError. Numbers may have any size.
// Returns whether any string has an escape.
bool scan_json(std::string_view text, std::vector<JsonMember>& members);

struct JsonSeen {
  bool escapes = false;
  bool more_than_ascii = false;  // Perhaps. The text then needs a check that it is UTF-8.
};

// Checks the value at `at` of an outermost member of `text`, all of which before it has passed. Returns its end, or
// null if there is space at `at`. Adds to `seen`, and throws as `scan_json` does.
const char* past_json_member(std::string_view text, const char* at, JsonSeen& seen);

// The content of a string that `scan_json` passed, given without its quotes. Half a surrogate pair becomes U+FFFD.
std::string unescape_json(std::string_view escaped);

std::string_view trim_json_space(std::string_view text);

bool is_utf8(std::string_view bytes);

static_assert(std::endian::native == std::endian::little);
inline constexpr std::uint64_t kHighBits = 0x8080'8080'8080'8080;

// The first quote, backslash or control character from `at` on, or else `end`. It looks at 8 bytes at a time, and sets
// some of kHighBits in `passed_bits` if it passes, or comes near, a byte beyond ASCII.
inline const char* first_to_escape(const char* at, const char* end, std::uint64_t& passed_bits) {
  constexpr std::uint64_t kOnes = 0x0101'0101'0101'0101;
  // Only the lowest byte that this marks is sure to be below the bound.
  const auto below = [](std::uint64_t word, std::uint64_t bound) {
    return (word - (kOnes * bound)) & ~word & kHighBits;
  };
  for (; end - at >= 8; at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, at, sizeof(word));
    passed_bits |= word;
    const std::uint64_t found = below(word, ' ') | below(word ^ (kOnes * '"'), 1) | below(word ^ (kOnes * '\\'), 1);
    if (found != 0) return at + (std::countr_zero(found) / 8);
  }
  for (; at != end && *at != '"' && *at != '\\' && static_cast<unsigned char>(*at) >= ' '; ++at) {
    passed_bits |= static_cast<unsigned char>(*at);
  }
  return at;
}

}  // namespace millrace::expr
