#include "worker/value/json_scan.h"

#include <fmt/format.h>
#include <simdjson.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <charconv>

#include "common/base/utf8.h"
#include "worker/value/json.h"
#include "worker/value/text.h"
#include "worker/value/value.h"
#include "worker/value/words.h"

namespace millrace::expr {
namespace {

constexpr std::string_view kEscapeLetters = "\"\\/bfnrt";
constexpr std::string_view kEscapedChars = "\"\\/\b\f\n\r\t";

bool is_space(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }

// The four hex digits that `text` starts with, or -1.
int code_unit(std::string_view text) {
  if (text.size() < 4) return -1;
  std::uint16_t unit = 0;
  return std::from_chars(text.data(), text.data() + 4, unit, 16).ptr == text.data() + 4 ? unit : -1;
}

// Finds where strings end. It marks 64 bytes at a time, so that the search for one end need not wait for the last.
class StringEnds {
 public:
  explicit StringEnds(std::string_view text) : text_(text) {}

  // As `first_to_escape`.
  [[gnu::always_inline]] const char* first_from(const char* at) {
    const char* const end = text_.data() + text_.size();
#ifdef __SSE2__
    for (; text_.size() >= kBlockBytes && at != end; at = block_end_) {
      if (block_end_ <= at) mark_block(std::min(at, end - kBlockBytes));
      const std::uint64_t ahead = marks_ >> (kBlockBytes - static_cast<std::size_t>(block_end_ - at));
      if (ahead != 0) return at + std::countr_zero(ahead);
    }
#endif
    return first_to_escape(at, end, passed_bits_);
  }

  [[nodiscard]] bool passed_only_ascii() const { return (passed_bits_ & kHighBits) == 0; }

 private:
#ifdef __SSE2__
  static constexpr std::size_t kBlockBytes = 64;

  void mark_block(const char* block) {
    const auto bits = [](__m128i matches) { return static_cast<std::uint64_t>(_mm_movemask_epi8(matches)); };
    std::uint64_t marks = 0;
    __m128i any = _mm_setzero_si128();
#pragma GCC unroll 4
    for (std::size_t at = 0; at < kBlockBytes; at += sizeof(__m128i)) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(block + at));
      const auto equal = [&](char c) { return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(c)); };
      const __m128i controls = _mm_cmpeq_epi8(bytes & _mm_set1_epi8(~0x1F), _mm_setzero_si128());
      marks |= bits(equal('"') | equal('\\') | controls) << at;
      any |= bytes;
    }
    if (bits(any) != 0) passed_bits_ = kHighBits;
    marks_ = marks;
    block_end_ = block + kBlockBytes;
  }
#endif

  std::string_view text_;
  const char* block_end_ = text_.data();
  std::uint64_t marks_ = 0;  // A bit for each byte of the block.
  std::uint64_t passed_bits_ = 0;
};

// Validates JSON text in one pass, in place. On records of a few hundred bytes that takes a third of the time of
// simdjson, which needs a padded copy and two passes.
class Scanner {
 public:
  Scanner(std::string_view text, std::vector<JsonMember>& members)
      : text_(text), end_(text.data() + text.size()), members_(members) {}

  // Returns whether a string has an escape.
  bool scan() {
    const char* const start = past_space(text_.data());
    if (start == end_) fail("it is empty");
    if (past_space(past_value(start, 0)) != end_) fail("more follows the value");
    if (!string_ends_.passed_only_ascii() && !is_utf8(text_)) fail("it is not UTF-8");
    return has_escapes_;
  }

  const char* scan_member(const char* at, JsonSeen& seen) {
    at = past_value(at, 1);
    seen.escapes |= has_escapes_;
    seen.more_than_ascii |= !string_ends_.passed_only_ascii();
    return at;
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    throw ValueError(fmt::format("invalid JSON ({}) in {}", is_utf8(text_) ? problem : "it is not UTF-8",
                                 describe(Value::borrowed_string(text_))));
  }

  [[noreturn]] void fail_at(const char* at) const {
    fail(at == end_ ? "it is cut off" : "a comma, colon, quote or bracket is missing or out of place");
  }

  [[noreturn]] void fail_on_word(const char* at) const {
    const std::string_view rest(at, end_);
    const std::string_view word = rest.substr(0, rest.find_first_of(",:[]{}\" \t\r\n"));
    if (word.empty()) fail_at(at);
    fail(fmt::format("{} is no JSON value", describe(Value::borrowed_string(word))));
  }

  [[nodiscard]] char peek(const char* at) const { return at == end_ ? '\0' : *at; }

  [[nodiscard]] const char* past_space(const char* at) const {
    while (at != end_ && *at <= ' ' && is_space(*at)) ++at;
    return at;
  }

  [[nodiscard]] const char* past_mark(const char* at, char mark) const {
    if (peek(at) != mark) fail_at(at);
    return at + 1;
  }

  // `at` follows the opening quote.
  [[gnu::always_inline]] const char* past_string(const char* at) {
    for (;;) {
      at = string_ends_.first_from(at);
      if (peek(at) == '"') return at + 1;
      at = past_escape(at);
    }
  }

