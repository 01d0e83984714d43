#include "worker/engine/processors/expiry.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "worker/engine/processors/due_work.h"
#include "worker/engine/processors/entry_store.h"
#include "worker/engine/processors/packing.h"
#include "worker/engine/processors/support.h"
#include "worker/engine/processors/time_queue.h"

// The index has an entry for each row, at or before the row's timestamp. An update leaves it where it is: an entry that
// falls due moves up to the row's timestamp, unless it is there already. So a busy row costs one write for each `ttl`.
//
// An entry's name is the row's key. Its value holds that key as the record had it, if the bytes may not give it back.
namespace millrace::processors {
namespace {

constexpr char kIndex = 'q';

// Its saved times: rows have expired up to `observed`, and `waiting` is the last order time that it sent. That one is
// kNoTime until every row is in the index. Times are forgotten with their step, so a `ttl` that comes back starts over.
class ExpiringTable final : public Processor, public DueWork {
 public:
  ExpiringTable(Context& context, const Factory& table, Expiry expiry)
      : context_(context),
        times_(context.times()),
        expiry_(std::move(expiry)),
        table_(table(context)),
        rows_(context, expiry_.rows),
        index_store_(context, expiry_.index),
        index_(index_store_, kIndex),
        slice_size_(std::max<std::size_t>(1, context.slice_size())),
        target_(times_.observed) {
    if (rows_.scan("", "").next() == nullptr) {
      times_.waiting = std::max<Millis>(0, times_.waiting);
    } else if (index_.first_time() == state::kLatest) {
      times_.waiting = kNoTime;  // The times have outlived an index that was dropped.
    }
    if (next_due() <= target_ || is_indexing()) context.request_resume();
  }

  void process(const Record& record) override {
    take(record, [&] { table_->process(record); });
  }
  void process_on(Port port, const Record& record) override {
    take(record, [&] { table_->process_on(port, record); });
  }

  void flush() override {
    table_->flush();
    index_.rest();
  }

  void advance_time(Millis stream_time) override {
    table_->advance_time(stream_time);
    // Draining is for the last results, and those may still be joined with these rows.
    if (stream_time >= kEndOfTime) return;
    target_ = std::max(target_, stream_time);
    work_towards_target();
  }

  [[nodiscard]] bool awaits_time() const override { return has_entries_; }

  void resume() override {
    table_->resume();
    if (is_indexing()) return index_slice();
    work_towards_target();
  }

  [[nodiscard]] Millis next_due() override {
    const Millis first = index_.first_time();
    has_entries_ = first != state::kLatest;
    return has_entries_ ? first + expiry_.ttl : state::kLatest;
  }

  void do_next() override {
    if (!take_first()) context_.request_resume();
  }

  void reach(Millis time, bool by_record) override {
    target_ = std::max(target_, time);
    times_.observed = std::max(times_.observed, time);
    if (by_record) times_.latest = std::max(times_.latest, time);
  }

 private:
  [[nodiscard]] bool is_indexing() const { return times_.waiting == kNoTime; }

  template <typename Pass>
  void take(const Record& record, const Pass& pass) {
    if (record.key.is_null()) return pass();
    const std::string key(rows_.encode_key(record.key));
    if (!record.only_deletes) target_ = std::max(target_, record.timestamp);
    const EntrySlot row = rows_.slot(key);
    if (next_due() <= target_) context_.send_held([&] { expire_before(record, key, row); });
    reach(target_, /*by_record=*/false);
    if (!expiry_.follows_sources && !record.only_deletes) reach(record.timestamp, /*by_record=*/true);

    const Millis before = row.exists() ? row.timestamp() : kNoTime;
    const OrderTime in_order(context_, next_order_time(context_.order_time()));
    pass();
    if (!row.exists()) return;
    if (before == kNoTime) {
      const bool is_plain = record.key.is(expr::Kind::kString) && record.key.text() == key;
      index_.push(row.timestamp(), key, pack({is_plain ? Value() : without_object(record.key)}));
      if (next_due() <= target_) context_.request_resume();
    } else if (row.timestamp() < before) {
      row.save(before);  // A change that is out of order does not age its row.
    }
  }

