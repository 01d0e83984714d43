#include <fmt/format.h>

#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>

#include "worker/expr/functions/function.h"
#include "worker/value/decimal.h"
#include "worker/value/number.h"

namespace millrace::expr {
namespace {

// The bits, as an int or a uint like `model`.
Value like(const Value& model, std::uint64_t bits) {
  return model.is(Kind::kInt) ? Value::integer(static_cast<std::int64_t>(bits)) : Value::unsigned_integer(bits);
}

template <Rounding kRounding>
Value whole(const Call& call) {
  if (call[0].is(Kind::kDecimal)) return rescaled(call[0], 0, kRounding);
  const double number = call[0].to_double();
  if (kRounding == Rounding::kFloor) return Value::real(std::floor(number));
  if (kRounding == Rounding::kCeiling) return Value::real(std::ceil(number));
  return Value::real(kRounding == Rounding::kTowardZero ? std::trunc(number) : std::round(number));
}

// A double is rounded by its digits: 2.675 gives 2.68, although the nearest double is a little below it.
Value round_to_places(const Call& call) {
  const Value& number = call[0];
  if (call.integer(1) < -kMaxDecimalDigits || call.integer(1) > kMaxDecimalDigits) {
    return Value::error(fmt::format("`math.round` takes from -{0} to {0} places", kMaxDecimalDigits));
  }
  if (!is_finite(number) || (is_integer(number) && call.integer(1) >= 0)) return number;
  Value rounded = rescaled(to_decimal(number), call.integer(1));
  if (number.is(Kind::kDecimal)) return rounded;
  if (number.is(Kind::kDouble)) return real_with_digits(rounded);
  if (number.is(Kind::kInt)) {
    if (const auto result = decimal_to_int(rounded)) return Value::integer(*result);
  } else if (const auto result = decimal_to_uint(rounded)) {
    return Value::unsigned_integer(*result);
  }
  return Value::error("the result of `math.round` is out of range");
}

// A decimal is finite, also beyond the range of doubles.
double double_or_zero(const Value& number) { return number.is(Kind::kDouble) ? number.as_double() : 0; }

Value absolute(const Call& call) {
  if (call[0].is(Kind::kDecimal)) return decimal_sign(call[0]) < 0 ? negated_decimal(call[0]) : call[0];
  if (call[0].is(Kind::kDouble)) return Value::real(std::abs(call[0].as_double()));
  if (call[0].is(Kind::kUint)) return call[0];
  if (call.integer(0) == std::numeric_limits<std::int64_t>::min()) {
    return Value::error("the result of `math.abs` is out of range");
  }
  return Value::integer(std::abs(call.integer(0)));
}

Value sign(const Call& call) {
  if (call[0].is(Kind::kDecimal)) return to_decimal(Value::integer(decimal_sign(call[0])));
  const double number = call[0].to_double();
  if (std::isnan(number)) return call[0];
  const int unit = static_cast<int>(number > 0) - static_cast<int>(number < 0);
  return call[0].is(Kind::kDouble) ? Value::real(unit) : like(call[0], static_cast<std::uint64_t>(unit));
}

template <typename Combine>
Value bitwise(const Call& call) {
  return like(call[0], Combine{}(call[0].as_uint(), call[1].as_uint()));
}

Value bit_not(const Call& call) { return like(call[0], ~call[0].as_uint()); }

// Zeros come in from either side, whatever the sign.
template <bool kLeft>
Value shift(const Call& call) {
  if (call.integer(1) < 0) return Value::error("cannot shift by a negative number of bits");
  const std::uint64_t bits = call[1].as_uint();
  if (bits >= 64) return like(call[0], 0);
  return like(call[0], kLeft ? call[0].as_uint() << bits : call[0].as_uint() >> bits);
}

template <int kDirection>
Value extreme(const Call& call) {
  if (call[0].is_number()) return call[0];
  const std::string_view name = kDirection > 0 ? "math.greatest" : "math.least";
  for (const Value& item : call[0].items()) {
    if (!item.resolved().is_number()) return type_error(name, {item});
  }
  return extreme_of(name, call[0], kDirection);
}

template <double (*kFunction)(double)>
Value of_double(const Call& call) {
  return Value::real(kFunction(call[0].to_double()));
}

template <double (*kFunction)(double, double)>
Value of_doubles(const Call& call) {
  return Value::real(kFunction(call[0].to_double(), call[1].to_double()));
}

constexpr auto kFunctions = std::to_array<Function>({
    {"math.greatest", "l", extreme<1>},
    {"math.greatest", "n", extreme<1>},
    {"math.least", "l", extreme<-1>},
    {"math.least", "n", extreme<-1>},
    {"math.ceil", "d", whole<Rounding::kCeiling>},
    {"math.floor", "d", whole<Rounding::kFloor>},
    {"math.round", "d", whole<Rounding::kHalfAwayFromZero>},
    {"math.round", "ni", round_to_places},
    {"math.trunc", "d", whole<Rounding::kTowardZero>},
    {"math.sqrt", "n", of_double<std::sqrt>},
    {"math.cbrt", "n", of_double<std::cbrt>},
    {"math.exp", "n", of_double<std::exp>},
    {"math.log", "n", of_double<std::log>},
    {"math.log2", "n", of_double<std::log2>},
    {"math.log10", "n", of_double<std::log10>},
    {"math.sin", "n", of_double<std::sin>},
    {"math.cos", "n", of_double<std::cos>},
    {"math.tan", "n", of_double<std::tan>},
    {"math.asin", "n", of_double<std::asin>},
    {"math.acos", "n", of_double<std::acos>},
    {"math.atan", "n", of_double<std::atan>},
    {"math.sinh", "n", of_double<std::sinh>},
    {"math.cosh", "n", of_double<std::cosh>},
    {"math.tanh", "n", of_double<std::tanh>},
    {"math.pow", "nn", of_doubles<std::pow>},
    {"math.atan2", "nn", of_doubles<std::atan2>},
    {"math.hypot", "nn", of_doubles<std::hypot>},
    {"math.radians", "n", [](const Call& call) { return Value::real(call[0].to_double() / 180 * std::numbers::pi); }},
    {"math.degrees", "n", [](const Call& call) { return Value::real(call[0].to_double() / std::numbers::pi * 180); }},
    {"math.pi", "", [](const Call& /*call*/) { return Value::real(std::numbers::pi); }},
    {"math.isNaN", "d", [](const Call& call) { return Value::boolean(std::isnan(call[0].to_double())); }},
    {"math.isInf", "d", [](const Call& call) { return Value::boolean(std::isinf(double_or_zero(call[0]))); }},
    {"math.isFinite", "d", [](const Call& call) { return Value::boolean(std::isfinite(double_or_zero(call[0]))); }},
    {"math.abs", "n", absolute},
    {"math.sign", "n", sign},
    {"math.bitAnd", "ii", bitwise<std::bit_and<>>},
    {"math.bitAnd", "uu", bitwise<std::bit_and<>>},
    {"math.bitOr", "ii", bitwise<std::bit_or<>>},
    {"math.bitOr", "uu", bitwise<std::bit_or<>>},
    {"math.bitXor", "ii", bitwise<std::bit_xor<>>},
    {"math.bitXor", "uu", bitwise<std::bit_xor<>>},
    {"math.bitNot", "i", bit_not},
    {"math.bitNot", "u", bit_not},
    {"math.bitShiftLeft", "ii", shift<true>},
    {"math.bitShiftLeft", "ui", shift<true>},
    {"math.bitShiftRight", "ii", shift<false>},
    {"math.bitShiftRight", "ui", shift<false>},
});

}  // namespace

std::span<const Function> math_functions() { return kFunctions; }

}  // namespace millrace::expr
