#include "worker/engine/processors/fields.h"

#include <fmt/core.h>

#include <cstdint>
#include <memory>
#include <string_view>

namespace millrace::processors {
namespace {

using expr::Kind;
using expr::ValueError;

// The name of the entry with the working state, which holds the version of its layout.
constexpr std::string_view kWorkingState = "$millrace.v1";

enum class Sign : std::int8_t { kMinus = -1, kPlus = 1 };

// A null `total` has had nothing added yet.
Value plus(const Value& total, const Value& number, Sign sign) {
  if (number.is_null()) return total;
  if (!number.is_number()) throw ValueError(fmt::format("needs a number, not {}", number.type_name()));
  if (total.is_null() && sign == Sign::kPlus) return number;
  const Value before = total.is_null() ? Value::integer(0) : total;
  if (!before.is_number()) throw ValueError(fmt::format("is stored as {}, not as a number", before.type_name()));
  const int factor = static_cast<int>(sign);
  if (before.is(Kind::kDouble) || number.is(Kind::kDouble)) {
    return Value::real(before.to_double() + (factor * number.to_double()));
  }
  const auto wide = [](const Value& whole) -> __int128 {
    if (whole.is(Kind::kInt)) return whole.as_int();
    return whole.as_uint();
  };
  const __int128 sum = wide(before) + (factor * wide(number));
  if (sum < INT64_MIN || sum > INT64_MAX) throw ValueError("overflows a 64-bit integer; add up double(...) instead");
  return Value::integer(static_cast<std::int64_t>(sum));
}

// Whether a candidate with that measure replaces the one that came before it.
bool wins(FieldKind kind, const Value& measure, const Value& best) {
  // Comparing the first with itself refuses a kind that has no order now, rather than every later record.
  const int order = expr::compare(measure, best.is_null() ? measure : best);
  if (best.is_null()) return true;
  if (kind == FieldKind::kLast) return order >= 0;
  return kind == FieldKind::kMax || kind == FieldKind::kMaxBy ? order > 0 : order < 0;
}

// What one record would make of an empty field.
CacheEntry::Field contribution(const Field& field, const Record& record) {
  if (!field.value) return {.result = Value::integer(1)};
  Value value = field.value(record);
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
      return {std::move(value), field.by(record).resolved()};
    default:
      return {.result = value.resolved()};
  }
}

void combine(FieldKind kind, CacheEntry::Field& into, const CacheEntry::Field& other, Sign sign) {
  if (other.result.is_null()) return;
  switch (kind) {
    case FieldKind::kAvg:
      into.working = plus(into.working, other.working, sign);
      [[fallthrough]];
    case FieldKind::kCount:
    case FieldKind::kSum:
      into.result = plus(into.result, other.result, sign);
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

template <typename Other>
void combine_all(const std::vector<Field>& fields, CacheEntry& entry, Sign sign, const Other& other) {
  std::size_t i = 0;
  try {
    for (; i < fields.size(); ++i) combine(fields[i].kind, entry.fields[i], other(i), sign);
  } catch (const ValueError& error) {
    throw ValueError(fmt::format("field {}: {}", fields[i].name, error.what()));
  }
}

Value result_of(FieldKind kind, const CacheEntry::Field& field) {
  if (kind != FieldKind::kAvg) return field.result;
  if (field.working.is_null() || field.working.as_int() <= 0) return {};
  return Value::real(field.result.to_double() / field.working.to_double());
}

// `working` is null, or a pair: the sum of an average, and the working value.
CacheEntry::Field restored(FieldKind kind, const Value& result, const Value& working) {
  if (kind == FieldKind::kCount && result.is_null()) return {.result = Value::integer(0)};
  const Value pair = working.resolved();
  if (!pair.is(Kind::kList) || pair.items().size() != 2) {
    return kind == FieldKind::kAvg ? CacheEntry::Field{} : CacheEntry::Field{.result = result.resolved().owned()};
  }
  const Value& kept = kind == FieldKind::kAvg ? pair.items()[0] : result;
  return {kept.owned(), pair.items()[1].resolved().owned()};
}

// Entries are gathered here, so that making a map takes one allocation.
std::vector<expr::MapEntry>& empty_entries() {
  thread_local std::vector<expr::MapEntry> entries;
  entries.clear();
  return entries;
}

}  // namespace

FieldSet::FieldSet(std::vector<Field> fields) : fields_(std::move(fields)) {
  // A field may stand among the results and in the working state, with three values in all.
  for (const Field& field : fields_) most_fixed_bytes_ += (2 * field.name.size()) + (4 * sizeof(Value));
}

void FieldSet::lay_out(CacheEntry& entry) const {
  if (entry.field_set != nullptr) return;
  const Value stored = std::move(entry.value);
  const auto field_of = [](const Value& map, std::string_view name) { return map.is_null() ? map : map.field(name); };
  const Value working = field_of(stored, kWorkingState);
  entry.reset();
  entry.field_set = this;
  for (const Field& field : fields_) {
    entry.fields.push_back(restored(field.kind, field_of(stored, field.name), field_of(working, field.name)));
  }
}

void FieldSet::start(const Record& /*record*/, CacheEntry& entry) const { lay_out(entry); }

void FieldSet::add(const Record& record, CacheEntry& entry) const {
  lay_out(entry);
  combine_all(fields_, entry, Sign::kPlus, [&](std::size_t i) { return contribution(fields_[i], record); });
}

void FieldSet::subtract(const Record& record, CacheEntry& entry) const {
  lay_out(entry);
  combine_all(fields_, entry, Sign::kMinus, [&](std::size_t i) { return contribution(fields_[i], record); });
}

void FieldSet::merge(const Record& record, CacheEntry& entry, const CacheEntry& other) const {
  if (other.field_set == nullptr) {
    CacheEntry laid_out = other;
    lay_out(laid_out);
    merge(record, entry, laid_out);
    return;
  }
  lay_out(entry);
  combine_all(fields_, entry, Sign::kPlus, [&](std::size_t i) { return other.fields[i]; });
}

void FieldSet::append_results(const CacheEntry& entry, std::vector<expr::MapEntry>& entries) const {
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    entries.push_back({Value::string(fields_[i].name), result_of(fields_[i].kind, entry.fields[i])});
  }
}

Value FieldSet::visible(const CacheEntry& entry) const {
  std::vector<expr::MapEntry>& entries = empty_entries();
  append_results(entry, entries);
  return Value::take_map(entries);
}

Value FieldSet::stored(const CacheEntry& entry) const {
  std::vector<expr::MapEntry> working;
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    const CacheEntry::Field& field = entry.fields[i];
    if (field.working.is_null()) continue;
    const Value sum = fields_[i].kind == FieldKind::kAvg ? field.result : Value();
    working.push_back({Value::string(fields_[i].name), Value::list({sum, field.working})});
  }
  std::vector<expr::MapEntry>& entries = empty_entries();
  append_results(entry, entries);
  if (!working.empty()) entries.push_back({Value::string(kWorkingState), Value::take_map(working)});
  return Value::take_map(entries);
}

std::size_t FieldSet::most_stored_bytes(const CacheEntry& entry) const {
  std::size_t bytes = most_fixed_bytes_;
  for (const CacheEntry::Field& field : entry.fields) {
    bytes += most_encoded_bytes(field.result) + most_encoded_bytes(field.working);
  }
  return bytes;
}

Value visible_row(const Value& stored) {
  const bool may_hide = stored.is(Kind::kMap) ||
                        (stored.is(Kind::kJson) && stored.json_text().find(kWorkingState) != std::string_view::npos);
  if (!may_hide) return stored;
  const Value map = stored.resolved();
  if (!map.is(Kind::kMap) || map.entries().empty()) return stored;
  const Value& last = map.entries().back().key;
  if (!last.is(Kind::kString) || last.text() != kWorkingState) return stored;
  return Value::map({map.entries().begin(), map.entries().end() - 1});
}

AggregationPtr by_fields(std::vector<Field> fields) { return std::make_shared<FieldSet>(std::move(fields)); }

}  // namespace millrace::processors
