#include "worker/expr/cel/parser.h"

#include <algorithm>
#include <array>
#include <string>

#include "worker/expr/cel/compile_error.h"
#include "worker/expr/cel/lexer.h"
#include "worker/expr/eval/limits.h"
#include "worker/value/json.h"
#include "worker/value/json_scan.h"

namespace millrace::expr {
namespace {

using Type = Syntax::Type;

constexpr std::array<std::string_view, 17> kReservedWords{
    "as",  "break", "const",   "continue",  "else",   "for", "function", "if",   "import",
    "let", "loop",  "package", "namespace", "return", "var", "void",     "while"};

// How tightly a binary operator binds; 0 for any other token.
int precedence(const Token& token) {
  if (token.type != Token::Type::kSymbol) return 0;
  const std::string_view s = token.text;
  if (s == "||") return 1;
  if (s == "&&") return 2;
  if (s == "==" || s == "!=" || s == "<" || s == "<=" || s == ">" || s == ">=" || s == "in") return 3;
  if (s == "+" || s == "-") return 4;
  return s == "*" || s == "/" || s == "%" ? 5 : 0;
}

template <typename... Children>
std::vector<Syntax> listed(Children... children) {
  std::vector<Syntax> all;
  (all.push_back(std::move(children)), ...);
  return all;
}

class Parser {
 public:
  explicit Parser(std::string_view source) : source_(source), tokens_(tokenize(source)) {}

  Syntax whole() {
    Syntax root = expression();
    if (peek().type != Token::Type::kEnd) unexpected("put an operator before it, or remove it");
    return root;
  }

 private:
  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  [[nodiscard]] bool sees(std::string_view symbol) const {
    return peek().type == Token::Type::kSymbol && peek().text == symbol;
  }
  bool take(std::string_view symbol) {
    if (!sees(symbol)) return false;
    ++at_;
    return true;
  }
  void expect(std::string_view symbol) {
    if (!take(symbol)) unexpected("`" + std::string(symbol) + "` belongs here");
  }

  [[noreturn]] void fail(const Token& token, std::string problem, std::string remedy) const {
    throw CompileError(source_, token.offset, std::move(problem), std::move(remedy));
  }
  [[noreturn]] void unexpected(std::string remedy) const {
    const Token& token = peek();
    if (token.type == Token::Type::kEnd) fail(token, "the expression ends too soon", std::move(remedy));
    if (token.text == "and" || token.text == "or") remedy = "write && for `and`, and || for `or`";
    fail(token, "unexpected " + describe(Value::borrowed_string(token.text)), std::move(remedy));
  }
  void check_depth(const Token& token, int depth) const {
    if (depth <= kMaxExpressionDepth) return;
    fail(token, "the expression nests over " + std::to_string(kMaxExpressionDepth) + " deep",
         "split it over several steps, or use `in` with a list");
  }

  [[nodiscard]] Syntax node(Type type, const Token& token, std::vector<Syntax> children = {}) const {
    Syntax syntax{.type = type, .offset = token.offset, .name = token.text, .children = std::move(children)};
    for (const Syntax& child : syntax.children) {
      syntax.height = std::max(syntax.height, child.height + 1);
      syntax.size += child.size;
    }
    check_depth(token, syntax.height);
    return syntax;
  }

  Syntax expression() {
    check_depth(peek(), ++depth_);
    Syntax result = binary(1);
    if (const Token& question = peek(); take("?")) {
      Syntax when_true = binary(1);
      expect(":");
      Syntax when_false = expression();
      result = node(Type::kOperator, question, listed(std::move(result), std::move(when_true), std::move(when_false)));
    }
    --depth_;
    return result;
  }

  Syntax binary(int weakest) {
    Syntax left = unary();
    while (precedence(peek()) >= weakest) {
      const Token& symbol = tokens_[at_++];
      Syntax right = binary(precedence(symbol) + 1);
      left = node(Type::kOperator, symbol, listed(std::move(left), std::move(right)));
    }
    return left;
  }

  // The sign is part of the literal, or the lowest int could not be written.
  [[nodiscard]] bool sees_negative_integer() const { return sees("-") && peek(1).type == Token::Type::kInteger; }

