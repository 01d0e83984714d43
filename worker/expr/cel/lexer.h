#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "worker/value/value.h"

namespace millrace::expr {

struct Token {
  enum class Type : std::uint8_t {
    kName,
    kQuotedName,  // In backticks, which `text` leaves out.
    kInteger,     // `literal` is its magnitude as a uint, since only the parser knows its sign.
    kLiteral,
    kSymbol,
    kEnd,
  };
  Type type = Type::kEnd;
  std::size_t offset = 0;
  std::string_view text;
  Value literal;
};

// The last token is kEnd. Throws CompileError.
std::vector<Token> tokenize(std::string_view source);

}  // namespace millrace::expr
