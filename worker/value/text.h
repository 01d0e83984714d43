#pragma once

#include <charconv>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// Digits and UTF-8. Text must be valid UTF-8.
namespace millrace::expr {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_code_point(char32_t point) { return point < 0xD800 || (point >= 0xE000 && point <= 0x10FFFF); }
inline bool continues_character(char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80U; }

// Nothing unless all of `text` is one number, and it fits.
template <typename Number, typename... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, base...);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

std::size_t count_characters(std::string_view text);
// The bytes of the character that starts at `offset`.
std::string_view character_at(std::string_view text, std::size_t offset);

// The candidate that `word` is most likely a misspelling of, kept in `best` while they are offered one by one.
class SpellingGuess {
 public:
  explicit SpellingGuess(std::string_view word) : word_(word), distance_(word.size() < 6 ? 2 : 3) {}
  void offer(std::string_view candidate);
  [[nodiscard]] const std::string& best() const { return best_; }  // Empty when none came close.

 private:
  std::string_view word_;
  std::size_t distance_;
  std::string best_;
};

}  // namespace millrace::expr
