#include "worker/engine/processors/field_adder.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/engine/processors/fixed_field.h"

namespace millrace::processors {
namespace {

using expr::Kind;

// A window's total, a pane's and one more number then stay within an int at every step.
constexpr std::int64_t kLargestInteger = std::int64_t{1} << 60U;
// Doubles between these, of a bounded number of digits, have an exact sum that is far from a decimal's limits.
constexpr double kLargestDouble = 1e15;
constexpr double kSmallestDouble = 1e-20;
constexpr std::size_t kMostDoubleBytes = 96;
constexpr std::size_t kMostTotalBytes = 256;
constexpr std::size_t kMostChosenBytes = 512;

// Not a decimal: the places of its sum with doubles depend on which are added first.
bool is_ordinary_term(const Value& number) {
  if (number.is(Kind::kInt)) return number.as_int() > -kLargestInteger && number.as_int() < kLargestInteger;
  if (!number.is(Kind::kDouble)) return number.is_null();
  const double size = std::abs(number.as_double());
  if (size == 0) return number.memory_bytes() == 0;
  return size > kSmallestDouble && size < kLargestDouble && number.memory_bytes() <= kMostDoubleBytes;
}

// Any two of these can be put in order.
bool is_ordinary_measure(const Value& measure) {
  if (measure.is(Kind::kDouble)) return !is_nan(measure) && measure.memory_bytes() == 0;
  return measure.is(Kind::kInt) || measure.is_null();
}

bool is_ordinary(FieldKind kind, const CacheEntry::Field& field) {
  switch (kind) {
    case FieldKind::kCount:
    case FieldKind::kSum:
      return is_ordinary_term(field.result);
    case FieldKind::kAvg:
      return is_ordinary_term(field.result) && is_ordinary_term(field.working);
    case FieldKind::kMin:
    case FieldKind::kMax:
      return is_ordinary_measure(field.result);
    default:
      return is_ordinary_measure(field.working) && !field.result.is(Kind::kOpaque) &&
             field.result.memory_bytes() <= kMostChosenBytes;
  }
}

// A C++ function may read anything.
template <typename UserFunction>
bool may_read_window(const UserFunction& function) {
  if (!function) return false;
  const topology::CelList cel = function.cel();
  return cel.empty() || std::ranges::any_of(cel, [](const topology::Cel& part) {
           return part.expression.reads("window.start") || part.expression.reads("window.end");
         });
}

bool have_same_value(const Field& one, const Field& other) {
  const topology::CelList first = one.value.cel();
  const topology::CelList second = other.value.cel();
  return first.size() == 1 && second.size() == 1 && first[0].expression.source() == second[0].expression.source();
}

class FieldAdder final : public InPlaceAdder {
 public:
  FieldAdder(const FieldSet& set, std::size_t most_fixed_bytes, const EntryStore& store) : set_(set), store_(store) {
    for (const Field& field : set.fields()) {
      const auto evaluates_it = [&](const Part& part) {
        return !part.field->where && have_same_value(*part.field, field);
      };
      const auto source = std::ranges::find_if(parts_, evaluates_it);
      parts_.push_back({&field, field.kind, static_cast<std::size_t>(source - parts_.begin())});
      if (is_total(field.kind)) most_value_bytes_ += kMostTotalBytes;
      if (is_choice(field.kind)) most_value_bytes_ += kMostChosenBytes;
    }
    most_stored_bytes_ = most_fixed_bytes + most_value_bytes_;
  }

  [[nodiscard]] bool takes(std::string_view key, const CacheEntry& entry) const override {
    if (entry.field_set != &set_ || !store_.surely_fits(key, most_stored_bytes_)) return false;
    const CacheEntry::Field* field = entry.fields.data();
    return std::ranges::all_of(parts_, [&](const Part& part) { return is_ordinary(part.kind, *field++); });
  }

  bool add(const Record& record, std::string_view key, CacheEntry& entry) override {
    if (!takes(key, entry)) return false;
    const bool is_taken = evaluate(record);
    CacheEntry::Field* field = entry.fields.data();
    for (Part& part : parts_) {
      // Nothing may be left that borrows from the record, or keeps its text.
      const CacheEntry::Field share = std::move(part.share);
      const Value value = std::move(part.value);
      if (is_taken) combine(part.kind, *field++, share, expr::Sign::kPlus);
    }
    return is_taken;
  }

  void merge(CacheEntry& entry, const CacheEntry& sum) const override {
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      combine(parts_[i].kind, entry.fields[i], sum.fields[i], expr::Sign::kPlus);
    }
  }

  [[nodiscard]] bool reads_window() const override {
    return std::ranges::any_of(set_.fields(), [](const Field& field) {
      return may_read_window(field.value) || may_read_window(field.by) || may_read_window(field.where);
    });
  }

  [[nodiscard]] std::size_t most_heap_bytes() const override {
    return most_value_bytes_ + (parts_.size() * sizeof(CacheEntry::Field));
  }

 private:
  struct Part {
    const Field* field = nullptr;
    FieldKind kind = FieldKind::kCount;
    std::size_t source = 0;  // The first part with the same expression, which is evaluated only there.
    // Of the record in hand.
    Value value;
    CacheEntry::Field share;
  };

  // Returns whether the record is ordinary. One that fails here fails again on the working copy, which names the field.
  bool evaluate(const Record& record) {
    try {
      for (Part& part : parts_) {
        const Field& field = *part.field;
        if (field.where && !field.where(record)) continue;
        if (!field.value) {
          part.share.result = Value::integer(1);
          continue;
        }
        Part& source = parts_[part.source];
        if (&source == &part) part.value = field.value(record);
        part.share = contribution(field, record, source.value);
        if (!is_ordinary(part.kind, part.share)) return false;
      }
      return true;
    } catch (const expr::ValueError&) {
      return false;
    }
  }

  const FieldSet& set_;
  const EntryStore& store_;
  std::vector<Part> parts_;
  std::size_t most_value_bytes_ = 0;
  std::size_t most_stored_bytes_ = 0;
};

}  // namespace

std::unique_ptr<InPlaceAdder> make_field_adder(const FieldSet& fields, std::size_t most_fixed_bytes,
                                               const EntryStore& store) {
  return std::make_unique<FieldAdder>(fields, most_fixed_bytes, store);
}

}  // namespace millrace::processors
