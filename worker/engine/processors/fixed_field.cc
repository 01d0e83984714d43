#include "worker/engine/processors/fixed_field.h"

#include <cstdint>
#include <utility>

#include "worker/engine/processors/collector.h"
#include "worker/engine/processors/totals.h"
#include "worker/value/decimal.h"

namespace millrace::processors {
namespace {

using expr::Kind;
using expr::Sign;
using expr::ValueError;

// A count, or a sum of integers, is only this.
bool add_integers(Value& total, const Value& number, Sign sign) {
  std::int64_t sum = 0;
  if (sign != Sign::kPlus || !total.is(Kind::kInt) || !number.is(Kind::kInt) ||
      __builtin_add_overflow(total.as_int(), number.as_int(), &sum)) {
    return false;
  }
  total = Value::integer(sum);
  return true;
}

int order_of(const Value& left, const Value& right) {
  if (!left.is(Kind::kInt) || !right.is(Kind::kInt)) return expr::compare(left, right);
  return static_cast<int>(left.as_int() > right.as_int()) - static_cast<int>(left.as_int() < right.as_int());
}

// For two doubles that are equal.
int order_by_digits(const Value& left, const Value& right) {
  if (!expr::has_more_digits(left) && !expr::has_more_digits(right)) return 0;
  return std::isfinite(left.as_double()) ? expr::compare_decimals(expr::to_decimal(left), expr::to_decimal(right)) : 0;
}

// Whether a candidate with that measure replaces the one that came before it.
bool wins(FieldKind kind, const Value& measure, const Value& best) {
  // Comparing the first with itself refuses a kind that has no order now, rather than every later record.
  int order = order_of(measure, best.is_null() ? measure : best);
  if (measure.is(Kind::kDouble)) {
    if (is_nan(measure)) throw ValueError("NaN cannot be put in order");
    if (order == 0 && best.is(Kind::kDouble)) order = order_by_digits(measure, best);
  }
  if (best.is_null()) return true;
  if (kind == FieldKind::kLast) return order >= 0;
  return kind == FieldKind::kMax || kind == FieldKind::kMaxBy ? order > 0 : order < 0;
}

}  // namespace

void keep_from_decimal(Value& total) {
  if (total.is(Kind::kDecimal)) total = expr::real_with_digits(total);
}

CacheEntry::Field contribution(const Field& field, const Record& record) {
  if (field.where && !field.where(record)) return {};
  if (!field.value) return {.result = Value::integer(1)};
  return contribution(field, record, field.value(record));
}

CacheEntry::Field contribution(const Field& field, const Record& record, Value value) {
  if (value.is(Kind::kOptional) && !is_choice(field.kind)) value = value.items().empty() ? Value() : value.items()[0];
  if (value.is_null()) return {};
  switch (field.kind) {
    case FieldKind::kCount:
      return {.result = Value::integer(1)};
    case FieldKind::kAvg:
      return {value.resolved(), Value::integer(1)};
    case FieldKind::kFirst:
    case FieldKind::kLast:
      return {std::move(value), Value::integer(record.timestamp)};
    case FieldKind::kMinBy:
    case FieldKind::kMaxBy:
      return {std::move(value), without_optional(field.by(record)).resolved()};
    default:
      return {.result = value.resolved()};
  }
}

void combine(FieldKind kind, CacheEntry::Field& into, const CacheEntry::Field& other, Sign sign) {
  if (other.result.is_null()) return;
  switch (kind) {
    case FieldKind::kAvg: {
      const bool of_decimals = into.result.is(Kind::kDecimal) || other.result.is(Kind::kDecimal);
      into.working = plus(into.working, other.working, sign);
      into.result = plus(into.result, other.result, sign);
      if (!of_decimals) keep_from_decimal(into.result);
      return;
    }
    case FieldKind::kCount:
    case FieldKind::kSum:
      if (!add_integers(into.result, other.result, sign)) into.result = plus(into.result, other.result, sign);
      return;
    case FieldKind::kMin:
    case FieldKind::kMax:
      if (wins(kind, other.result, into.result)) into.result = other.result.owned();
      return;
    default:
      if (!other.working.is_null() && wins(kind, other.working, into.working)) {
        into = {other.result.owned(), other.working.owned()};
      }
  }
}

}  // namespace millrace::processors
