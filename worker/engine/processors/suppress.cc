#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "worker/engine/processors/aggregation.h"
#include "worker/engine/processors/packing.h"
#include "worker/engine/processors/pieces.h"
#include "worker/engine/processors/sliced.h"
#include "worker/engine/processors/support.h"

// The buffer's keys, where a row is a key's bytes and its window as Kafka Streams writes them:
//
//   'q', time, row   The queue. For `untilWindowCloses` the time is the window's end, and the value is the held change.
//   'r', row         For `timeLimit`: the held change. The queue has only a mark, at the time of the row's first
//                    change.
//   'x', row         Only ahead of a `groupBy`, for a row whose last change could not be packed: the value that later
//                    steps are left with, which the next change does not name as its old one.
//   'p', ...         See pieces.h.
//
// A held change is packed with the value that the row had before it was first held. That makes up to three values, each
// of which may have filled an entry of the table's own store, so it may be kept in pieces.
namespace millrace::processors {
namespace {

constexpr char kQueue = 'q';
constexpr char kRows = 'r';
constexpr char kRefused = 'x';

struct Suppression {
  bool until_window_closes = false;
  Millis wait = 0;
  bool with_end = false;
  StoreSpec buffer;
};

// Whether it takes both bounds to name a window.
bool has_ends(const std::optional<Windows>& windows) { return windows && varies_in_length(*windows); }

void append_row(std::string& out, EntryStore& store, const Record& record, bool with_end) {
  out += store.encode_key(record.key);
  if (!record.window) return;
  if (with_end) append_big_endian(out, record.window->end);
  append_big_endian(out, record.window->start);
}

// Where the row's held change would be.
void name_change(std::string& out, EntryStore& store, const Record& record, bool with_end, bool in_queue) {
  out.assign(1, in_queue ? kQueue : kRows);
  if (in_queue) append_big_endian(out, record.window.value_or(Window{}).end);
  append_row(out, store, record, with_end);
}

class Suppressor final : public SlicedProcessor {
 public:
  Suppressor(Context& context, const Suppression& suppression)
      : SlicedProcessor(context, suppression.buffer),
        times_(context.times()),
        until_window_closes_(suppression.until_window_closes),
        wait_(suppression.wait),
        with_end_(suppression.with_end),
        takes_early_records_(context.takes_early_records()),
        needs_true_old_values_(context.feeds_subtraction()),
        has_refused_(store().scan({&kRefused, 1}, {&kRefused, 1}).next() != nullptr) {}

  [[nodiscard]] bool awaits_time() const override { return earliest_ != state::kLatest; }

 private:
  bool work(Input input, const Record& record, Value& checkpoint) override {
    is_releasing_ = false;
    if (checkpoint.is_null()) {
      time_before_ = times_.observed;
      take(input, record);
      checkpoint = Value::boolean(true);
    }
    is_releasing_ = !release_until(times_.observed - wait_);
    return !is_releasing_;
  }

  // Windows leave in the order of their ends, so one that is still open changes nothing about those that are leaving.
  bool overtake(Input input, const Record& record) override {
    const bool is_open = until_window_closes_ && record.window && record.window->end > times_.observed - wait_;
    if (!is_releasing_ || !is_open) return false;
    take(input, record);
    return true;
  }

  void take(Input input, const Record& record) {
    if (input != Input::kTime) {
      hold(record);
      times_.latest = std::max(times_.latest, time_of(record));
    }
    if (input == Input::kTime || !takes_early_records_) times_.observed = std::max(times_.observed, time_of(record));
  }

  [[nodiscard]] Millis time_of(const Record& record) const {
    return record.only_deletes ? std::max<Millis>(0, std::min(record.timestamp, times_.observed)) : record.timestamp;
  }

  void hold(const Record& record) {
    name_change(key_, store(), record, with_end_, until_window_closes_);
    const EntrySlot slot = store().slot(key_);
    const bool is_new = !slot.exists();
    const Value before = has_refused_ ? take_value_before(record) : record.old_value;
    const Value prior = is_new ? before : UnpackedRecord::extra_of(joined_pieces(store(), slot.value().value));
    // A final result is never a tombstone, so a session that another took in need not wait.
    if (until_window_closes_ && record.value.is_null() && prior.is_null()) {
      if (!is_new) erase(slot, record.timestamp);
      return;
    }
    try {
      // `prior` will replace the old value, which may be one that was refused here.
      const Value packed =
          needs_true_old_values_ ? pack_record(record.with_value(record.value), prior) : pack_record(record, prior);
      write(slot, key_, packed, record.timestamp);
    } catch (const expr::ValueError&) {
      if (needs_true_old_values_) keep_value_before(record, before);
      throw;
    }
    if (!is_new) return;
    if (until_window_closes_) {
      earliest_ = std::min(earliest_, queue_position(key_));
    } else {
      store().put(queue_key(kQueue, time_of(record)).append(key_, 1), {}, Value::boolean(true), record.timestamp);
      earliest_ = std::min(earliest_, time_of(record));
    }
  }

  void write(const EntrySlot& slot, std::string_view key, const Value& packed, Millis timestamp) {
    slot.set({.value = cut_to_fit(store(), key, packed, slot.value().value, timestamp)}, timestamp);
  }

