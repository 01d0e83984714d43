#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "worker/engine/processors/aggregation.h"
#include "worker/engine/processors/edit_horizon.h"
#include "worker/engine/processors/joins.h"
#include "worker/engine/processors/packing.h"
#include "worker/engine/processors/sliced.h"
#include "worker/engine/processors/support.h"

// The keys of the records that wait for a partner in a left or outer join:
//
//   'l' or 'r', time, key        A queue per side. The value is the first such record, with how many there are.
//   'd', n, then the same key    The nth further one.
//
// That store also has the keys of sliced.h and edit_horizon.h.
namespace millrace::processors {
namespace {

constexpr char kFurther = 'd';

// A window is part of a record's key.
void name_key(std::string& out, EntryStore& store, const Record& record) {
  out = store.encode_key(record.key);
  if (record.window) append_big_endian(out, record.window->start);
}

class StreamStreamJoin final : public SlicedProcessor {
 public:
  StreamStreamJoin(Context& context, const StreamJoin& join)
      : SlicedProcessor(context, join.pending),
        times_(context.times()),
        joiner_(join.joiner),
        grace_(join.window.grace),
        lead_(join.left.definition.lead_ms),
        closed_at_edit_(store(), times_, grace_),
        left_{EntryStore(context, join.left), 'l', join.window.before, join.window.after,
              join.type != JoinType::kInner},
        right_{EntryStore(context, join.right), 'r', join.window.after, join.window.before,
               join.type == JoinType::kOuter} {}

  void flush() override { closed_at_edit_.save(); }
  [[nodiscard]] bool awaits_time() const override { return times_.waiting != kNoTime; }

 private:
  struct Side {
    EntryStore records;
    char queue;
    Millis looks_back;
    Millis looks_ahead;
    bool sent_alone;  // Whether a record with no partner gives a result.
  };

  // How far a record has come through its partners: past `done` of those at `time`.
  struct Place {
    Millis time = 0;
    std::int64_t done = 0;
  };

  // The offset checkpoint is `true` while waiting records expire, and then a Place.
  bool work(Input input, const Record& record, Value& checkpoint) override {
    if (input == Input::kTime) {
      times_.observed = std::max(times_.observed, record.timestamp);
      return times_.waiting == kNoTime || expire(record, true);
    }
    if (record.only_deletes) {
      context().count_drop(Drop::kNullValue);
      return true;
    }
    // A join that holds records back orders all its results by its own stream time.
    const OrderTime now(context(),
                        left_.sent_alone ? std::max(times_.observed, record.timestamp) : context().order_time());
    Side& own = input == Input::kLeft ? left_ : right_;
    if (record.key.is_null() || record.value.is_null()) {
      take_incomplete(own, record);
      return true;
    }
    name_key(key_, own.records, record);
    Value value = own.records.storable(key_, record.value);
    if (checkpoint.is_null()) {
      observe(record);
      if (may_miss_partners(own, record.timestamp)) context().count_late(times_.observed - record.timestamp);
      if (is_time_to_expire(own, record)) {
        times_.waiting = kNoTime;
        checkpoint = Value::boolean(true);
      }
    }
    if (checkpoint.is(expr::Kind::kBool) && !expire(record, false)) return false;
    if (!meet_partners(own, record, checkpoint)) return false;
    own.records.append(key_, std::move(value), record.timestamp);
    return true;
  }

  void observe(const Record& record) {
    times_.observed = std::max(times_.observed, record.timestamp);
    times_.latest = std::max(times_.latest, record.timestamp);
  }

  // Whether the grace covers it, but what it looks back to may have expired under a shorter one.
  [[nodiscard]] bool may_miss_partners(const Side& own, Millis time) const {
    return time + own.looks_ahead + lead_ <= closed_at_edit_.time() && time >= times_.observed - grace_;
  }

  void take_incomplete(const Side& own, const Record& record) {
    observe(record);
    if (dropped_for_null_value(context(), record)) return;
    if (own.sent_alone) {
      send(own, record, {});
    } else {
      context().count_drop(Drop::kNullKey);
    }
  }

