#include "worker/value/json.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <simdjson.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "common/base/utf8.h"
#include "worker/value/appender.h"
#include "worker/value/decimal.h"
#include "worker/value/json_document.h"
#include "worker/value/number.h"
#include "worker/value/parts.h"
#include "worker/value/text.h"
#include "worker/value/time.h"
#include "worker/value/words.h"

namespace millrace::expr {
namespace {

void append_double(std::string& out, double number) {
  if (std::isfinite(number)) {
    std::array<char, 32> digits{};
    out.append(digits.data(), fmt::format_to(digits.data(), "{}", number));
  } else if (std::isnan(number)) {
    out += "NaN";
  } else {
    out += number > 0 ? "Infinity" : "-Infinity";
  }
}

void append_quoted_text(std::string& out, const Value& value) {
  if (value.is(Kind::kString)) return append_json_string(out, value.text());
  std::string text;
  append_text(text, value);
  append_json_string(out, text);
}

// A whole double keeps its point, so that it is read back as a double.
void append_json_double(std::string& out, const Value& number) {
  if (is_written(number)) {
    append_written(out, number);
    return;
  }
  if (!std::isfinite(number.as_double())) {
    append_quoted_text(out, number);
    return;
  }
  const std::size_t start = out.size();
  append_double(out, number.as_double());
  if (out.find_first_of(".e", start) == std::string::npos) out += ".0";
}

void append_escape(std::string& out, char c) {
  constexpr std::string_view kChars = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  const std::size_t known = kChars.find(c);
  out += '\\';
  out +=
      known == std::string_view::npos ? fmt::format("u{:04x}", static_cast<int>(c)) : std::string(1, kLetters[known]);
}

// Moves `at` past one character, or past what is left of a damaged one.
bool skip_character(std::string_view text, std::size_t& at) {
  UChar32 point = 0;
  U8_NEXT(reinterpret_cast<const std::uint8_t*>(text.data()), at, text.size(), point);
  return point >= 0;
}

void append_escaped(std::string& out, std::string_view text) {
  std::size_t copied = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t start = at;
    const auto byte = static_cast<unsigned char>(text[at]);
    if (byte < 0x80) {
      ++at;
      if (byte >= 0x20 && byte != '"' && byte != '\\') continue;
    } else if (skip_character(text, at)) {
      continue;
    }
    out.append(text.substr(copied, start - copied));
    copied = at;
    if (byte < 0x80) {
      append_escape(out, text[start]);
    } else {
      append_utf8(out, kReplacementCharacter);
    }
  }
  out.append(text.substr(copied));
}

// The `put` functions write at `to`, which is an Appender's room, and return where what they wrote ends.

constexpr std::size_t kLongestPut = (Appender::kMostRoom / 2) - 8;  // So that an entry fits.

// Without leading zeros. `number` must be below kEightDigits.
[[gnu::always_inline]] inline char* put_digits(char* to, std::uint64_t number) {
  const std::uint64_t digits = digits_of_number(number);
  const auto zeros = static_cast<unsigned>(__builtin_ctzll(digits | (std::uint64_t{1} << 56U))) / 8;
  store_word(to, text_of_digits(digits) >> (8 * zeros));
  return to + 8 - zeros;
}

[[gnu::noinline]] char* put_long_integer(char* to, std::int64_t number) {
  const auto size = static_cast<std::uint64_t>(number);
  if (size >= kEightDigits * kEightDigits) return std::to_chars(to, to + kLongestPut, number).ptr;
  to = put_digits(to, size / kEightDigits);
  store_word(to, text_of_digits(digits_of_number(size % kEightDigits)));
  return to + 8;
}

// Without its quotes. Null if it is long, or is not plain ASCII.
[[gnu::noinline]] char* put_longer_text(char* to, std::string_view text) {
  if (text.size() > kLongestPut) return nullptr;
  // The last block may overlap the one before it.
  for (std::size_t next = 0; next < text.size(); next += ShortText::kBytes) {
    const std::size_t at = std::min(next, text.size() - ShortText::kBytes);
    if (plain_length(text.data() + at) < ShortText::kBytes) return nullptr;
    std::memcpy(to + at, text.data() + at, ShortText::kBytes);
  }
  return to + text.size();
}

// Null unless it is a string that is neither long nor has anything to escape.
[[gnu::always_inline]] inline char* put_plain_string(char* to, const Value& value) {
  if (!value.is(Kind::kString)) return nullptr;
  *to++ = '"';
  const std::size_t size = value.text().size();
  if (size < ShortText::kBytes) {
    const ShortText text =
        detail::Parts::is_inline(value) ? detail::Parts::inline_text(value) : ShortText::of(value.text());
    if (plain_length(text) != size) return nullptr;
    text.store(to);
    to += size;
  } else if ((to = put_longer_text(to, value.text())) == nullptr) {
    return nullptr;
  }
  *to = '"';
  return to + 1;
}

void write_other(Appender& out, const Value& value);

// `at` is the end of `out`, with room for kLongestPut bytes and their quotes. Most values are integers or such strings.
[[gnu::always_inline]] inline void write_at(Appender& out, char* at, const Value& value) {
  if (value.is(Kind::kInt)) {
    out.keep_to(value.as_uint() < kEightDigits ? put_digits(at, value.as_uint())
                                               : put_long_integer(at, value.as_int()));
  } else if (char* const end = put_plain_string(at, value)) {
    out.keep_to(end);
  } else {
    out.keep_to(at);
    write_other(out, value);
  }
}

void write(Appender& out, const Value& value) { write_at(out, out.room(), value); }

void write_list(Appender& out, const Value& list) {
  out.put('[');
  for (const Value& item : list.items()) {
    if (&item != list.items().data()) out.put(',');
    write(out, item);
  }
  out.put(']');
}

void write_map(Appender& out, const Value& map) {
  char lead = '{';
  for (const MapEntry& entry : map.entries()) {
    char* const start = out.room();
    *start = lead;
    char* colon = put_plain_string(start + 1, entry.key);
    if (colon == nullptr) [[unlikely]] {
      if (entry.key.is(Kind::kType)) continue;
      out.keep_to(start + 1);
      append_quoted_text(out.flushed(), entry.key);
      colon = out.room();
    }
    *colon = ':';
    write_at(out, colon + 1, entry.value);
    lead = ',';
  }
  if (lead == '{') out.put(lead);
  out.put('}');
}

void write_other(Appender& out, const Value& value) {
  switch (value.kind()) {
    case Kind::kNull:
      return out.put("null");
    case Kind::kBool:
      return out.put(value.as_bool() ? "true" : "false");
    case Kind::kInt:
      return write(out, value);
    case Kind::kUint: {
      char* const at = out.room();
      return out.keep_to(std::to_chars(at, at + kLongestPut, value.as_uint()).ptr);
    }
    case Kind::kDouble:
      return append_json_double(out.flushed(), value);
    case Kind::kDecimal:
      return append_decimal(out.flushed(), value);
    case Kind::kString:
    case Kind::kType:
      return append_json_string(out.flushed(), value.text());
    case Kind::kBytes:
      return append_json_string(out.flushed(), absl::Base64Escape(value.text()));
    case Kind::kList:
      return write_list(out, value);
    case Kind::kMap:
      return write_map(out, value);
    case Kind::kTimestamp:
    case Kind::kDuration:
      return append_quoted_text(out.flushed(), value);
    case Kind::kOptional:
      return write(out, value.items().empty() ? Value() : value.items()[0]);
    case Kind::kOpaque:
      return write(out, value.as_opaque().to_value());
    case Kind::kJson:
      value.validate();
      return out.put(value.json_text());
    case Kind::kError:
      throw ValueError(std::string(value.text()));
  }
}

}  // namespace

