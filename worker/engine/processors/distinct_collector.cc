// `countDistinct`: a row for each value, named by `short_name`.
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/engine/processors/collector.h"

namespace millrace::processors {
namespace {

// A session's set has its size in this row, which follows the values. The entry's count is behind during a long merge.
constexpr std::string_view kSizeRow = "z";

std::int64_t count_in(const Value& count) { return count.is(expr::Kind::kInt) ? count.as_int() : 0; }
Value unless_zero(std::int64_t count) { return count == 0 ? Value() : Value::integer(count); }

void move_values(ValueRows& rows, const Collecting::LongMerge& merge, const std::vector<std::string>& names) {
  std::int64_t left = count_in(rows.get(merge.from, kSizeRow));
  std::int64_t size = count_in(rows.get(merge.into, kSizeRow));
  for (const std::string& name : names) {
    if (name == kSizeRow) {
      left = 0;
      break;
    }
    --left;
    rows.put(merge.from, name, {});
    if (!rows.get(merge.into, name).is_null()) continue;
    ++size;
    rows.put(merge.into, name, Value::integer(1));
  }
  rows.put(merge.from, kSizeRow, unless_zero(left));
  rows.put(merge.into, kSizeRow, unless_zero(size));
}

// On a grouped table, a row counts how many of the table's rows have its value.
class DistinctCollector final : public Collector {
 public:
  explicit DistinctCollector(Collecting& shared) : shared_(shared), rows_(*shared.rows) {}

  void add(const Record& record, const Value& value, State& state) override {
    const std::string name = short_name(identity_of(value, scratch_));
    const RowSet set = shared_.ensure_set(state, record.window);
    const std::int64_t copies = count_in(rows_.get(set, name));
    if (copies == 0 || shared_.of_table) rows_.put(set, name, Value::integer(copies + 1));
    if (copies > 0) return;
    state.result = Value::integer(count_in(state.result) + 1);
    if (shared_.opens == WindowKind::kSession) rows_.put(set, kSizeRow, state.result);
  }

  void subtract(const Record& record, const Value& value, State& state) override {
    const std::optional<RowSet> set = shared_.set_of(state, record.window);
    const std::string name = short_name(identity_of(value, scratch_));
    const std::int64_t copies = set ? count_in(rows_.get(*set, name)) : 0;
    if (copies == 0) return;
    rows_.put(*set, name, unless_zero(copies - 1));
    if (copies == 1) state.result = Value::integer(count_in(state.result) - 1);
  }

  // The smaller set moves, so a value moves only when its session at least doubles.
  void merge(const Record& record, State& state, const State& other) override {
    Collecting::LongMerge merge{*shared_.set_of(other, record.window), *shared_.set_of(state, record.window)};
    if (size_of(merge.from) > size_of(merge.into)) std::swap(merge.from, merge.into);
    if (std::cmp_less_equal(size_of(merge.from), shared_.slice_size)) {
      move_values(rows_, merge, rows_.all_rows(merge.from));
    } else if (!shared_.long_merge) {
      shared_.long_merge = merge;
    }
    state = {Value::integer(size_of(merge.into)), Value::integer(merge.into.number)};
  }

 private:
  std::int64_t size_of(const RowSet& set) { return count_in(rows_.get(set, kSizeRow)); }

  Collecting& shared_;
  ValueRows& rows_;
  std::string scratch_;
};

// A record is in as many sliding windows as it has neighbours, and each new window starts as a copy. So that neither
// multiplies the rows, the windows share one sighting for each value and time: a window has a value if it holds one of
// those times. A record that came after one of its windows had closed is missing from that window's copies too, so its
// value is instead a row in the set of each window that took it.
class SlidingDistinctCollector final : public Collector {
 public:
  SlidingDistinctCollector(const Field& field, Collecting& shared)
      : field_(field), shared_(shared), rows_(*shared.rows) {}

  void add(const Record& record, const Value& value, State& state) override {
    const std::string name = short_name(identity_of(value, scratch_));
    if (looked_at_ != shared_.arrival || name != name_) look_around(name, record.timestamp);
    if ((before_ && *before_ >= record.window->start) || (after_ && *after_ <= record.window->end)) return;
    const std::optional<RowSet> set = shared_.set_of(state, record.window);
    if (set && !rows_.get(*set, name).is_null()) return;
    if (shared_.may_miss_windows) rows_.put(shared_.ensure_set(state, record.window), name, Value::integer(1));
    state.result = Value::integer(count_in(state.result) + 1);
  }

 private:
  void look_around(const std::string& name, Millis time) {
    looked_at_ = shared_.arrival;
    name_ = name;
    scratch_.clear();
    for (const std::string_view part : {std::string_view(field_.name), shared_.group}) {
      append_big_endian(scratch_, static_cast<std::uint32_t>(part.size()));
      scratch_ += part;
    }
    const std::string sighting = short_name(scratch_ += name);
    before_ = rows_.nearest_sighting(sighting, time - shared_.window_size, time, state::Direction::kBackward);
    after_ = rows_.nearest_sighting(sighting, time + 1, time + shared_.window_size, state::Direction::kForward);
    if (!shared_.may_miss_windows && before_ != time) rows_.put_sighting(sighting, time);
  }

  const Field& field_;
  Collecting& shared_;
  ValueRows& rows_;
  std::string scratch_;
  // The nearest sightings of the value of the record in hand.
  std::int64_t looked_at_ = -1;
  std::string name_;
  std::optional<Millis> before_;
  std::optional<Millis> after_;
};

}  // namespace

void move_distinct_values(ValueRows& rows, const Collecting::LongMerge& merge, std::size_t most) {
  move_values(rows, merge, rows.saved_rows(merge.from, {}, {}, most));
}

std::unique_ptr<Collector> make_distinct_collector(const Field& field, Collecting& shared) {
  if (shared.opens == WindowKind::kSliding) return std::make_unique<SlidingDistinctCollector>(field, shared);
  return std::make_unique<DistinctCollector>(shared);
}

}  // namespace millrace::processors
