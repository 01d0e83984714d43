#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

// Text and digits, a machine word at a time. On a few bytes, a loop ends in a branch misprediction, and a call of
// `memcpy` or `memcmp` costs more than its work.
namespace millrace::expr {

static_assert(std::endian::native == std::endian::little);
inline constexpr std::uint64_t kEachByte = 0x0101'0101'0101'0101;

template <typename Word = std::uint64_t>
Word load_word(const char* at) {
  Word word = 0;
  std::memcpy(&word, at, sizeof(word));
  return word;
}

inline void store_word(char* at, std::uint64_t word) { std::memcpy(at, &word, sizeof(word)); }

// The compiler turns a `memcpy` whose size it can bound into a `rep movs`, which is slow to start.
inline void copy_bytes(char* to, std::string_view bytes) {
  std::size_t size = bytes.size();
  asm("" : "+r"(size));
  std::memcpy(to, bytes.data(), size);
}

// Text that is shorter than two words, with zeros after it.
struct ShortText {
  static constexpr std::size_t kBytes = 16;

  // Reads nothing outside `text`.
  static ShortText of(std::string_view text) {
    const char* const start = text.data();
    const std::size_t size = text.size();
    if (size >= 8) return {load_word(start), (load_word(start + size - 8) >> (8 * (15 - size))) >> 8U};
    if (size >= 4) {
      const std::uint64_t last = load_word<std::uint32_t>(start + size - 4);
      return {load_word<std::uint32_t>(start) | (last << (8 * (size - 4))), 0};
    }
    const auto byte = [&](std::size_t at) { return std::uint64_t{static_cast<std::uint8_t>(start[at])} << (8 * at); };
    return {size == 0 ? 0 : byte(0) | byte(size / 2) | byte(size - 1), 0};
  }

  // Writes kBytes.
  void store(char* to) const {
    store_word(to, low);
    store_word(to + 8, high);
  }

  std::uint64_t low = 0;
  std::uint64_t high = 0;
};

inline bool same_bytes(std::string_view left, std::string_view right) {
  const std::size_t size = right.size();
  if (left.size() != size) return false;
  const auto ends_agree = [&]<typename Word>(Word /*width*/) {
    const std::size_t last = size - sizeof(Word);
    return load_word<Word>(left.data()) == load_word<Word>(right.data()) &&
           load_word<Word>(left.data() + last) == load_word<Word>(right.data() + last);
  };
  if (size >= 8) return ends_agree(std::uint64_t{}) && (size <= 16 || left == right);
  if (size >= 4) return ends_agree(std::uint32_t{});
  if (size >= 2) return ends_agree(std::uint16_t{});
  return size == 0 || left[0] == right[0];
}

// False also for some long text that is ASCII.
inline bool is_short_ascii(std::string_view text) {
  std::uint64_t bits = 0;
  if (text.size() < 8) {
    bits = ShortText::of(text).low;
  } else if (text.size() <= 40) {
    bits = load_word(text.data() + text.size() - 8);
    for (std::size_t at = 0; at + 8 < text.size(); at += 8) bits |= load_word(text.data() + at);
  } else {
    return false;
  }
  return (bits & (kEachByte * 0x80)) == 0;
}

// How many of 16 bytes come before the first that JSON does not take as it is: a quote, a backslash, a control
// character, or one beyond ASCII.
#ifdef __SSE2__
inline std::size_t plain_length(__m128i bytes) {
  const auto equal = [&](char c) { return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(c)); };
  const __m128i marks = equal('"') | equal('\\') | _mm_cmplt_epi8(bytes, _mm_set1_epi8(' '));
  return static_cast<unsigned>(__builtin_ctz(static_cast<unsigned>(_mm_movemask_epi8(marks)) | 0x10000U));
}
inline std::size_t plain_length(ShortText text) {
  return plain_length(_mm_set_epi64x(static_cast<std::int64_t>(text.high), static_cast<std::int64_t>(text.low)));
}
inline std::size_t plain_length(const char* at) {
  return plain_length(_mm_loadu_si128(reinterpret_cast<const __m128i*>(at)));
}
#else
inline std::size_t plain_length(ShortText text) {
  const auto length = [](std::uint64_t word) {
    const std::uint64_t marks = word | (word - (kEachByte * ' ')) | ((word ^ (kEachByte * '"')) - kEachByte) |
                                ((word ^ (kEachByte * '\\')) - kEachByte);
    return static_cast<std::size_t>(std::countr_zero(marks & (kEachByte * 0x80)) / 8);
  };
  return length(text.low) < 8 ? length(text.low) : 8 + length(text.high);
}
inline std::size_t plain_length(const char* at) { return plain_length(ShortText{load_word(at), load_word(at + 8)}); }
#endif

// A word of digits has one digit's value in each byte, and the leading digit in its lowest.

inline std::uint64_t digits_in(std::uint64_t text) { return text ^ (kEachByte * '0'); }
inline std::uint64_t text_of_digits(std::uint64_t digits) { return digits | (kEachByte * '0'); }

// Its lowest set bit is in the first byte that is no digit.
inline std::uint64_t non_digits(std::uint64_t digits) {
  return (digits | (digits + (kEachByte * (0x80 - 10)))) & (kEachByte * 0x80);
}

inline constexpr std::uint64_t kEightDigits = 100'000'000;

// Each step joins neighbours: to four numbers of two digits, two of four, and one of eight.
inline std::uint64_t number_of_digits(std::uint64_t digits) {
  digits = ((digits * ((10U << 8U) + 1)) >> 8U) & 0x00FF'00FF'00FF'00FFU;
  digits = ((digits * ((100U << 16U) + 1)) >> 16U) & 0x0000'FFFF'0000'FFFFU;
  return (digits * ((std::uint64_t{10'000} << 32U) + 1)) >> 32U;
}

// The reverse, for a number below kEightDigits. The factors and shifts divide each part by 100, and then by 10.
inline std::uint64_t digits_of_number(std::uint64_t number) {
  const auto small = static_cast<std::uint32_t>(number);
  const std::uint64_t fours = (small / 10'000) | (std::uint64_t{small % 10'000} << 32U);
  const std::uint64_t hundreds = ((fours * 10'486) >> 20U) & 0x0000'007F'0000'007FU;
  const std::uint64_t twos = hundreds | ((fours - (100 * hundreds)) << 16U);
  const std::uint64_t tens = ((twos * 103) >> 10U) & 0x000F'000F'000F'000FU;
  return tens | ((twos - (10 * tens)) << 8U);
}

}  // namespace millrace::expr
