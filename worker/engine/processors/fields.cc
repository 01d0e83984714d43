#include "worker/engine/processors/fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string_view>

#include "worker/engine/processors/field_adder.h"
#include "worker/engine/processors/fixed_field.h"
#include "worker/engine/processors/totals.h"
#include "worker/plan/fields.h"
#include "worker/value/decimal.h"

namespace millrace::processors {
namespace {

using expr::Kind;
using expr::Sign;
using expr::ValueError;

// The name of the entry with the working state, which holds the version of its layout.
constexpr std::string_view kWorkingState = "$millrace.v1";
// In the working state, a map from each total on a grouped table to its census. Being there at all, it says that the
// totals are exact to their last digit. Without it, they may have been added up in doubles.
constexpr std::string_view kExactTotals = "$millrace.totals.v1";

// A mean has more digits than its total.
constexpr std::size_t kMostMeanBytes = 2 * std::size_t{expr::kMaxDecimalDigits};

bool is_count(FieldKind kind) {
  return kind == FieldKind::kCount || kind == FieldKind::kCountDistinct || kind == FieldKind::kApproxCountDistinct;
}

bool is_list(FieldKind kind) { return topology::memory_of(kind, /*of_table=*/false) == topology::FieldMemory::kList; }

// A stored session may hold a number that a record would be refused for, and must still take records.
void merge_field(FieldKind kind, CacheEntry::Field& into, const CacheEntry::Field& other) {
  if (is_total(kind) && !expr::is_finite(other.result)) {
    into = other;
  } else if (!is_nan(is_choice(kind) ? other.working : other.result)) {
    combine(kind, into, other, Sign::kPlus);
  }
}

// On a grouped table, after `combine` with the row that gives `number`.
void count_row(FieldKind kind, CacheEntry::Field& field, Value& census, const Value& number, Sign sign) {
  if (kind == FieldKind::kAvg && field.working == Value::integer(0)) {
    field.result = Value::integer(0);
    census = Value::list({});
    return;
  }
  if (kind == FieldKind::kSum || !number.is_null()) census = recounted(census, number, sign);
  field.result = as_counted(field.result, census);
  if (kind == FieldKind::kAvg && !has_decimals(census)) keep_from_decimal(field.result);
}

// A sum that was stored without a census cannot tell that its group is empty, but a count of all rows can.
void clear_leftovers(const std::vector<Field>& fields, CacheEntry& entry) {
  bool is_empty = false;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (fields[i].kind != FieldKind::kCount || fields[i].value || fields[i].where) continue;
    const Value& count = entry.fields[i].result;
    if (!count.is(Kind::kInt) || count.as_int() != 0) return;
    is_empty = true;
  }
  for (std::size_t i = 0; is_empty && i < fields.size(); ++i) {
    Value& total = entry.fields[i].result;
    Value& census = entry.fields[fields.size() + i].result;
    if (fields[i].kind != FieldKind::kSum || !is_leftover(total, census)) continue;
    total = Value::integer(0);
    census = Value::list({});
  }
}

Value result_of(FieldKind kind, const CacheEntry::Field& field) {
  if (kind != FieldKind::kAvg) return field.result;
  if (field.working.is_null() || field.working.as_int() <= 0) return {};
  return expr::exact_mean(field.result, field.working.as_int());
}

// `working` is null, or a pair: the sum of an average, and the working value.
CacheEntry::Field restored(FieldKind kind, const Value& result, const Value& working) {
  if (result.is_null() && is_count(kind)) return {.result = Value::integer(0)};
  if (result.is_null() && is_list(kind)) return {.result = Value::list({})};
  const Value pair = working.resolved();
  if (!pair.is(Kind::kList) || pair.items().size() != 2) {
    return kind == FieldKind::kAvg ? CacheEntry::Field{} : CacheEntry::Field{.result = result.resolved().owned()};
  }
  if (kind == FieldKind::kAvg && pair.items()[1] == Value::integer(0)) return {};
  const Value kept = kind == FieldKind::kAvg ? pair.items()[0].resolved() : result;
  return {kept.owned(), pair.items()[1].resolved().owned()};
}

// Entries are gathered here, so that making a map takes one allocation.
std::vector<expr::MapEntry>& empty_entries() {
  thread_local std::vector<expr::MapEntry> entries;
  entries.clear();
  return entries;
}

}  // namespace

FieldSet::FieldSet(std::vector<Field> fields, bool of_table) : fields_(std::move(fields)), of_table_(of_table) {
  // A field may stand among the results, in the working state and among the censuses, with three values in all.
  for (const Field& field : fields_) {
    most_fixed_bytes_ += (3 * field.name.size()) + (5 * sizeof(Value));
    if (field.kind == FieldKind::kAvg) most_fixed_bytes_ += kMostMeanBytes;
  }
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    if (topology::memory_of(fields_[i].kind, of_table) == topology::FieldMemory::kFixed) computed_.push_back(i);
  }
}