  void erase(const EntrySlot& slot, Millis timestamp) {
    erase_pieces(store(), slot.value().value, timestamp);
    slot.erase(timestamp);
  }

  std::string refusal_key(const Record& record) {
    std::string key(1, kRefused);
    append_row(key, store(), record, with_end_);
    return key;
  }

  void keep_value_before(const Record& refused, const Value& before) {
    const std::string key = refusal_key(refused);
    write(store().slot(key), key, pack({without_object(before)}), refused.timestamp);
    has_refused_ = true;
  }

  // The value of the last change that was taken.
  Value take_value_before(const Record& record) {
    const EntrySlot kept = store().slot(refusal_key(record));
    if (!kept.exists()) return record.old_value;
    Value before = unpack(joined_pieces(store(), kept.value().value), 1)[0];
    erase(kept, record.timestamp);
    return before;
  }

  bool release_until(Millis due) {
    if (earliest_ > due) return true;
    EntryScan queue = store().scan({&kQueue, 1}, queue_key(kQueue, earliest_));
    while (const EntryItem* first = queue.next()) {
      earliest_ = queue_position(first->key);
      if (earliest_ > due) return true;
      if (!take_turn()) return false;
      key_ = first->key;
      // When it fell due is the same in every task, whichever record or watermark came next.
      const OrderTime when_due(context(), std::max(earliest_ + wait_, time_before_));
      if (until_window_closes_) {
        release(first->value.value);
      } else {
        store().put(key_, {}, {}, earliest_);
        key_.replace(0, kQueueKeySize, 1, kRows);
        release(store().slot(key_).value().value);
      }
    }
    earliest_ = state::kLatest;
    return true;
  }

  // Of the row at `key_`. As in Kafka Streams, it shows as held until it has been sent.
  void release(const Value& entry) {
    const Value stored = entry.owned();
    const Value packed = joined_pieces(store(), stored);
    const UnpackedRecord held(packed);
    Record change = held.record();
    // Kafka Streams sends the old value of the last change, which no later step has seen.
    if (needs_true_old_values_) change.old_value = UnpackedRecord::extra_of(packed);
    if (!until_window_closes_ || !change.value.is_null()) context().send_held([&] { context().forward(change); });
    store().put(key_, {}, {}, change.timestamp);
    erase_pieces(store(), stored, change.timestamp);
  }

  SavedTimes& times_;
  bool until_window_closes_;
  Millis wait_;
  bool with_end_;
  bool takes_early_records_;
  bool needs_true_old_values_;
  bool has_refused_;
  bool is_releasing_ = false;     // The first input of the backlog has been taken, and has rows left to send.
  Millis time_before_ = kNoTime;  // Stream time before the input in hand.
  Millis earliest_ = 0;           // Nothing in the queue is earlier.
  std::string key_;
};

// A row whose change is held reads as it was before, at no particular time.
class SuppressedReader final : public TableReader {
 public:
  SuppressedReader(Context& context, const TableView& parent, bool with_end, const StoreSpec& buffer)
      : parent_(parent(context)), with_end_(with_end), buffer_(context, buffer) {}

  Row get(const Record& probe) override {
    const EntryItem* held = find(probe);
    return held == nullptr ? parent_->get(probe)
                           : Row{UnpackedRecord::extra_of(joined_pieces(buffer_, held->value.value))};
  }
  Row get_before(const Record& probe) override {
    return find(probe) == nullptr ? parent_->get_before(probe) : get(probe);
  }
  void keep_rows_before() override { parent_->keep_rows_before(); }

 private:
  const EntryItem* find(const Record& probe) {
    const EntryItem* held = find(probe, false);
    return held == nullptr && probe.window ? find(probe, true) : held;
  }

  const EntryItem* find(const Record& probe, bool in_queue) {
    name_change(key_, buffer_, probe, with_end_, in_queue);
    const EntryItem* item = buffer_.get(key_);
    return item != nullptr && item->value.value.is(expr::Kind::kList) ? item : nullptr;
  }

  std::unique_ptr<TableReader> parent_;
  bool with_end_;
  EntryStore buffer_;
  std::string key_;
};

}  // namespace

Factory suppress_until_window_closes(const Windows& windows, StoreSpec buffer) {
  const bool sessions = windows.kind == WindowKind::kSession;
  // Sessions and sliding windows include their end, and so close a millisecond later.
  const Millis wait = windows.grace + (sessions ? windows.size : 0) + (windows.kind == WindowKind::kHopping ? 0 : 1);
  return maker_of<Suppressor>(Suppression{true, wait, has_ends(windows), std::move(buffer)});
}

Factory suppress_for(Millis time_limit, std::optional<Windows> windows, StoreSpec buffer) {
  return maker_of<Suppressor>(Suppression{false, time_limit, has_ends(windows), std::move(buffer)});
}

TableView suppressed_view(TableView parent, std::optional<Windows> windows, StoreSpec buffer) {
  return maker_of<SuppressedReader>(std::move(parent), has_ends(windows), std::move(buffer));
}

}  // namespace millrace::processors
