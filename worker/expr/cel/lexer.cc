#include "worker/expr/cel/lexer.h"

#include <absl/strings/ascii.h>
#include <absl/strings/charconv.h>

#include <array>
#include <string>

#include "common/base/utf8.h"
#include "worker/expr/cel/compile_error.h"
#include "worker/value/json.h"
#include "worker/value/text.h"

namespace millrace::expr {
namespace {

constexpr std::array<std::string_view, 6> kTwoCharSymbols{"==", "!=", "<=", ">=", "&&", "||"};
constexpr std::string_view kOneCharSymbols = "()[]{}.,?:+-*/%!<>";

bool is_name_char(char c) { return absl::ascii_isalnum(c) || c == '_'; }
bool is_hex_digit(char c) { return absl::ascii_isxdigit(c); }
bool is_quote(char c) { return c == '"' || c == '\''; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  Token next() {
    skip_space();
    start_ = at_;
    if (at_ == source_.size()) return token(Token::Type::kEnd);
    const char c = peek();
    if (is_digit(c) || (c == '.' && is_digit(peek(1)))) return number();
    if (is_name_char(c) || is_quote(c)) return name_or_string();
    if (c == '`') return quoted_name();
    return symbol();
  }

 private:
  [[noreturn]] void fail(std::string problem, std::string remedy) const {
    throw CompileError(source_, start_, std::move(problem), std::move(remedy));
  }
  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0';
  }
  [[nodiscard]] std::string_view taken() const { return source_.substr(start_, at_ - start_); }
  [[nodiscard]] Token token(Token::Type type, Value literal = {}) const {
    return {type, start_, taken(), std::move(literal)};
  }
  bool take(std::string_view text) {
    if (!source_.substr(at_).starts_with(text)) return false;
    at_ += text.size();
    return true;
  }
  void skip_while(bool (*wanted)(char)) {
    while (at_ < source_.size() && wanted(peek())) ++at_;
  }

  void skip_space() {
    while (true) {
      skip_while([](char c) { return absl::ascii_isspace(c); });
      if (!take("//")) return;
      skip_while([](char c) { return c != '\n'; });
    }
  }

  Token symbol() {
    for (const std::string_view symbol : kTwoCharSymbols) {
      if (take(symbol)) return token(Token::Type::kSymbol);
    }
    const char c = peek();
    if (kOneCharSymbols.find(c) == std::string_view::npos) {
      const std::string problem = "unexpected " + describe(Value::borrowed_string(character_at(source_, at_)));
      if (c == '=') fail(problem, "compare with ==");
      if (c == '&' || c == '|') fail(problem, "join conditions with && or ||");
      fail(problem, "remove it, or put it in quotes");
    }
    ++at_;
    return token(Token::Type::kSymbol);
  }

  // Returns whether there was a fraction or an exponent.
  bool skip_decimal() {
    skip_while(is_digit);
    const std::size_t whole_end = at_;
    if (peek() == '.' && is_digit(peek(1))) {
      ++at_;
      skip_while(is_digit);
    }
    const std::size_t sign = peek(1) == '+' || peek(1) == '-' ? 1 : 0;
    if ((peek() == 'e' || peek() == 'E') && is_digit(peek(1 + sign))) {
      at_ += 1 + sign;
      skip_while(is_digit);
    }
    return at_ != whole_end;
  }

  Token number() {
    const bool hex = is_hex_digit(peek(2)) && (take("0x") || take("0X"));
    if (hex) {
      skip_while(is_hex_digit);
    } else if (skip_decimal()) {
      double real = 0;
      const bool fits = absl::from_chars(taken().data(), taken().data() + taken().size(), real).ec == std::errc();
      if (!fits && real != 0) fail("the number is too large for a double", "use a smaller one");
      return token(Token::Type::kLiteral, Value::real(real));
    }
    const auto magnitude = parse_number<std::uint64_t>(taken().substr(hex ? 2 : 0), hex ? 16 : 10);
    if (!magnitude) fail("the integer does not fit in 64 bits", "add .0 to make it a double");
    const bool is_unsigned = take("u") || take("U");
    return token(is_unsigned ? Token::Type::kLiteral : Token::Type::kInteger, Value::unsigned_integer(*magnitude));
  }

  Token quoted_name() {
    const std::size_t end = source_.find('`', at_ + 1);
    if (end == std::string_view::npos) fail("the name in backticks does not end", "close it with `");
    at_ = end + 1;
    return {Token::Type::kQuotedName, start_, source_.substr(start_ + 1, end - start_ - 1)};
  }

  Token name_or_string() {
    skip_while(is_name_char);
    const std::string_view word = taken();
    if (word.size() <= 2 && is_quote(peek())) {
      const std::string prefix = absl::AsciiStrToLower(word);
      const bool raw = prefix == "r" || prefix == "br" || prefix == "rb";
      const bool bytes = prefix == "b" || prefix == "br" || prefix == "rb";
      if (prefix.empty() || raw || bytes) return string(raw, bytes);
    }
    if (word == "true" || word == "false") return token(Token::Type::kLiteral, Value::boolean(word == "true"));
    if (word == "null") return token(Token::Type::kLiteral);
    return token(word == "in" ? Token::Type::kSymbol : Token::Type::kName);
  }

  Token string(bool raw, bool bytes) {
    const std::string quote(peek(1) == peek() && peek(2) == peek() ? 3 : 1, peek());
    at_ += quote.size();
    std::string content;
    while (!take(quote)) {
      if (at_ == source_.size() || (quote.size() == 1 && (peek() == '\n' || peek() == '\r'))) {
        fail("the string does not end", "close it with " + quote);
      }
      if (!raw && peek() == '\\') {
        escape(content, bytes);
      } else {
        content += source_[at_++];
      }
    }
    return token(Token::Type::kLiteral, bytes ? Value::bytes(content) : Value::string(content));
  }

  void escape(std::string& content, bool bytes) {
    constexpr std::string_view kLetters = "abfnrtv\\?\"'`";
    constexpr std::string_view kChars = "\a\b\f\n\r\t\v\\?\"'`";
    const char letter = peek(1);
    if (const std::size_t known = kLetters.find(letter); known != std::string_view::npos) {
      content += kChars[known];
      at_ += 2;
      return;
    }
    const bool octal = letter >= '0' && letter <= '3';
    std::size_t count = octal ? 3 : 0;
    if (letter == 'x' || letter == 'X') count = 2;
    if (letter == 'u' && !bytes) count = 4;
    if (letter == 'U' && !bytes) count = 8;
    const std::size_t first = at_ + (octal ? 1 : 2);
    const auto point = count > 0 && first + count <= source_.size()
                           ? parse_number<std::uint32_t>(source_.substr(first, count), octal ? 8 : 16)
                           : std::nullopt;
    if (!point || !is_code_point(*point)) {
      start_ = at_;
      fail("invalid escape", "double the backslash, or write a raw string such as r'\\d+'");
    }
    at_ = first + count;
    if (bytes) {
      content += static_cast<char>(*point);
    } else {
      append_utf8(content, *point);
    }
  }

  std::string_view source_;
  std::size_t start_ = 0;  // Of the token being read.
  std::size_t at_ = 0;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  Lexer lexer(source);
  std::vector<Token> tokens{lexer.next()};
  while (tokens.back().type != Token::Type::kEnd) tokens.push_back(lexer.next());
  return tokens;
}

}  // namespace millrace::expr
