#include "operator/model/message.h"

#include <algorithm>
#include <string_view>

#include "operator/model/json.h"

namespace millrace::op {
namespace {

std::string words_without_digits(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, std::min(text.find(' '), text.size() - 1) + 1);
    if (word.find_first_of("0123456789") == std::string_view::npos) kept += word;
    text.remove_prefix(word.size());
  }
  return kept;
}

}  // namespace

std::string clip(const std::string& text, std::size_t bytes) {
  // The round trip repairs the text as sending it would, so that what comes back compares equal.
  return Json::parse(to_text(text.size() > bytes ? text.substr(0, bytes) + "..." : text)).get<std::string>();
}

std::string stable_message(const std::string& fresh, const std::string& stored) {
  const std::string clipped = clip(fresh, kMaxStatusMessageBytes);
  return !stored.empty() && words_without_digits(clipped) == words_without_digits(stored) ? stored : clipped;
}

}  // namespace millrace::op
