#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "worker/engine/processors/entry_store.h"
#include "worker/engine/processors/history.h"
#include "worker/engine/processors/joins.h"
#include "worker/engine/processors/support.h"

namespace millrace::processors {
namespace {

class StreamTableJoin final : public Processor {
 public:
  StreamTableJoin(Context& context, JoinType type, const TableView& table, Function key, Joiner joiner,
                  bool passes_deletes)
      : context_(context),
        type_(type),
        table_(table(context)),
        key_(std::move(key)),
        joiner_(std::move(joiner)),
        passes_deletes_(passes_deletes) {}

  void process(const Record& record) override {
    if (record.value.is_null() && passes_deletes_) return context_.forward(record.as_bare_delete());
    if (dropped_for_null_value(context_, record)) return;
    const Record probe = key_ ? Record{.key = key_(record)}
                              : Record{.key = record.key, .timestamp = record.timestamp, .window = record.window};
    if (type_ == JoinType::kInner && dropped_for_null_key(context_, probe)) return;
    const Row row = probe.key.is_null() ? Row{} : table_->get(probe);
    if (type_ == JoinType::kInner && row.value.is_null()) return;
    context_.forward(record.with_value(joiner_(record, record.value, row.value)));
  }

 private:
  Context& context_;
  JoinType type_;
  std::unique_ptr<TableReader> table_;
  Function key_;
  Joiner joiner_;
  bool passes_deletes_;
};

bool has_result(JoinType type, const Value& left, const Value& right) {
  if (type == JoinType::kInner) return !left.is_null() && !right.is_null();
  return !left.is_null() || (type == JoinType::kOuter && !right.is_null());
}

Value joined(const TableJoin& join, const Record& record, const Value& left, const Value& right) {
  return has_result(join.type, left, right) ? join.joiner(record, left, right) : Value();
}

bool is_empty(const Record& change) { return change.value.is_null() && change.old_value.is_null(); }

class TableTableJoin : public Processor {
 public:
  TableTableJoin(Context& context, TableJoin join, const TableOutput& output)
      : context_(context),
        join_(std::move(join)),
        readers_{join_.left(context), join_.right(context)},
        sends_old_values_(output.sends_old_values) {
    if (!output.store) return;
    store_.emplace(context, *output.store);
    if (output.history) history_ = std::make_unique<RowHistory>(context, *output.store, *output.history);
    has_lifetime_ = output.store->definition.ttl_ms || output.history;
  }

  void flush() override {
    if (history_) history_->flush();
  }
  void resume() final {
    if (history_) history_->resume();
  }
  bool forget(std::string_view key, Millis time) final {
    if (history_) history_->forget(key, time);
    return true;
  }

  void process(const Record& record) final { accept(kLeft, record); }
  void process_on(Port /*port*/, const Record& record) final { accept(kRight, record); }

 protected:
  enum Side : std::uint8_t { kLeft, kRight };
  static Side opposite(Side side) { return side == kLeft ? kRight : kLeft; }

  virtual void take(Side side, const Record& record) {
    const Row other = reader(opposite(side)).get(record);
    if (is_left_out(side, record, other)) return;
    const auto old_result = [&] { return result(side, record, record.old_value, other.value); };
    send(change_of(side, record, other, sends_old_values_ ? null_on_failure(old_result) : Value()));
  }

  [[nodiscard]] bool is_left_out(Side side, const Record& record, const Row& other) const {
    const bool joins_alone = join_.type == JoinType::kOuter || (join_.type == JoinType::kLeft && side == kLeft);
    return other.value.is_null() && (!joins_alone || is_empty(record));
  }

  Value result(Side side, const Record& record, const Value& own, const Value& other) {
    Value value = side == kLeft ? joined(join_, record, own, other) : joined(join_, record, other, own);
    return store_ ? store_->storable(store_->encode_key(record.key), value) : value;
  }

  Record change_of(Side side, const Record& record, const Row& other, const Value& old_result) {
    Record change = record.with_value({}, sends_old_values_ ? old_result : Value());
    change.timestamp = std::max(record.timestamp, other.timestamp);
    try {
      change.value = result(side, record, record.value, other.value);
    } catch (const expr::ValueError& error) {
      // The next change will not take the old result back, so this one must.
      if (change.old_value.is_null()) throw;
      context_.fail(record, error);
    }
    if (!change.value.is_null()) change.only_deletes = false;
    return change;
  }

  void send(Record change) {
    if (!store_) {
      context_.forward(change);
      return;
    }
    const std::string_view key = store_->encode_key(change.key);
    // The last result may have expired, or not have become the row.
    // While an outer join is filled, a row finds a partner that has not been joined alone.
    if ((has_lifetime_ || join_.type == JoinType::kOuter) && sends_old_values_)
      change.old_value = store_->row(key, change.window).value;
    if (history_ && !history_->place(key, change)) return;
    if (change.superseded) return context_.forward(change);
    const EntryStore::Sending sending(*store_, key, change.window);
    store_->put(key, change.window, change.value, change.timestamp);
    context_.forward(change);
  }

  // The result that later steps have, until the change in hand has reached the join through either side.
  Value result_before(const Record& probe) {
    if (store_) return store_->row(store_->encode_key(probe.key), probe.window).value;
    const Row left = reader(kLeft).get_before(probe);
    const Row right = reader(kRight).get_before(probe);
    return null_on_failure([&] { return joined(join_, probe, left.value, right.value).owned(); });
  }

