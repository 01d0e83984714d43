// Positions in a string count code points.
#include <absl/container/inlined_vector.h>
#include <absl/strings/ascii.h>
#include <unicode/bytestream.h>
#include <unicode/casemap.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "worker/expr/functions/function.h"
#include "worker/value/json.h"
#include "worker/value/json_document.h"
#include "worker/value/text.h"

namespace millrace::expr {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

Value count(std::size_t number) { return Value::integer(static_cast<std::int64_t>(number)); }

// Takes linear time, whatever the strings hold.
std::size_t search(std::string_view text, std::string_view wanted, std::size_t from = 0) {
  if (wanted.empty()) return from;
  if (from >= text.size()) return kNowhere;
  if (wanted.size() == 1) return text.find(wanted.front(), from);
  const void* found = memmem(text.data() + from, text.size() - from, wanted.data(), wanted.size());
  return found == nullptr ? kNowhere : static_cast<std::size_t>(static_cast<const char*>(found) - text.data());
}

// The byte offset of a position, which may be the end; kNowhere if it is outside.
std::size_t offset_of(std::string_view text, std::int64_t position) {
  std::size_t offset = 0;
  for (; position > 0 && offset < text.size(); --position) offset += character_at(text, offset).size();
  return position == 0 ? offset : kNowhere;
}

Value outside(const Call& call, std::size_t argument) {
  return Value::error("position " + describe(call[argument]) + " is outside " + describe(call[0]));
}

Value position_of(std::string_view text, std::size_t offset) {
  return offset == kNowhere ? Value::integer(-1) : count(count_characters(text.substr(0, offset)));
}

Value char_at(const Call& call) {
  const std::size_t offset = offset_of(call.text(0), call.integer(1));
  return offset == kNowhere ? outside(call, 1) : Value::string(character_at(call.text(0), offset));
}

Value index_of(const Call& call) {
  const std::size_t from = call.has(2) ? offset_of(call.text(0), call.integer(2)) : 0;
  return from == kNowhere ? outside(call, 2) : position_of(call.text(0), search(call.text(0), call.text(1), from));
}

Value last_index_of(const Call& call) {
  const std::size_t from = call.has(2) ? offset_of(call.text(0), call.integer(2)) : call.text(0).size();
  if (from == kNowhere) return outside(call, 2);
  call.budget.spend_bytes(from * (call.text(1).size() / 64));
  return position_of(call.text(0), call.text(0).rfind(call.text(1), from));
}

Value substring(const Call& call) {
  const std::string_view text = call.text(0);
  const std::size_t start = offset_of(text, call.integer(1));
  const std::size_t end = call.has(2) ? offset_of(text, call.integer(2)) : text.size();
  if (start == kNowhere || end == kNowhere) return outside(call, start == kNowhere ? 1 : 2);
  return start <= end ? Value::string(text.substr(start, end - start))
                      : Value::error("the substring ends before it starts");
}

Value replace(const Call& call) {
  const std::string_view text = call.text(0);
  const std::string_view old = call.text(1);
  std::string out;
  std::size_t copied = 0;
  std::size_t from = 0;
  for (std::int64_t done = 0; from <= text.size() && !(call.has(3) && done == call.integer(3)); ++done) {
    const std::size_t at = search(text, old, from);
    if (at == kNowhere) break;
    call.budget.spend(1 + call.text(2).size() / sizeof(Value));
    out.append(text.substr(copied, at - copied)).append(call.text(2));
    copied = at + old.size();
    from = old.empty() ? at + std::max<std::size_t>(1, character_at(text, at).size()) : copied;
  }
  return Value::string(out.append(text.substr(copied)));
}

Value split(const Call& call) {
  std::string_view rest = call.text(0);
  const std::string_view separator = call.text(1);
  const std::int64_t limit = call.has(2) ? call.integer(2) : -1;
  if (limit == 0 || (rest.empty() && separator.empty())) return Value::list({});
  absl::InlinedVector<Value, 32> parts;
  while (std::ssize(parts) + 1 != limit) {
    const std::size_t at = separator.empty() ? character_at(rest, 0).size() : search(rest, separator);
    if (at >= rest.size()) break;
    call.budget.spend(1);
    parts.push_back(Value::string(rest.substr(0, at)));
    rest.remove_prefix(at + separator.size());
  }
  parts.push_back(Value::string(rest));
  return Value::take_list({parts.data(), parts.size()});
}

Value join(const Call& call) {
  const std::string_view separator = call.has(1) ? call.text(1) : "";
  call.budget.spend_bytes(separator.size() * call[0].items().size());
  std::string out;
  for (const Value& item : call[0].items()) {
    const Value part = unwrapped(item);
    if (!part.is(Kind::kString)) return Value::error("`join` takes a list of strings, and one is " + describe(part));
    out.append(&item == call[0].items().data() ? "" : separator).append(part.text());
  }
  return Value::string(out);
}

bool is_white_space(std::string_view character) {
  UChar32 point = 0;
  std::size_t at = 0;
  U8_NEXT(reinterpret_cast<const std::uint8_t*>(character.data()), at, character.size(), point);
  return point >= 0 && u_isUWhiteSpace(point) != 0;
}

std::string_view last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && continues_character(text[start])) --start;
  return text.substr(start);
}