  bool meet_partners(const Side& own, const Record& record, Value& checkpoint) {
    Side& other = &own == &left_ ? right_ : left_;
    const Millis latest = std::max<Millis>(0, record.timestamp + own.looks_ahead);
    Place resumed{.time = std::max<Millis>(0, record.timestamp - own.looks_back)};
    if (checkpoint.is(expr::Kind::kList))
      resumed = {unpack(checkpoint, 2)[0].as_int(), unpack(checkpoint, 2)[1].as_int()};

    Place place{.time = resumed.time};
    EntryScan partners = other.records.scan_windows(key_, resumed.time, latest);
    while (const EntryItem* partner = partners.next()) {
      if (partner->time != place.time) place = {.time = partner->time};
      if (place.time != resumed.time || place.done >= resumed.done) {
        if (!take_turn()) {
          checkpoint = pack({Value::integer(place.time), Value::integer(place.done)});
          return false;
        }
        if (other.sent_alone) stop_waiting(waiting_key(other, partner->time));
        Record pair = record;
        pair.timestamp = std::max(record.timestamp, partner->time);
        send(own, pair, partner->value.value);
      }
      ++place.done;
    }
    if (place.done > 0 || !own.sent_alone) return true;
    // Kafka Streams leaves the grace out here, and so sends with null a record whose partner may still come.
    if (has_closed(own, record.timestamp)) {
      send(own, record, {});
    } else {
      wait(own, record);
    }
    return true;
  }

  // Either record may be at fault when the joiner fails, so `onError` takes that one result and both records stay.
  void send(const Side& own, const Record& record, const Value& partner) {
    Value result;
    try {
      result = &own == &left_ ? joiner_(record, record.value, partner) : joiner_(record, partner, record.value);
    } catch (const expr::ValueError& error) {
      context().fail(record, error);
      return;
    }
    context().forward(record.with_value(std::move(result)));
  }

  [[nodiscard]] const std::string& waiting_key(const Side& side, Millis time) {
    waiting_key_.assign(1, side.queue);
    append_big_endian(waiting_key_, time);
    return waiting_key_ += key_;
  }
  static std::string further_key(const std::string& first, std::int64_t n) { return queue_key(kFurther, n) + first; }

  void wait(const Side& own, const Record& record) {
    Record waiting = record;
    waiting.headers = nullptr;
    const std::string& key = waiting_key(own, record.timestamp);
    const EntrySlot slot = store().slot(key);
    Value packed = store().storable(key, pack_record(waiting, slot.exists() ? Value() : Value::integer(1)));
    if (slot.exists()) {
      const std::int64_t count = UnpackedRecord::extra_of(slot.value().value).as_int();
      const UnpackedRecord first(slot.value().value);
      store().put(further_key(key, count), {}, std::move(packed), record.timestamp);
      slot.set({.value = pack_record(first.record(), Value::integer(count + 1))}, record.timestamp);
    } else {
      slot.set({.value = std::move(packed)}, record.timestamp);
    }
    times_.waiting = times_.waiting == kNoTime ? record.timestamp : std::min(times_.waiting, record.timestamp);
  }

  void stop_waiting(const std::string& key) {
    if (const EntryItem* first = store().get(key)) forget(key, UnpackedRecord::extra_of(first->value.value).as_int());
  }
  void forget(const std::string& key, std::int64_t count) {
    for (std::int64_t n = 1; n < count; ++n) store().put(further_key(key, n), {}, {}, queue_position(key));
    store().put(key, {}, {}, queue_position(key));
  }

  // Kafka Streams looks at the waiting records only when its mark has fallen out of the window, and the mark is not
  // always at the earliest of them. That decides when results come, so the mark moves here exactly as it does there.
  [[nodiscard]] bool is_time_to_expire(const Side& own, const Record& record) const {
    return times_.waiting != kNoTime && record.timestamp == times_.observed && has_closed(own, times_.waiting);
  }
  [[nodiscard]] bool has_closed(const Side& side, Millis time) const {
    return time + side.looks_ahead < std::max(times_.observed - grace_, closed_at_edit_.time());
  }