  const char* past_escape(const char* at) {
    if (at == end_ || (*at == '\\' && at + 1 == end_)) fail_at(end_);
    if (*at != '\\') fail("a string holds a raw control character");
    const bool known = at[1] == 'u' ? code_unit({at + 2, end_}) >= 0 : kEscapeLetters.find(at[1]) != std::string::npos;
    if (!known) fail("a string has a bad escape");
    has_escapes_ = true;
    return at + 2;
  }

  [[nodiscard, gnu::always_inline]] const char* past_digits(const char* at, const char* number) const {
    if (!is_digit(peek(at))) fail_on_word(number);
    // Eight at a time, since a loop over a number of unknown length ends in a branch misprediction.
    for (; end_ - at >= 8; at += 8) {
      const std::uint64_t others = non_digits(digits_in(load_word(at)));
      if (others != 0) return at + (std::countr_zero(others) / 8);
    }
    while (is_digit(peek(at))) ++at;
    return at;
  }

  [[nodiscard, gnu::always_inline]] const char* past_number(const char* number) const {
    const char* at = number + (peek(number) == '-' ? 1 : 0);
    at = peek(at) == '0' ? at + 1 : past_digits(at, number);
    if (peek(at) == '.') at = past_digits(at + 1, number);
    if (peek(at) == 'e' || peek(at) == 'E') {
      at = past_digits(at + (peek(at + 1) == '+' || peek(at + 1) == '-' ? 2 : 1), number);
    }
    if (is_digit(peek(at))) fail_on_word(number);
    return at;
  }

  [[nodiscard]] const char* past_word(const char* at, std::string_view word) const {
    if (!std::string_view(at, end_).starts_with(word)) fail_on_word(at);
    return at + word.size();
  }

  // `depth` is that of the container around it.
  [[gnu::always_inline]] const char* past_value(const char* at, int depth) {
    const char first = peek(at);
    if (first == '"') return past_string(at + 1);
    if (first <= '9') return past_number(at);
    if (first == '{' || first == '[') return past_container(at, depth + 1);
    return past_word(at, first == 't' ? "true" : first == 'f' ? "false" : "null");
  }

  const char* past_container(const char* at, int depth) {
    if (depth > kMaxValueDepth) fail(fmt::format("it nests over {} deep", kMaxValueDepth));
    const bool is_object = *at == '{';
    const char closing = is_object ? '}' : ']';
    at = past_space(at + 1);
    if (peek(at) == closing) return at + 1;
    for (;; at = past_space(at + 1)) {
      const char* name = text_.data();
      const char* name_end = name;
      if (is_object) {
        name = past_mark(at, '"');
        name_end = past_string(name) - 1;
        at = past_space(past_mark(past_space(name_end + 1), ':'));
      }
      const char* const value = at;
      at = past_value(value, depth);
      if (depth == 1) note_member(name, name_end, value, at);
      at = past_space(at);
      if (peek(at) != ',') return past_mark(at, closing);
    }
  }

  void note_member(const char* name, const char* name_end, const char* value, const char* value_end) {
    const auto between = [](const char* from, const char* to) { return static_cast<std::uint32_t>(to - from); };
    members_.emplace_back() = {between(text_.data(), name), between(name, name_end), between(text_.data(), value),
                               between(value, value_end)};
  }

  std::string_view text_;
  const char* end_;
  std::vector<JsonMember>& members_;
  StringEnds string_ends_{text_};
  bool has_escapes_ = false;
};

}  // namespace

bool scan_json(std::string_view text, std::vector<JsonMember>& members) {
  members.clear();
  return Scanner(text, members).scan();
}

const char* past_json_member(std::string_view text, const char* at, JsonSeen& seen) {
  if (at != text.data() + text.size() && is_space(*at)) return nullptr;
  std::vector<JsonMember> none;
  return Scanner(text, none).scan_member(at, seen);
}

std::string unescape_json(std::string_view escaped) {
  std::string out;
  for (std::size_t at = escaped.find('\\'); at != std::string_view::npos; at = escaped.find('\\')) {
    out.append(escaped.substr(0, at));
    const char letter = escaped[at + 1];
    escaped.remove_prefix(at + 2);
    if (letter != 'u') {
      out += kEscapedChars[kEscapeLetters.find(letter)];
      continue;
    }
    int point = code_unit(escaped);
    escaped.remove_prefix(4);
    const int low = escaped.starts_with("\\u") ? code_unit(escaped.substr(2)) : -1;
    if (point >= 0xD800 && point < 0xDC00 && low >= 0xDC00 && low < 0xE000) {
      point = 0x10000 + (point - 0xD800) * 0x400 + (low - 0xDC00);
      escaped.remove_prefix(6);
    }
    append_utf8(out, is_code_point(point) ? point : kReplacementCharacter);
  }
  return out.append(escaped);
}

std::string_view trim_json_space(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

bool is_utf8(std::string_view bytes) {
  return is_short_ascii(bytes) || simdjson::validate_utf8(bytes.data(), bytes.size());
}

}  // namespace millrace::expr
