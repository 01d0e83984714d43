#include "worker/value/text.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "common/base/edit_distance.h"

namespace millrace::expr {

std::size_t count_characters(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::count_if(text.begin(), text.end(), continues_character));
}

std::string_view character_at(std::string_view text, std::size_t offset) {
  std::size_t end = offset + 1;
  while (end < text.size() && continues_character(text[end])) ++end;
  return text.substr(offset, end - offset);
}

void SpellingGuess::offer(std::string_view candidate) {
  constexpr std::size_t kLongestWord = 64;
  if (std::max(word_.size(), candidate.size()) > kLongestWord) return;
  const std::size_t distance = edit_distance(absl::AsciiStrToLower(word_), absl::AsciiStrToLower(candidate));
  if (distance >= distance_ || distance >= word_.size()) return;
  distance_ = distance;
  best_ = candidate;
}

}  // namespace millrace::expr