template <typename Change>
void FieldSet::change_each(const Change& change) const {
  auto index = computed_.begin();
  try {
    for (; index != computed_.end(); ++index) change(*index, fields_[*index].kind);
  } catch (const ValueError& error) {
    throw ValueError(fmt::format("field {}: {}", fields_[*index].name, error.what()));
  }
}

void FieldSet::lay_out(CacheEntry& entry) const {
  if (entry.field_set != nullptr) return;
  const Value stored = std::move(entry.value);
  const auto field_of = [](const Value& map, std::string_view name) { return map.is_null() ? map : map.field(name); };
  const Value working = field_of(stored, kWorkingState);
  entry.reset();
  entry.field_set = this;
  const Value censuses = field_of(working, kExactTotals);
  for (const Field& field : fields_) {
    entry.fields.push_back(restored(field.kind, field_of(stored, field.name), field_of(working, field.name)));
    Value& result = entry.fields.back().result;
    if (result.is(Kind::kDouble) && is_total(field.kind) && censuses.is_null()) result = without_rounding_error(result);
  }
  for (std::size_t i = 0; of_table_ && i < fields_.size(); ++i) {
    Value census;
    if (is_total(fields_[i].kind))
      census = restored_census(field_of(censuses, fields_[i].name), entry.fields[i].result);
    entry.fields.push_back({.result = std::move(census)});
  }
  // A count that is missing here is new, and says nothing.
  const auto is_stored = [&](const Field& field) { return !field_of(stored, field.name).is_null(); };
  if (of_table_ && censuses.is_null() && std::ranges::all_of(fields_, [&](const Field& field) {
        return field.kind != FieldKind::kCount || is_stored(field);
      })) {
    clear_leftovers(fields_, entry);
  }
}

void FieldSet::start(const Record& /*record*/, CacheEntry& entry) const { lay_out(entry); }

void FieldSet::add(const Record& record, CacheEntry& entry) const {
  if (of_table_) return change_row(record, entry, Sign::kPlus);
  lay_out(entry);
  change_each([&](std::size_t i, FieldKind kind) {
    combine(kind, entry.fields[i], contribution(fields_[i], record), Sign::kPlus);
  });
}

void FieldSet::subtract(const Record& record, CacheEntry& entry) const { change_row(record, entry, Sign::kMinus); }

void FieldSet::change_row(const Record& record, CacheEntry& entry, Sign sign) const {
  lay_out(entry);
  change_each([&](std::size_t i, FieldKind kind) {
    const CacheEntry::Field row = contribution(fields_[i], record);
    combine(kind, entry.fields[i], row, sign);
    if (is_total(kind)) count_row(kind, entry.fields[i], entry.fields[fields_.size() + i].result, row.result, sign);
  });
  if (sign == Sign::kMinus) clear_leftovers(fields_, entry);
}

void FieldSet::merge(const Record& record, CacheEntry& entry, const CacheEntry& other) const {
  if (other.field_set == nullptr) {
    CacheEntry laid_out = other;
    lay_out(laid_out);
    merge(record, entry, laid_out);
    return;
  }
  lay_out(entry);
  change_each([&](std::size_t i, FieldKind kind) { merge_field(kind, entry.fields[i], other.fields[i]); });
}

std::unique_ptr<InPlaceAdder> FieldSet::in_place_adder(const EntryStore& store) const {
  if (of_table_ || needs_collectors() || !store.keeps_any_value()) return nullptr;
  return make_field_adder(*this, most_fixed_bytes_, store);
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
  std::vector<expr::MapEntry> censuses;
  bool needs_note = false;
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    const CacheEntry::Field& field = entry.fields[i];
    if (of_table_ && !entry.fields[fields_.size() + i].result.is_null()) {
      censuses.push_back({Value::string(fields_[i].name), entry.fields[fields_.size() + i].result});
    } else if (!field.result.is(Kind::kInt) && is_total(fields_[i].kind)) {
      needs_note = needs_note || looks_rounded(field.result);
    }
    if (field.working.is_null()) continue;
    const Value sum = fields_[i].kind == FieldKind::kAvg ? field.result : Value();
    working.push_back({Value::string(fields_[i].name), Value::list({sum, field.working})});
  }
  if (needs_note || !censuses.empty()) working.push_back({Value::string(kExactTotals), Value::take_map(censuses)});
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

AggregationPtr by_fields(std::vector<Field> fields) {
  return std::make_shared<FieldSet>(std::move(fields), /*of_table=*/false);
}

AggregationPtr by_fields_of_table(std::vector<Field> fields) {
  return std::make_shared<FieldSet>(std::move(fields), /*of_table=*/true);
}

}  // namespace millrace::processors
