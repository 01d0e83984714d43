#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "worker/expr/eval/operation.h"
#include "worker/value/compare.h"
#include "worker/value/decimal.h"
#include "worker/value/json_document.h"
#include "worker/value/number.h"
#include "worker/value/time.h"

namespace millrace::expr {
namespace {

// In steps of the budget. A long decimal also costs a step for each digit.
constexpr std::size_t kDecimalCost = 4;

[[gnu::cold, gnu::noinline]] Value overflow(char symbol) {
  return Value::error(fmt::format("the result of `{}` is out of range", symbol));
}

// Returns false where the result does not fit.
template <char kSymbol, typename Int>
bool calculate(Int left, Int right, Int& result) {
  if constexpr (kSymbol == '+') return !__builtin_add_overflow(left, right, &result);
  if constexpr (kSymbol == '-') return !__builtin_sub_overflow(left, right, &result);
  if constexpr (kSymbol == '*') return !__builtin_mul_overflow(left, right, &result);
  if (std::is_signed_v<Int> && left == std::numeric_limits<Int>::min() && right == static_cast<Int>(-1)) return false;
  result = kSymbol == '/' ? left / right : left % right;
  return true;
}

template <char kSymbol, typename Int>
Value on_integers(Int left, Int right, Value (*make)(Int)) {
  if ((kSymbol == '/' || kSymbol == '%') && right == 0) return Value::error("division by zero");
  Int result = 0;
  return calculate<kSymbol>(left, right, result) ? make(result) : overflow(kSymbol);
}

Value on_doubles(char symbol, double left, double right) {
  if (symbol == '+') return Value::real(left + right);
  if (symbol == '-') return Value::real(left - right);
  return Value::real(symbol == '*' ? left * right : left / right);
}

Value on_decimals(char symbol, const Value& left, const Value& right) {
  if (!is_finite(left) || !is_finite(right)) {
    return Value::error(fmt::format("`{}` cannot combine a decimal with a number that is not finite", symbol));
  }
  const Value operand = to_decimal(right);
  if ((symbol == '/' || symbol == '%') && decimal_sign(operand) == 0) return Value::error("division by zero");
  return calculate_decimals(symbol, to_decimal(left), operand);
}

bool has_decimal(const Value& left, const Value& right) { return left.is(Kind::kDecimal) || right.is(Kind::kDecimal); }

bool fits_uint(const Value& number) {
  return number.is(Kind::kUint) || (number.is(Kind::kInt) && number.as_int() >= 0);
}

template <char kSymbol>
Value on_numbers(const Value& left, const Value& right) {
  if (left.is(Kind::kInt) && right.is(Kind::kInt)) {
    return on_integers<kSymbol>(left.as_int(), right.as_int(), Value::integer);
  }
  if (fits_uint(left) && fits_uint(right)) {
    return on_integers<kSymbol>(left.as_uint(), right.as_uint(), Value::unsigned_integer);
  }
  return kSymbol == '%' ? type_error("%", {left, right}) : on_doubles(kSymbol, left.to_double(), right.to_double());
}

Value shifted(Timestamp time, std::int64_t nanos, int direction) {
  const std::int64_t fraction = time.nanos + direction * (nanos % kNanosPerSecond) + kNanosPerSecond;
  return checked_timestamp({time.seconds + direction * (nanos / kNanosPerSecond) + fraction / kNanosPerSecond - 1,
                            static_cast<std::int32_t>(fraction % kNanosPerSecond)});
}

Value between(Timestamp later, Timestamp earlier) {
  std::int64_t nanos = 0;
  const bool fits = calculate<'*'>(later.seconds - earlier.seconds, kNanosPerSecond, nanos) &&
                    calculate<'+', std::int64_t>(nanos, later.nanos - earlier.nanos, nanos);
  return fits ? Value::duration(nanos) : overflow('-');
}

Value add_others(const Value& left, const Value& right, Budget& budget) {
  if (left.is(Kind::kTimestamp) && right.is(Kind::kDuration))
    return shifted(left.as_timestamp(), right.as_duration(), 1);
  if (left.is(Kind::kDuration) && right.is(Kind::kTimestamp))
    return shifted(right.as_timestamp(), left.as_duration(), 1);
  if (left.kind() != right.kind()) return type_error("+", {left, right});
  if (left.is(Kind::kDuration)) return on_integers<'+'>(left.as_duration(), right.as_duration(), Value::duration);
  if (left.is(Kind::kString) || left.is(Kind::kBytes)) {
    budget.spend_bytes(left.text().size() + right.text().size());
    const std::string both = std::string(left.text()).append(right.text());
    return left.is(Kind::kString) ? Value::string(both) : Value::bytes(both);
  }
  if (!left.is(Kind::kList)) return type_error("+", {left, right});
  budget.spend(left.items().size() + right.items().size());
  std::vector<Value> both;
  both.reserve(left.items().size() + right.items().size());
  both.insert(both.end(), left.items().begin(), left.items().end());
  both.insert(both.end(), right.items().begin(), right.items().end());
  return Value::take_list(both);
}

Value subtract_others(const Value& left, const Value& right) {
  if (right.is(Kind::kDuration)) {
    if (left.is(Kind::kTimestamp)) return shifted(left.as_timestamp(), right.as_duration(), -1);
    if (left.is(Kind::kDuration)) return on_integers<'-'>(left.as_duration(), right.as_duration(), Value::duration);
  }
  if (left.is(Kind::kTimestamp) && right.is(Kind::kTimestamp))
    return between(left.as_timestamp(), right.as_timestamp());
  return type_error("-", {left, right});
}

// Each rule takes two operands, neither of which has failed. `on_ints` is its shortcut for two ints.

template <char kSymbol>
struct Arithmetic {
  bool promotes;
  [[nodiscard]] static Value on_ints(std::int64_t left, std::int64_t right) {
    return on_integers<kSymbol>(left, right, Value::integer);
  }
  [[gnu::noinline]] Value operator()(const Value& left, const Value& right, Budget& budget) const {
    if (left.is_number() && right.is_number()) {
      if (has_decimal(left, right)) [[unlikely]] {
        budget.spend(kDecimalCost + left.memory_bytes() + right.memory_bytes());
        return on_decimals(kSymbol, left, right);
      }
      if (promotes || left.kind() == right.kind()) return on_numbers<kSymbol>(left, right);
    }
    if (left.is(Kind::kJson) || right.is(Kind::kJson)) return (*this)(left.resolved(), right.resolved(), budget);
    if (kSymbol == '+') return add_others(left, right, budget);
    return kSymbol == '-' ? subtract_others(left, right) : type_error(std::string(1, kSymbol), {left, right});
  }
};

// An earlier step may have left an optional in a field, where the compiler cannot see it. It then compares as it would
// after a trip through a topic: as its content, or as null.
struct Equality {
  bool wanted;
  bool from_record;
  [[nodiscard]] Value on_ints(std::int64_t left, std::int64_t right) const {
    return Value::boolean((left == right) == wanted);
  }
  [[gnu::noinline]] Value operator()(const Value& left, const Value& right, Budget& budget) const {
    if (left.is(Kind::kOptional) != right.is(Kind::kOptional) && from_record) [[unlikely]] {
      return (*this)(without_optional(left), without_optional(right), budget);
    }
    if (left.is_null() || right.is_null()) return Value::boolean((left.kind() == right.kind()) == wanted);
    budget.spend_bytes(std::min(left.memory_bytes(), right.memory_bytes()));
    return Value::boolean((left == right) == wanted);
  }
};

struct Ordering {
  std::string_view symbol;
  Order wanted;
  bool or_equal;
  [[nodiscard]] Value on_ints(std::int64_t left, std::int64_t right) const {
    return Value::boolean(left == right ? or_equal : (left < right) == (wanted == Order::kLess));
  }
  [[gnu::noinline]] Value operator()(const Value& left, const Value& right, Budget& budget) const {
    const Order order = order_of(left, right);
    if (order != Order::kIncomparable) {
      if (!left.is_number()) budget.spend_on(left);
      return Value::boolean(order == wanted || (or_equal && order == Order::kEqual));
    }
    if (left.is(Kind::kJson) || right.is(Kind::kJson)) return (*this)(left.resolved(), right.resolved(), budget);
    return type_error(symbol, {left, right});
  }
};

struct Membership {
  bool from_record;
  Value operator()(const Value& item, const Value& collection, Budget& budget) const {
    const Value all = collection.resolved();
    if (all.is(Kind::kMap)) {
      budget.spend_on(item);
      return Value::boolean(all.find(from_record ? without_optional(item) : item) != nullptr);
    }
    if (!all.is(Kind::kList)) return type_error("in", {item, all});
    budget.spend_bytes(std::min(all.memory_bytes(), all.items().size() * (sizeof(Value) + item.memory_bytes())));
    return Value::boolean(std::any_of(all.items().begin(), all.items().end(), [&](const Value& other) {
      const bool by_content = item.is(Kind::kOptional) != other.is(Kind::kOptional) && from_record;
      return by_content ? without_optional(other) == without_optional(item) : other == item;
    }));
  }
};

class WithOperands : public Operation {
 public:
  explicit WithOperands(std::vector<OperationPtr>& operands) {
    std::move(operands.begin(), operands.end(), operands_.begin());
  }