  [[nodiscard]] bool is_inner() const { return join_.type == JoinType::kInner; }
  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] TableReader& reader(Side side) const { return *readers_.at(side); }

 private:
  void accept(Side side, const Record& record) {
    if (record.superseded || dropped_for_null_key(context_, record)) return;
    if (join_.key_type) return take(side, with_key_as_read(*join_.key_type, record));
    take(side, record);
  }

  Context& context_;
  TableJoin join_;
  std::array<std::unique_ptr<TableReader>, 2> readers_;
  bool sends_old_values_;
  std::optional<EntryStore> store_;
  std::unique_ptr<RowHistory> history_;
  bool has_lifetime_ = false;
};

// When one change comes through both sides, the first to arrive finds the other side's row changed already. So the old
// result is not the old value joined with that row, and a row that both sides lose finds no partner on either.
class DiamondJoin final : public TableTableJoin {
 public:
  DiamondJoin(Context& context, const TableJoin& join, const TableJoin::Diamond& diamond, const TableOutput& output)
      : TableTableJoin(context, join, output),
        key_format_(diamond.key_format),
        is_suppressed_{diamond.left_is_suppressed, diamond.right_is_suppressed} {
    reader(kLeft).keep_rows_before();
    reader(kRight).keep_rows_before();
  }

  void flush() override {
    TableTableJoin::flush();
    seen_ = {};
  }

 private:
  struct Seen {
    Value result;                               // The last that was sent.
    std::array<std::optional<Value>, 2> sides;  // The last that arrived, from a side that is suppressed.
  };

  void take(Side side, const Record& record) override {
    Seen& seen = seen_of(record);
    if (is_suppressed_.at(side)) seen.sides.at(side) = kept(record.value);
    const Side far = opposite(side);
    Row other = reader(far).get(record);
    // Such a view shows a change that it is about to hold, and hides one that it is sending.
    if (is_suppressed_.at(far)) other.value = seen.sides.at(far).value_or(reader(far).get_before(record).value);

    const bool loses_result = record.value.is_null() && !seen.result.is_null() && is_inner();
    if (is_left_out(side, record, other) && !loses_result) return;
    Record change = change_of(side, record, other, seen.result);
    seen.result = kept(change.value);
    send(std::move(change));
  }

  Seen& seen_of(const Record& record) {
    std::string row(key_bytes(*key_format_, record.key, scratch_));
    if (record.window) {
      append_big_endian(row, record.window->start);
      append_big_endian(row, record.window->end);
    }
    if (const auto found = seen_.find(row); found != seen_.end()) return found->second;
    context().hold_bytes(sizeof(std::string) + row.size() + sizeof(Seen));
    return seen_[std::move(row)] = {.result = kept(result_before(record))};
  }

  Value kept(const Value& value) {
    Value owned = value.owned();
    context().hold_bytes(owned.memory_bytes());
    return owned;
  }

  serde::FormatPtr key_format_;
  std::array<bool, 2> is_suppressed_;
  absl::flat_hash_map<std::string, Seen> seen_;  // The rows that have changed since the last commit.
  std::string scratch_;
};

class JoinedReader final : public TableReader {
 public:
  JoinedReader(Context& context, TableJoin join)
      : join_(std::move(join)), left_(join_.left(context)), right_(join_.right(context)) {}

  Row get(const Record& probe) override { return row_of(probe, left_->get(probe), right_->get(probe)); }
  Row get_before(const Record& probe) override {
    return row_of(probe, left_->get_before(probe), right_->get_before(probe));
  }
  void keep_rows_before() override {
    left_->keep_rows_before();
    right_->keep_rows_before();
  }
  void report_failures(const OnFailure& report) override {
    report_ = report;
    left_->report_failures(report);
    right_->report_failures(report);
  }

 private:
  Row row_of(const Record& probe, const Row& left, const Row& right) {
    const Record both{.key = probe.key, .timestamp = std::max(left.timestamp, right.timestamp), .window = probe.window};
    Value value = null_on_failure([&] { return joined(join_, both, left.value, right.value).owned(); }, report_,
                                  both.with_value(left.value.is_null() ? right.value : left.value));
    return value.is_null() ? Row{} : Row{std::move(value), both.timestamp};
  }

  TableJoin join_;
  std::unique_ptr<TableReader> left_;
  std::unique_ptr<TableReader> right_;
  OnFailure report_;
};

}  // namespace

Factory join_stream_to_table(JoinType type, TableView table, Function key, Joiner joiner, bool passes_deletes) {
  return maker_of<StreamTableJoin>(type, std::move(table), std::move(key), std::move(joiner), passes_deletes);
}

Factory join_tables(TableJoin join, TableOutput output) {
  if (const std::optional<TableJoin::Diamond> diamond = join.diamond) {
    return maker_of<DiamondJoin>(std::move(join), *diamond, std::move(output));
  }
  return maker_of<TableTableJoin>(std::move(join), std::move(output));
}

TableView joined_view(TableJoin join) { return maker_of<JoinedReader>(std::move(join)); }

}  // namespace millrace::processors
