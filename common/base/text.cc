#include "common/base/text.h"

#include <algorithm>
#include <cctype>
#include <cstdint>

#include "common/base/edit_distance.h"
#include "common/base/utf8.h"

namespace millrace::spec {
namespace {

constexpr std::size_t kExcerptBytes = 80;
constexpr std::size_t kMaxOffered = 40;

unsigned byte_at(std::string_view text, std::size_t index) { return static_cast<unsigned char>(text[index]); }

// The length of the character that starts `text`, or 0 if it is not valid UTF-8.
std::size_t character_length(std::string_view text) {
  const unsigned lead = byte_at(text, 0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const std::size_t length = 2 + static_cast<std::size_t>(lead >= 0xE0) + static_cast<std::size_t>(lead >= 0xF0);
  if (text.size() < length) return 0;
  std::uint32_t code = lead & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte_at(text, i) & 0xC0U) != 0x80) return 0;
    code = (code << 6U) | (byte_at(text, i) & 0x3FU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  return overlong || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000) ? 0 : length;
}

std::string from_utf16(std::string_view text) {
  const std::size_t high = byte_at(text, 0) == 0xFE ? 0 : 1;
  const auto unit_at = [&](std::size_t i) { return (byte_at(text, i + high) << 8U) | byte_at(text, i + 1 - high); };
  std::string out;
  for (std::size_t i = 2; i + 1 < text.size(); i += 2) {
    std::uint32_t code = unit_at(i);
    if ((code & 0xFC00U) == 0xD800 && i + 3 < text.size() && (unit_at(i + 2) & 0xFC00U) == 0xDC00) {
      i += 2;
      code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit_at(i) & 0x3FFU);
    }
    append_utf8(out, code);
  }
  if (text.size() % 2 != 0) out += '\xFF';
  return out;
}

// Case and separators are the commonest slips, and cost nothing.
std::string folded(std::string_view word) {
  std::string out;
  for (const char c : word) {
    if (c != '_' && c != '-' && c != '.') out += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return out;
}

}  // namespace

std::size_t valid_utf8_length(std::string_view text) {
  std::size_t valid = 0;
  while (valid < text.size()) {
    const std::size_t length = character_length(text.substr(valid));
    if (length == 0) break;
    valid += length;
  }
  return valid;
}

bool is_utf16(std::string_view start) { return start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF"); }

std::string decode_byte_order_mark(std::string_view text) {
  if (is_utf16(text)) return from_utf16(text);
  return std::string(text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text);
}

std::string printable(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string out;
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    const unsigned lead = byte_at(text, 0);
    // Terminals obey U+0080 to U+009F too. The second byte of one is then left over, and so is escaped in its turn.
    if (length == 0 || lead < 0x20 || lead == 0x7F || (lead == 0xC2 && byte_at(text, 1) < 0xA0)) {
      out += {'\\', 'x', kHex[lead >> 4U], kHex[lead & 0xFU]};
      text.remove_prefix(1);
    } else {
      out += text.substr(0, length);
      text.remove_prefix(length);
    }
  }
  return out;
}

std::string excerpt(std::string_view text) {
  if (text.size() <= kExcerptBytes) return '"' + std::string(text) + '"';
  return '"' + std::string(text.substr(0, valid_utf8_length(text.substr(0, kExcerptBytes)))) + "...\"";
}

std::string comma_separated(std::span<const std::string_view> words) {
  std::string out;
  for (const std::string_view word : words) {
    if (!out.empty()) out += ", ";
    out += word;
  }
  return out;
}

std::optional<std::string_view> closest(std::string_view word, std::span<const std::string_view> candidates) {
  if (word.size() > kExcerptBytes) return std::nullopt;
  const std::string typed = folded(word);
  std::optional<std::string_view> best;
  std::size_t best_distance = std::clamp<std::size_t>(typed.size() / 3, 1, 3) + 1;
  for (const std::string_view candidate : candidates) {
    const std::string known = folded(candidate);
    if (std::max(known.size(), typed.size()) - std::min(known.size(), typed.size()) >= best_distance) continue;
    const std::size_t distance = edit_distance(typed, known);
    if (distance >= best_distance) continue;
    best = candidate;
    best_distance = distance;
  }
  return best;
}

std::string offer(std::string_view word, std::span<const std::string_view> choices, std::string_view noun) {
  if (choices.empty()) return "there are no " + std::string(noun);
  const auto guess = closest(word, choices);
  return (guess ? "did you mean " + excerpt(*guess) + "? The " : "the ") + std::string(noun) +
         " are: " + comma_separated(choices.first(std::min(choices.size(), kMaxOffered))) +
         (choices.size() > kMaxOffered ? ", ..." : "");
}

}  // namespace millrace::spec