  // Returns false if what is kept beside that row has used up a slice.
  bool take_first() {
    const TimeQueue::Item& first = index_.first();
    const EntrySlot row = rows_.slot(first.name);
    if (row.exists() && row.timestamp() > first.time) {
      const TimeQueue::Item moved = index_.pop();
      index_.push(row.timestamp(), moved.name, moved.value);
      return true;
    }
    if (row.exists() && !expire(first.name, key_of(first))) return false;
    index_.pop();
    return true;
  }

  // The record cannot wait, so if more than a slice is due, only its own row goes before it.
  void expire_before(const Record& record, std::string_view key, const EntrySlot& row) {
    work_towards_target();
    while (row.exists() && row.timestamp() + expiry_.ttl <= target_) expire(key, record.key);
  }

  void work_towards_target() {
    for (std::size_t turns = slice_size_; next_due() <= target_; --turns) {
      if (turns == 0 || !take_first()) return context_.request_resume();
    }
    reach(target_, /*by_record=*/false);
  }

  [[nodiscard]] Value key_of(const TimeQueue::Item& entry) const {
    const Value& kept = unpack(entry.value, 1)[0];
    return kept.is_null() ? expiry_.rows.key_format->decode(entry.name).owned() : kept;
  }

  // Returns false if it must be called again.
  bool expire(std::string_view key, const Value& record_key) {
    const EntrySlot row = rows_.slot(key);
    Record tombstone{.key = record_key, .timestamp = row.timestamp() + expiry_.ttl};
    table_->flush();  // An update that it holds back comes first.
    times_.observed = std::max(times_.observed, tombstone.timestamp);
    try {
      if (!table_->forget(key, tombstone.timestamp)) return false;
    } catch (const expr::ValueError& error) {
      context_.fail(tombstone, error);
    }
    if (expiry_.sends_old_values) tombstone.old_value = row.value().visible();
    const OrderTime when_due(context_, next_order_time(kNoTime));
    const EntryStore::Sending sending(rows_, key, std::nullopt);
    row.erase(tombstone.timestamp);
    context_.forward(tombstone);
    return true;
  }

  // They never go back, so that a later task finds a row's changes and its tombstone in their order.
  Millis next_order_time(Millis wanted) { return times_.waiting = std::max({wanted, times_.observed, times_.waiting}); }

  // For the rows that the store had before it had a `ttl`.
  void index_slice() {
    context_.request_resume();
    EntryScan rows = rows_.scan("", indexed_to_);
    std::size_t turns = slice_size_;
    while (const EntryItem* row = rows.next()) {
      if (turns-- == 0) {
        indexed_to_ = row->key;
        return;
      }
      if (row->key.starts_with(state::kNotePrefix)) continue;
      index_.push(std::max<Millis>(0, row->timestamp), row->key, pack({Value()}));
    }
    times_.waiting = 0;
    reach(0, /*by_record=*/false);  // Only a step that has a time of its own takes that of other partitions.
  }

  Context& context_;
  SavedTimes& times_;
  Expiry expiry_;
  std::unique_ptr<Processor> table_;
  EntryStore rows_;
  EntryStore index_store_;
  TimeQueue index_;
  std::size_t slice_size_;
  Millis target_;  // What `observed` is on its way to.
  bool has_entries_ = true;
  std::string indexed_to_;
};

class UnexpiredReader final : public TableReader {
 public:
  UnexpiredReader(Context& context, const TableView& table, Millis ttl) : rows_(table(context)), ttl_(ttl) {}

  Row get(const Record& probe) override {
    Row row = rows_->get(probe);
    return row.timestamp + ttl_ <= probe.timestamp ? Row{} : row;
  }

 private:
  std::unique_ptr<TableReader> rows_;
  Millis ttl_;
};

}  // namespace

Factory expiring(Factory table, Expiry expiry) { return maker_of<ExpiringTable>(std::move(table), std::move(expiry)); }

TableView unexpired_view(TableView table, Millis ttl) { return maker_of<UnexpiredReader>(std::move(table), ttl); }

}  // namespace millrace::processors
