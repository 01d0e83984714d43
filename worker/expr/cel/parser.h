#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "worker/value/value.h"

namespace millrace::expr {

// An expression as it was written. Names are views of the source.
struct Syntax {
  enum class Type : std::uint8_t {
    kLiteral,
    kName,
    kSelect,    // children[0].name
    kIndex,     // children[0][children[1]]
    kCall,      // name(children...)
    kMethod,    // children[0].name(the other children...)
    kOperator,  // `name` is its symbol, and "?" for a conditional.
    kList,
    kMap,  // Keys and values take turns.
  };
  Type type = Type::kLiteral;
  std::size_t offset = 0;
  std::string_view name;
  std::vector<Syntax> children;
  Value literal;
  bool optional_access = false;   // `.?name` or `[?index]`.
  bool optional_element = false;  // Follows a `?` in a list, or is the key of such an entry in a map.
  int height = 1;
  std::size_t size = 1;  // Nodes, this one included.
};

// Throws CompileError.
Syntax parse(std::string_view source);

}  // namespace millrace::expr