  Syntax unary() {
    const std::size_t first = at_;
    while (sees("!") || (sees("-") && !sees_negative_integer())) ++at_;
    std::size_t last = at_;
    Syntax operand = member();
    while (last-- > first) operand = node(Type::kOperator, tokens_[last], listed(std::move(operand)));
    return operand;
  }

  Syntax member() {
    Syntax operand = primary();
    while (true) {
      const Token& token = peek();
      if (take(".")) {
        operand = select_or_method(std::move(operand));
      } else if (take("[")) {
        const bool optional = take("?");
        Syntax index = expression();
        expect("]");
        operand = node(Type::kIndex, token, listed(std::move(operand), std::move(index)));
        operand.optional_access = optional;
      } else if (sees("{") && (operand.type == Type::kName || operand.type == Type::kSelect)) {
        fail(token, "protobuf messages are not supported", "write a map, such as {'a': 1}");
      } else {
        return operand;
      }
    }
  }

  Syntax select_or_method(Syntax operand) {
    const bool optional = take("?");
    const Token& name = peek();
    if (name.type != Token::Type::kName && name.type != Token::Type::kQuotedName) {
      unexpected("a field's name belongs here; write an unusual one as ['name']");
    }
    ++at_;
    if (!optional && name.type == Token::Type::kName && take("(")) {
      return node(Type::kMethod, name, arguments(listed(std::move(operand))));
    }
    Syntax select = node(Type::kSelect, name, listed(std::move(operand)));
    select.optional_access = optional;
    return select;
  }

  std::vector<Syntax> arguments(std::vector<Syntax> all) {
    if (take(")")) return all;
    all.push_back(expression());
    while (take(",")) all.push_back(expression());
    expect(")");
    return all;
  }

  Syntax primary() {
    const Token& token = peek();
    if (token.type == Token::Type::kInteger || sees_negative_integer()) return integer();
    if (token.type == Token::Type::kLiteral) {
      ++at_;
      return {.offset = token.offset, .literal = token.literal};
    }
    if (take("[")) return node(Type::kList, token, elements("]"));
    if (take("{")) return node(Type::kMap, token, elements("}"));
    if (take("(")) {
      Syntax inner = expression();
      expect(")");
      return inner;
    }
    take(".");  // Names the root scope, which is the only one.
    return name_or_call();
  }

  Syntax name_or_call() {
    const Token& name = peek();
    if (name.type != Token::Type::kName) unexpected("a value belongs here");
    if (std::find(kReservedWords.begin(), kReservedWords.end(), name.text) != kReservedWords.end()) {
      fail(name, "`" + std::string(name.text) + "` is a reserved word",
           name.text == "if" ? "write `condition ? this : that`" : "use another name");
    }
    ++at_;
    return take("(") ? node(Type::kCall, name, arguments({})) : node(Type::kName, name);
  }

  Syntax integer() {
    const bool negative = take("-");
    const Token& token = tokens_[at_++];
    const std::uint64_t magnitude = token.literal.as_uint();
    if (magnitude > (std::uint64_t{1} << 63U) - (negative ? 0 : 1)) {
      fail(token, "the number is out of an int's range", "add u to make it a uint, or .0 to make it a double");
    }
    return {.offset = token.offset,
            .literal = Value::integer(static_cast<std::int64_t>(negative ? 0 - magnitude : magnitude))};
  }

  std::vector<Syntax> elements(std::string_view closing) {
    std::vector<Syntax> all;
    while (!sees(closing)) {
      const bool optional = take("?");
      all.push_back(expression());
      all.back().optional_element = optional;
      if (closing == "}") {
        expect(":");
        all.push_back(expression());
      }
      if (!take(",")) break;
    }
    expect(closing);
    return all;
  }

  std::string_view source_;
  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

Syntax parse(std::string_view source) {
  if (source.size() > kMaxExpressionBytes) {
    throw CompileError(source, 0, "the expression is over " + std::to_string(kMaxExpressionBytes) + " bytes long",
                       "keep large data in a table, and join with it");
  }
  if (!is_utf8(source)) throw CompileError(source, 0, "the expression is not UTF-8", "save it as UTF-8");
  return Parser(source).whole();
}

}  // namespace millrace::expr
