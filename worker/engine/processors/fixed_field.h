#pragma once

#include <cmath>

#include "worker/engine/processors/aggregation.h"
#include "worker/engine/processors/entry_store.h"
#include "worker/value/number.h"

// How one field that remembers only a number or two takes a record. All of these may throw expr::ValueError.
namespace millrace::processors {

inline bool is_total(FieldKind kind) { return kind == FieldKind::kSum || kind == FieldKind::kAvg; }

// Whether the result is one record's value as it is.
inline bool is_choice(FieldKind kind) {
  using enum FieldKind;
  return kind == kFirst || kind == kLast || kind == kMinBy || kind == kMaxBy;
}

inline bool is_nan(const Value& value) { return value.is(expr::Kind::kDouble) && std::isnan(value.as_double()); }

// What one record would make of an empty field. It may borrow from the record.
CacheEntry::Field contribution(const Field& field, const Record& record);
// The same for a record that has passed the field's `where`, and for which its `value` has given this.
CacheEntry::Field contribution(const Field& field, const Record& record, Value value);

// `other` is a contribution, or a field whose records came after those of `into`.
void combine(FieldKind kind, CacheEntry::Field& into, const CacheEntry::Field& other, expr::Sign sign);

// The mean of integers is a double, also once their total is too large for an int.
void keep_from_decimal(Value& total);

}  // namespace millrace::processors
