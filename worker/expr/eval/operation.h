#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/expr/eval/budget.h"
#include "worker/expr/eval/field_watcher.h"
#include "worker/expr/eval/limits.h"
#include "worker/value/value.h"

// What an expression compiles to: a tree of operations that never change.
namespace millrace::expr {

// The state of one evaluation.
struct Frame {
  Frame(std::span<const Value* const> given, Budget& spending)
      : arguments(given), budget(spending) {}  // NOLINT(*-member-init)

  std::span<const Value* const> arguments;
  Budget& budget;
  // The variables of enclosing macros, at most two each. A macro sets its own before its body runs.
  std::array<const Value*, 2 * std::size_t{kMaxExpressionDepth}> locals;
};

class Operation {
 public:
  virtual ~Operation() = default;
  // A failure is a kError value. The result is `unwrapped`.
  [[nodiscard]] virtual Value evaluate(Frame& frame) const = 0;
  // What it always gives, or null.
  [[nodiscard]] virtual const Value* constant() const { return nullptr; }
};
using OperationPtr = std::unique_ptr<const Operation>;

inline bool failed(const Value& value) { return value.is(Kind::kError); }

// The error for operands of the wrong types.
Value type_error(std::string_view operation, std::initializer_list<Value> operands);
Value type_error(std::string_view operation, std::span<const Value> operands);

// access.cc

struct Access {
  bool optional = false;      // `.?` or `[?`.
  bool only_test = false;     // Inside `has()`.
  bool in_record = false;     // A missing field is null.
  bool through_null = false;  // So is any field of null.
  std::string path;           // For messages: `value.customer` where the operand reads so, else empty.
  EverFound found;
};

OperationPtr make_constant(Value value);
OperationPtr make_argument(std::size_t slot);
OperationPtr make_local(std::size_t slot);
OperationPtr make_select(OperationPtr operand, std::string_view field, Access access);
OperationPtr make_argument_select(std::size_t slot, std::string_view field, Access access);
OperationPtr make_index(OperationPtr operand, OperationPtr index, Access access);

struct Element {
  OperationPtr key;  // Only in a map.
  OperationPtr value;
  bool optional = false;
};
OperationPtr make_list(std::vector<Element> elements);
OperationPtr make_map(std::vector<Element> elements);
// A quicker map, where no element is optional. `keys` is a shared constant: a map with the elements' keys in their
// order.
OperationPtr make_object(Value keys, std::vector<Element> elements);
// An error unless `key` may be a map's key.
Value checked_key(Value key);
// An error if two keys are equal.
Value map_of_distinct_keys(std::span<MapEntry> entries);

// operators.cc

// `promotes` lets arithmetic mix the kinds of numbers, and an optional equal its content.
OperationPtr make_operator(std::string_view symbol, std::vector<OperationPtr> operands, bool promotes);
// For a list's `sum`. Unlike `+`, it does not round doubles.
Value add_numbers(const Value& left, const Value& right);
// An optional's content, or null. Any other value stays as it is.
Value without_optional(const Value& value);
// An error outside the years 1 to 9999.
Value checked_timestamp(Timestamp time);

}  // namespace millrace::expr
