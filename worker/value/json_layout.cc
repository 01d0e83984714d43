#include "worker/value/json_layout.h"

#include <algorithm>
#include <cstring>

#include "worker/value/words.h"

namespace millrace::expr {
namespace {

constexpr std::size_t kShortestObject = std::string_view(R"({"a":1})").size();
// Objects that are all different must not pay for learning each.
constexpr std::uint8_t kMissesForEachLesson = 32;

[[gnu::always_inline]] inline const char* past_digits(const char* at) {
  for (;; at += 8) {
    const std::uint64_t others = non_digits(digits_in(load_word(at)));
    if (others != 0) return at + (static_cast<unsigned>(__builtin_ctzll(others)) / 8);
  }
}

// Null unless it is a word, a number without a sign or exponent, or an ASCII string without escapes. The padding ends
// each of them.
[[gnu::always_inline]] inline const char* past_plain_value(const char* const value) {
  if (*value == '"') {
    const char* at = value + 1;
    std::size_t length = 0;
    while ((length = plain_length(at)) == ShortText::kBytes) at += ShortText::kBytes;
    return at[length] == '"' ? at + length + 1 : nullptr;
  }
  const char* end = past_digits(value);
  if (end == value) {
    const std::string_view word(value, 5);
    if (word.starts_with("null") || word.starts_with("true")) return value + 4;
    return word == "false" ? value + 5 : nullptr;
  }
  if (*value == '0' && end != value + 1) return nullptr;
  if (*end == ',') return end;
  if (*end == '.') {
    const char* const fraction = end + 1;
    if ((end = past_digits(fraction)) == fraction) return nullptr;
  }
  return *end == 'e' || *end == 'E' ? nullptr : end;
}

bool has_plain_distinct_names(std::string_view text, std::span<const JsonMember> members) {
  std::vector<std::string_view> names;
  names.reserve(members.size());
  for (const JsonMember& member : members) names.push_back(text.substr(member.name_offset, member.name_size));
  std::ranges::sort(names);
  return std::ranges::adjacent_find(names) == names.end() &&
         std::ranges::none_of(names, [](std::string_view name) { return name.find('\\') != std::string_view::npos; });
}

}  // namespace

void JsonLayout::learn(std::string_view text, std::span<const JsonMember> members) {
  if (members.size() > kMostMembers || !has_plain_distinct_names(text, members)) return;
  gaps_.clear();
  gaps_.reserve(members.size() + 1);
  text_.clear();
  std::uint32_t from = 0;
  const auto add_gap = [&](std::size_t to) -> Gap& {
    const std::string_view bytes = text.substr(from, to - from);
    Gap& gap = gaps_.emplace_back();
    gap.size = static_cast<std::uint32_t>(bytes.size());
    gap.text_offset = static_cast<std::uint32_t>(text_.size());
    std::memcpy(gap.start.data(), bytes.data(), std::min(bytes.size(), sizeof(gap.start)));
    std::memset(gap.mask.data(), 0xFF, std::min(bytes.size(), sizeof(gap.mask)));
    text_ += bytes;
    return gap;
  };
  for (const JsonMember& member : members) {
    Gap& gap = add_gap(member.value_offset);
    gap.name_offset = member.name_offset - from;
    gap.name_size = member.name_size;
    from = member.value_offset + member.value_size;
  }
  add_gap(text.size());
}

// A gap has no zero byte, so it never matches the padding.
[[gnu::always_inline]] inline bool JsonLayout::is_at(const Gap& gap, const char* at, const char* end) const {
  if ((((load_word(at) ^ gap.start[0]) & gap.mask[0]) | ((load_word(at + 8) ^ gap.start[1]) & gap.mask[1])) != 0) {
    return false;
  }
  return gap.size <= sizeof(gap.start) ||
         (gap.size <= end - at && std::memcmp(at, text_.data() + gap.text_offset, gap.size) == 0);
}

bool JsonLayout::match(std::string_view text, std::vector<JsonMember>& members, JsonSeen& seen) const {
  if (gaps_.empty()) return false;
  if (members.size() + 1 != gaps_.size()) members.resize(gaps_.size() - 1);
  const char* const start = text.data();
  const char* const end = start + text.size();
  const char* at = start;
  const Gap* gap = gaps_.data();
  for (JsonMember& member : members) {
    if (!is_at(*gap, at, end)) [[unlikely]] {
      return false;
    }
    const char* const value = at + gap->size;
    member.name_offset = static_cast<std::uint32_t>(at - start) + gap->name_offset;
    member.name_size = gap->name_size;
    member.value_offset = static_cast<std::uint32_t>(value - start);
    at = past_plain_value(value);
    if (at == nullptr && (at = past_json_member(text, value, seen)) == nullptr) [[unlikely]] {
      return false;
    }
    member.value_size = static_cast<std::uint32_t>(at - value);
    ++gap;
  }
  return gap->size == end - at && is_at(*gap, at, end) && (!seen.more_than_ascii || is_utf8(text));
}

JsonLayouts::Scanned JsonLayouts::scan(std::string_view text, std::vector<JsonMember>& members) {
  if (text.size() < kShortestObject || text.size() > JsonLayout::kMostTextBytes || text.front() != '{') {
    return {scan_json(text, members)};
  }
  // The copy costs less than minding the end of the text at each step.
  std::array<char, JsonLayout::kMostTextBytes + JsonLayout::kPaddingBytes> padded;  // NOLINT(*-member-init)
  copy_bytes(padded.data(), text);
  ShortText{}.store(padded.data() + text.size());

  const std::uint32_t first_letters = load_word<std::uint32_t>(text.data() + 1) >> 8U;
  Set& set = sets_[(first_letters * 0x9E37'79B1U) >> 28U];
  for (int tried = 0; tried < 2; ++tried, set.last_matched ^= 1U) {
    JsonSeen seen;
    if (set.layouts[set.last_matched].match({padded.data(), text.size()}, members, seen)) return {seen.escapes, true};
  }
  const bool has_escapes = scan_json(text, members);
  if (set.misses++ % kMissesForEachLesson == 0) set.layouts[set.last_matched ^ 1U].learn(text, members);
  return {has_escapes};
}

}  // namespace millrace::expr