void append_json_string(std::string& out, std::string_view text) {
  std::uint64_t passed_bits = 0;
  const char* const end = text.data() + text.size();
  out += '"';
  if (first_to_escape(text.data(), end, passed_bits) == end && (passed_bits & kHighBits) == 0) {
    out += text;
  } else {
    append_escaped(out, text);
  }
  out += '"';
}

void append_json(std::string& out, const Value& value) {
  Appender appender(out);
  if (value.is(Kind::kMap)) {
    write_map(appender, value);
  } else {
    write(appender, value);
  }
  appender.flushed();
}

std::string to_json(const Value& value) {
  std::string out;
  append_json(out, value);
  return out;
}

std::string to_json_line(const Value& value) {
  std::string json = to_json(value);
  std::erase_if(json, [](char c) { return c == '\n' || c == '\r'; });  // Those in strings are escaped.
  return json;
}

std::string to_compact_json(const Value& value) {
  const std::string json = to_json(value);
  std::string compact(json.size() + simdjson::SIMDJSON_PADDING, '\0');
  std::size_t size = 0;
  if (simdjson::minify(json.data(), json.size(), compact.data(), size) != simdjson::SUCCESS) {
    throw ValueError("the JSON text has a string that does not end");
  }
  compact.resize(size);
  return compact;
}

void append_text(std::string& out, const Value& value) {
  const Value plain = unwrapped(value);
  switch (plain.kind()) {
    case Kind::kString:
    case Kind::kType:
      out += plain.text();
      break;
    case Kind::kDouble:
      if (has_more_digits(plain)) {
        append_written(out, plain);
      } else {
        append_double(out, plain.as_double());
      }
      break;
    case Kind::kTimestamp:
      out += format_timestamp(plain.as_timestamp());
      break;
    case Kind::kDuration:
      out += format_duration(plain.as_duration());
      break;
    default:
      append_json(out, plain);
  }
}

std::string describe(const Value& value) {
  constexpr std::size_t kShownBytes = 80;
  constexpr std::size_t kLargestShown = 4096;  // All of it is written before it is cut.
  if (!value.is(Kind::kString) && value.memory_bytes() > kLargestShown) return "a large value";
  std::string text;
  try {
    text = to_json_line(value.is(Kind::kString) ? Value::borrowed_string(value.text().substr(0, kShownBytes)) : value);
  } catch (const ValueError&) {
    return "a damaged value";
  }
  if (text.size() <= kShownBytes) return text;
  std::size_t end = kShownBytes;
  while (continues_character(text[end])) --end;
  text.resize(end);
  return text + "...";
}

}  // namespace millrace::expr