Value trim(const Call& call) {
  std::string_view text = call.text(0);
  while (!text.empty() && is_white_space(character_at(text, 0))) text.remove_prefix(character_at(text, 0).size());
  while (!text.empty() && is_white_space(last_character(text))) text.remove_suffix(last_character(text).size());
  return Value::string(text);
}

Value reverse(const Call& call) {
  std::string out;
  for (std::string_view text = call.text(0); !text.empty(); text.remove_suffix(last_character(text).size())) {
    out += last_character(text);
  }
  return Value::string(out);
}

Value lower_ascii(const Call& call) { return Value::string(absl::AsciiStrToLower(call.text(0))); }
Value upper_ascii(const Call& call) { return Value::string(absl::AsciiStrToUpper(call.text(0))); }

// In the root locale, so that the result does not depend on the machine.
template <bool kUpper>
Value change_case(const Call& call) {
  const std::string_view text = call.text(0);
  if (std::all_of(text.begin(), text.end(), absl::ascii_isascii)) return kUpper ? upper_ascii(call) : lower_ascii(call);
  std::string out;
  icu::StringByteSink<std::string> sink(&out);
  UErrorCode status = U_ZERO_ERROR;
  if (kUpper) {
    icu::CaseMap::utf8ToUpper("", 0, text, sink, nullptr, status);
  } else {
    icu::CaseMap::utf8ToLower("", 0, text, sink, nullptr, status);
  }
  return U_SUCCESS(status) != 0 ? Value::string(out) : Value::error("cannot change the case of " + describe(call[0]));
}

Value quote(const Call& call) {
  constexpr std::string_view kChars = "\a\b\f\n\r\t\v\\\"";
  constexpr std::string_view kLetters = "abfnrtv\\\"";
  std::string out = "\"";
  for (const char c : call.text(0)) {
    const std::size_t known = kChars.find(c);
    if (known != kNowhere) out += '\\';
    out += known == kNowhere ? c : kLetters[known];
  }
  return Value::string(out + '"');
}

Value string_size(const Call& call) { return count(count_characters(call.text(0))); }
Value bytes_size(const Call& call) { return count(call.text(0).size()); }

constexpr auto kFunctions = std::to_array<Function>({
    {"size", "s", string_size},
    {".size", "s", string_size},
    {"size", "y", bytes_size, true},
    {".size", "y", bytes_size, true},
    {".contains", "ss",
     [](const Call& call) { return Value::boolean(search(call.text(0), call.text(1)) != kNowhere); }},
    {".startsWith", "ss", [](const Call& call) { return Value::boolean(call.text(0).starts_with(call.text(1))); }},
    {".endsWith", "ss", [](const Call& call) { return Value::boolean(call.text(0).ends_with(call.text(1))); }},
    {".charAt", "si", char_at},
    {".indexOf", "ss|i", index_of},
    {".lastIndexOf", "ss|i", last_index_of},
    {".substring", "si|i", substring},
    {".replace", "sss|i", replace},
    {".split", "ss|i", split},
    {".join", "l|s", join},
    {".trim", "s", trim},
    {".reverse", "s", reverse},
    {".lowerAscii", "s", lower_ascii},
    {".upperAscii", "s", upper_ascii},
    {".lower", "s", change_case<false>},
    {".upper", "s", change_case<true>},
    {".format", "sl", format_string},
    {"strings.quote", "s", quote},
});

}  // namespace

std::span<const Function> string_functions() { return kFunctions; }

}  // namespace millrace::expr
