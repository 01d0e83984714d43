#pragma once

#include <cstdint>

#include "worker/value/value.h"

namespace millrace::expr {

enum class Order : std::uint8_t {
  kLess,
  kEqual,
  kGreater,
  kUnordered,     // One is NaN.
  kIncomparable,  // CEL has no `<` for these types.
};

// Neither may be JSON text.
Order order_of(const Value& left, const Value& right);

}  // namespace millrace::expr