 protected:
  Value operand(std::size_t index, Frame& frame) const { return operands_[index]->evaluate(frame); }
  [[nodiscard]] const Value* constant_operand(std::size_t index) const { return operands_[index]->constant(); }

 private:
  std::array<OperationPtr, 3> operands_;
};

template <typename Rule>
class Binary final : public WithOperands {
 public:
  Binary(std::vector<OperationPtr>& operands, Rule rule)
      : WithOperands(operands), rule_(rule), constant_right_(constant_operand(1)) {}
  Value evaluate(Frame& frame) const override {
    Value left = operand(0, frame);
    if (failed(left)) return left;
    return constant_right_ != nullptr ? apply(left, *constant_right_, frame) : apply(left, operand(1, frame), frame);
  }

 private:
  [[gnu::always_inline]] Value apply(const Value& left, const Value& right, Frame& frame) const {
    if constexpr (requires { rule_.on_ints(0, 0); }) {
      if (left.is(Kind::kInt) && right.is(Kind::kInt)) return rule_.on_ints(left.as_int(), right.as_int());
    }
    return failed(right) ? right : rule_(left, right, frame.budget);
  }

  Rule rule_;
  const Value* constant_right_;
};

// Either side can decide, even if the other fails.
template <bool kDeciding>
class Logical final : public WithOperands {
 public:
  using WithOperands::WithOperands;
  Value evaluate(Frame& frame) const override {
    Value left = operand(0, frame);
    if (left.is(Kind::kBool) && left.as_bool() == kDeciding) return left;
    Value right = operand(1, frame);
    if (right.is(Kind::kBool) && (right.as_bool() == kDeciding || left.is(Kind::kBool))) return right;
    return type_error(kDeciding ? "||" : "&&", {left, right});
  }
};

class Conditional final : public WithOperands {
 public:
  using WithOperands::WithOperands;
  Value evaluate(Frame& frame) const override {
    const Value condition = operand(0, frame);
    return condition.is(Kind::kBool) ? operand(condition.as_bool() ? 1 : 2, frame) : type_error("? :", {condition});
  }
};

class Not final : public WithOperands {
 public:
  using WithOperands::WithOperands;
  Value evaluate(Frame& frame) const override {
    const Value truth = operand(0, frame);
    return truth.is(Kind::kBool) ? Value::boolean(!truth.as_bool()) : type_error("!", {truth});
  }
};

class Negation final : public WithOperands {
 public:
  using WithOperands::WithOperands;
  Value evaluate(Frame& frame) const override {
    const Value value = operand(0, frame).resolved();
    if (value.is(Kind::kDouble)) return Value::real(-value.as_double());
    if (value.is(Kind::kDecimal)) return negated_decimal(value);
    if (value.is(Kind::kInt)) return on_integers<'-', std::int64_t>(0, value.as_int(), Value::integer);
    if (value.is(Kind::kDuration)) return on_integers<'-', std::int64_t>(0, value.as_duration(), Value::duration);
    return type_error("-", {value});
  }
};

}  // namespace

Value checked_timestamp(Timestamp time) {
  if (is_in_range(time)) return Value::timestamp(time);
  return Value::error("the timestamp is outside the years 1 to 9999; timestamp() counts seconds, not milliseconds");
}

Value add_numbers(const Value& left, const Value& right) {
  if (has_decimal(left, right)) return on_decimals('+', left, right);
  const bool has_double = left.is(Kind::kDouble) || right.is(Kind::kDouble);
  return has_double && is_finite(left) && is_finite(right) ? exact_sum(left, right) : on_numbers<'+'>(left, right);
}

Value without_optional(const Value& value) {
  if (!value.is(Kind::kOptional)) return value;
  return value.items().empty() ? Value() : without_optional(unwrapped(value.items()[0]));
}

Value type_error(std::string_view operation, std::initializer_list<Value> operands) {
  return type_error(operation, std::span(operands.begin(), operands.size()));
}

Value type_error(std::string_view operation, std::span<const Value> operands) {
  std::string types;
  std::string_view hint;
  for (const Value& operand : operands) {
    if (failed(operand)) return operand;
    if (operand.is_null()) hint = "; a missing field is null, so test for that first, or use coalesce(x, default)";
    types.append(types.empty() ? "" : ", ").append(operand.is_null() ? "null" : operand.type_name());
  }
  if (types == "int, double" || types == "double, int") hint = "; convert one with int() or double()";
  return Value::error(fmt::format("`{}` does not apply to ({}){}", operation, types, hint));
}

OperationPtr make_operator(std::string_view symbol, std::vector<OperationPtr> operands, bool promotes) {
  const auto binary = [&]<typename Rule>(Rule rule) { return std::make_unique<Binary<Rule>>(operands, rule); };
  if (symbol == "?") return std::make_unique<Conditional>(operands);
  if (symbol == "!") return std::make_unique<Not>(operands);
  if (operands.size() == 1) return std::make_unique<Negation>(operands);
  if (symbol == "||") return std::make_unique<Logical<true>>(operands);
  if (symbol == "&&") return std::make_unique<Logical<false>>(operands);
  if (symbol == "==" || symbol == "!=") return binary(Equality{symbol == "==", promotes});
  if (symbol == "<") return binary(Ordering{"<", Order::kLess, false});
  if (symbol == "<=") return binary(Ordering{"<=", Order::kLess, true});
  if (symbol == ">") return binary(Ordering{">", Order::kGreater, false});
  if (symbol == ">=") return binary(Ordering{">=", Order::kGreater, true});
  if (symbol == "+") return binary(Arithmetic<'+'>{promotes});
  if (symbol == "-") return binary(Arithmetic<'-'>{promotes});
  if (symbol == "*") return binary(Arithmetic<'*'>{promotes});
  if (symbol == "/") return binary(Arithmetic<'/'>{promotes});
  if (symbol == "%") return binary(Arithmetic<'%'>{promotes});
  return binary(Membership{promotes});
}

}  // namespace millrace::expr
