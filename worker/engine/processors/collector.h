#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "worker/engine/processors/aggregation.h"
#include "worker/engine/processors/value_rows.h"

namespace millrace::processors {

// What the collectors of one aggregator share.
struct Collecting {
  // The windows that the aggregator opens: kHopping stands for all that neither merge nor start as copies, and for
  // none.
  WindowKind opens = WindowKind::kHopping;
  Millis window_size = 0;
  bool of_table = false;
  std::size_t slice_size = 1;
  std::optional<ValueRows> rows;

  // Of the record in hand.
  std::string_view group;
  std::int64_t arrival = 0;       // Grows from record to record.
  bool may_miss_windows = false;  // It is so far behind that one of its sliding windows may have closed.
  // Two sets of distinct values that must be merged, in slices, before the record can be taken.
  struct LongMerge {
    RowSet from;
    RowSet into;
  };
  std::optional<LongMerge> long_merge;

  // A field's working value is the number of its set, once it has one.
  [[nodiscard]] std::optional<RowSet> set_of(const CacheEntry::Field& state, const std::optional<Window>& window) const;
  RowSet new_set(CacheEntry::Field& state, const std::optional<Window>& window);
  RowSet ensure_set(CacheEntry::Field& state, const std::optional<Window>& window) {
    const std::optional<RowSet> set = set_of(state, window);
    return set ? *set : new_set(state, window);
  }
};

// Computes one field that remembers many values, for one task. Each method changes a working copy of the field's state,
// and stages its rows. It may throw expr::ValueError, after which both are thrown away.
class Collector {
 public:
  using State = CacheEntry::Field;

  virtual ~Collector() = default;
  // `value` is the field's for that record. It is not null, and may borrow.
  virtual void add(const Record& record, const Value& value, State& state) = 0;

  // For sessions. `other` is the later one, and both have a working value.
  virtual void merge(const Record& /*record*/, State& /*state*/, const State& /*other*/) {}

  // On a grouped table a collector has one of these two: it takes back a value, or finds what the row gave by its
  // Record::row_id. The second returns whether the row was there.
  virtual void subtract(const Record& /*record*/, const Value& /*value*/, State& /*state*/) {}
  virtual bool withdraw(const Record& /*change*/, State& /*state*/) { return false; }
  // The result without the values that moved up in the last `withdraw`. Empty if none did.
  [[nodiscard]] virtual std::optional<Value> without_promoted(const State& /*state*/) const { return std::nullopt; }

  // For changes that cannot be undone. Called for each window of a record, in the order of `add`, once nothing can
  // refuse the record any more. It must not make the state larger.
  virtual void settle(const std::optional<Window>& /*window*/, State& /*state*/) {}
};

// A field's `by` or value as collectors take it: an optional is its content or null.
Value without_optional(const Value& value);

// One for each topology::FieldMemory. The arguments must outlive the collector.
std::unique_ptr<Collector> make_list_collector(const Field& field, Collecting& shared);
std::unique_ptr<Collector> make_distinct_collector(const Field& field, Collecting& shared);
std::unique_ptr<Collector> make_sketch_collector(Collecting& shared);
std::unique_ptr<Collector> make_percentile_collector(const Field& field, Collecting& shared);
std::unique_ptr<Collector> make_ordered_collector(const Field& field, Collecting& shared);

// Stages the move of up to `most` distinct values.
void move_distinct_values(ValueRows& rows, const Collecting::LongMerge& merge, std::size_t most);

}  // namespace millrace::processors