  // One side's waiting records, in order.
  struct Queue {
    const Side* side;
    EntryScan scan;
    std::optional<Millis> time;  // Of the first.
    const EntryItem* first = nullptr;

    void advance() {
      first = scan.next();
      time = first == nullptr ? std::nullopt : std::optional(queue_position(first->key));
    }
  };

  Queue queue_from(const Side& side, Millis time, state::Direction direction = state::Direction::kForward) {
    Queue queue{.side = &side, .scan = store().scan({&side.queue, 1}, queue_key(side.queue, time), direction)};
    queue.advance();
    return queue;
  }

  // Sends the records whose windows have closed, by time and then right before left, with the headers of `cause`.
  bool expire(const Record& cause, bool by_clock) {
    Queue left = queue_from(left_, 0);
    Queue right = queue_from(right_, 0);
    const auto is_due = [this](const Queue& queue) { return queue.time && has_closed(*queue.side, *queue.time); };
    while (is_due(left) || is_due(right)) {
      if (!take_turn()) return false;
      Queue& queue = is_due(right) && (!is_due(left) || right.time <= left.time) ? right : left;
      times_.waiting = queue.time.value_or(kNoTime);
      // It may have closed under a shorter grace.
      const Millis due = std::min(times_.waiting + queue.side->looks_ahead + grace_ + 1, times_.observed);
      const OrderTime when_due(context(), due);
      context().send_held([&] { send_alone(*queue.side, *queue.first, cause.headers); });
      queue.advance();
    }
    if (by_clock) {
      const Millis earliest = std::min(left.time.value_or(kEndOfTime), right.time.value_or(kEndOfTime));
      times_.waiting = earliest == kEndOfTime ? kNoTime : earliest;
    } else {
      move_mark(left, right);
    }
    return true;
  }

  void send_alone(const Side& side, const EntryItem& first, Headers* headers) {
    const std::string key = first.key;
    const Value packed = first.value.value;
    const std::int64_t count = UnpackedRecord::extra_of(packed).as_int();
    for (std::int64_t n = 0; n < count; ++n) {
      const UnpackedRecord waiting(n == 0 ? packed : store().slot(further_key(key, n)).value().value);
      Record record = waiting.record();
      record.headers = headers;
      send(side, record, {});
    }
    forget(key, count);
  }

  // To the record after the one by which both sides have shown an open window, or else to the last of all.
  void move_mark(Queue& left, Queue& right) {
    if (left.time && right.time) {
      const bool left_is_later = *left.time >= *right.time;
      Queue& later = left_is_later ? left : right;
      const Millis time = std::max(*left.time, *right.time);
      const Queue other = left_is_later ? queue_from(right_, time + 1) : queue_from(left_, time);
      // Records of one key and time share an entry, and the second of them is then the next.
      if (UnpackedRecord::extra_of(later.first->value.value).as_int() == 1) later.advance();
      const Millis next = std::min(later.time.value_or(kEndOfTime), other.time.value_or(kEndOfTime));
      times_.waiting = next == kEndOfTime ? time : next;
    } else if (left.time || right.time) {
      const Queue last = queue_from(left.time ? left_ : right_, 0, state::Direction::kBackward);
      times_.waiting = std::max(times_.waiting, last.time.value_or(kNoTime));
    }
  }

  SavedTimes& times_;
  Joiner joiner_;
  Millis grace_;
  Millis lead_;  // How much longer than their retention the sides' stores keep a record.
  EditHorizon closed_at_edit_;
  Side left_;
  Side right_;
  std::string key_;  // Of the record in hand.
  std::string waiting_key_;
};

}  // namespace

Factory join_streams(StreamJoin join) { return maker_of<StreamStreamJoin>(std::move(join)); }

}  // namespace millrace::processors
