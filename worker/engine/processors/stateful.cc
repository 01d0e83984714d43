#include "worker/engine/processors/stateful.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "worker/engine/processors/due_work.h"
#include "worker/engine/processors/packing.h"
#include "worker/engine/processors/sliced.h"
#include "worker/engine/processors/support.h"
#include "worker/engine/processors/time_queue.h"

// The step's own store has each key's state, with the latest timestamp of its records. That of its timers has:
//
//   'k', key         The key as records have it, where its mark is, and by the wall clock when it was last heard of.
//   'q', time, key   The mark: the key was heard of then or later. A record does not move it. It moves when it falls
//                    due, so a busy key costs one move for each time-out's length.
//   'a'              The next key that may have state from before the step had this time-out; null when none has.
//   'b', ...         See sliced.h.
namespace millrace::processors {
namespace {

using expr::Kind;
using Step = topology::steps::Stateful;

constexpr char kTimers = 'k';
constexpr char kMarks = 'q';
constexpr std::string_view kAdoption = "a";

Value results_in(const Value& emitted) {
  Value list = emitted.resolved();
  if (list.is_null() || list.is(Kind::kList)) return list;
  throw expr::ValueError(fmt::format("emit needs a list, not {}; put one result in [brackets]", list.type_name()));
}

void send_results(Context& context, const Record& record, const Value& list) {
  if (list.is_null()) return;
  for (const Value& item : list.items()) {
    Record result = record.with_value(item);
    result.only_deletes = record.only_deletes && item.is_null();
    context.forward(result);
  }
}

// The states of a task's keys.
class KeyStates {
 public:
  // What a record does to its key. It may borrow from the record.
  struct Change {
    std::string key;
    bool existed = false;
    Millis timestamp = 0;  // The latest of the key's records.
    Value previous;
    Value state;
    Value results;
  };

  KeyStates(Context& context, const Stateful& stateful)
      : context_(context), step_(stateful.step), store_(context, stateful.store) {}

  // Changes nothing, so that it may throw expr::ValueError. Empty if the record is dropped.
  [[nodiscard]] std::optional<Change> prepare(const Record& record) {
    Change change{.key = std::string(store_.encode_key(record.key)), .timestamp = record.timestamp};
    if (const EntryItem* item = store_.get(change.key)) {
      change.existed = true;
      change.timestamp = std::max(change.timestamp, item->timestamp);
      change.previous = item->value.visible();
    } else if (step_.init) {
      change.previous = step_.init(record);
    }
    const Value updated = step_.update(record, change.previous).resolved();
    // Such a record is there only to delete.
    if (record.only_deletes && !updated.is_null()) {
      context_.count_drop(Drop::kNullValue);
      return std::nullopt;
    }
    change.state = store_.storable(change.key, updated);
    if (step_.emit) change.results = results_in(step_.emit(record, change.state, change.previous));
    return change;
  }

  void apply(const Record& record, const Change& change) {
    const bool changes_row = change.existed || !change.state.is_null();
    if (changes_row) store_.put(change.key, {}, change.state, change.timestamp);
    if (step_.emit) {
      send_results(context_, record, change.results);
    } else if (changes_row) {
      context_.forward(record.with_value(change.state));
    }
  }

  [[nodiscard]] EntryStore& store() { return store_; }

 private:
  Context& context_;
  Step step_;
  EntryStore store_;
};

class WithoutTimeout final : public Processor {
 public:
  WithoutTimeout(Context& context, const Stateful& stateful) : context_(context), states_(context, stateful) {}

  void process(const Record& record) override {
    if (dropped_for_null_key(context_, record)) return;
    // For a later version that has a time-out.
    if (!record.only_deletes) context_.times().observed = std::max(context_.times().observed, record.timestamp);
    if (const std::optional<KeyStates::Change> change = states_.prepare(record)) states_.apply(record, *change);
  }

 private:
  Context& context_;
  KeyStates states_;
};

class WithTimeout final : public SlicedProcessor, public DueWork {
 public:
  WithTimeout(Context& context, const Stateful& stateful, std::unique_ptr<WallAlarm> alarm)
      : SlicedProcessor(context, stateful.timers.value(), Origins::kKept),
        times_(context.times()),
        timeout_(stateful.step.timeout.value()),
        key_format_(stateful.store.key_format),
        states_(context, stateful),
        marks_(store(), kMarks),
        alarm_(std::move(alarm)) {
    const EntryItem* saved = store().get(kAdoption);
    const Value next = saved == nullptr ? Value::bytes("") : unpack(saved->value.value, 1)[0];
    if (!next.is_null()) adopt_from_ = next.text();
    if (adopt_from_ && states_.store().scan("", *adopt_from_).next() != nullptr) {
      watch(0);
    } else {
      watch(marks_.first_time());
    }
  }

  void flush() override {
    if (!adopt_from_) watch(marks_.first_time());
    marks_.rest();
  }

  [[nodiscard]] bool awaits_time() const override { return !timeout_.by_wall_clock && first_ != state::kLatest; }

  // For the records of a table that its results are joined with. A row of the deadline's own time comes first.
  [[nodiscard]] Millis next_due() override {
    return adopt_from_ ? state::kLatest : std::min(first_, kEndOfTime) + timeout_.after + 1;
  }

  void do_next() override {
    if (marks_.first_time() <= first_) {
      const TimeQueue::Item mark = marks_.pop();
      const Millis deadline = mark.time + timeout_.after;
      times_.observed = std::max(times_.observed, deadline);
      times_.latest = std::max(times_.latest, deadline);
      fire_or_move(mark.name, mark.time, times_.observed);
    }
    watch(marks_.first_time());
  }

  // Time goes no further than the last deadline, since the table may be far ahead of the stream.
  void reach(Millis /*time*/, bool /*by_record*/) override {}

 private:
  struct Timer {
    Value key;
    Millis mark = 0;
    Millis heard = 0;  // By the wall clock only.
  };

  // The checkpoint is the stream time before this input, and then true once its record has been taken.
  bool work(Input input, const Record& record, Value& checkpoint) override {
    const bool is_record = input != Input::kTime;
    if (checkpoint.is_null()) {
      if (is_record && dropped_for_null_key(context(), record)) return true;
      checkpoint = Value::integer(times_.observed);
      move_time(is_record, record);
    }
    // A key is not silent while its next record may still be in the backlog.
    const Millis now = !timeout_.by_wall_clock          ? times_.observed
                       : record.timestamp == kEndOfTime ? kEndOfTime
                                                        : alarm_->caught_up_at();
    if (checkpoint.is(Kind::kInt)) {
      if (!adopt_states() || !fire_until(now, checkpoint.as_int())) return false;
      if (!is_record) {
        watch(marks_.first_time());  // The alarm rings again until the task has caught up.
        return true;
      }
      take(record);
      checkpoint = Value::boolean(true);
    }
    // A record that is further behind than the time-out is long has started a state that is overdue.
    return fire_until(now, times_.observed);
  }

  void move_time(bool is_record, const Record& record) {
    if (record.only_deletes || (!is_record && timeout_.by_wall_clock)) return;
    times_.observed = std::max(times_.observed, record.timestamp);
    if (is_record) times_.latest = std::max(times_.latest, record.timestamp);
  }

  void take(const Record& record) {
    const std::optional<KeyStates::Change> change = states_.prepare(record);
    if (!change) return;
    if (change->state.is_null()) {
      if (change->existed) stop_timer(change->key);
    } else if (timeout_.by_wall_clock) {
      run_timer(change->key, record.key, alarm_->now());
    } else if (!change->existed) {
      run_timer(change->key, record.key, change->timestamp);
    }
    // Among the time-outs, which the task has promised by this step's time.
    const OrderTime place(context(),
                          timeout_.by_wall_clock ? context().order_time() : std::max<Millis>(times_.observed, 0));
    states_.apply(record, *change);
  }

  static std::string timer_key(std::string_view key) { return std::string(1, kTimers).append(key); }

  std::optional<Timer> timer_of(std::string_view key) {
    const EntryItem* item = store().get(timer_key(key));
    if (item == nullptr) return std::nullopt;
    const std::span<const Value> parts = unpack(item->value.value, 3);
    return Timer{parts[0], parts[1].as_int(), parts[2].as_int()};
  }

  void save(std::string_view key, const Timer& timer) {
    const std::string name = timer_key(key);
    const Value packed = pack({without_object(timer.key), Value::integer(timer.mark), Value::integer(timer.heard)});
    store().put(name, {}, store().storable(name, packed), timer.mark);
  }

  // Throws expr::ValueError, with nothing changed, if the key is too long for the changelog.
  void run_timer(std::string_view key, const Value& typed_key, Millis heard) {
    const std::optional<Timer> running = timer_of(key);
    save(key, {typed_key, running ? running->mark : heard, heard});
    if (running) return;
    marks_.mark(heard, key);
    if (heard < first_) watch(heard);
  }

  void stop_timer(std::string_view key) {
    const std::optional<Timer> timer = timer_of(key);
    if (!timer) return;
    marks_.unmark(timer->mark, key);
    store().put(timer_key(key), {}, {}, timer->mark);
  }

  // Returns whether every state has a timer.
  bool adopt_states() {
    if (!adopt_from_) return true;
    EntryScan rows = states_.store().scan("", *adopt_from_);
    const EntryItem* row = rows.next();
    for (; row != nullptr && take_turn(); row = rows.next()) adopt(*row);
    adopt_from_ = row == nullptr ? std::nullopt : std::optional(row->key);
    store().put(kAdoption, {}, pack({adopt_from_ ? Value::bytes(*adopt_from_) : Value()}), alarm_->now());
    return !adopt_from_;
  }

  void adopt(const EntryItem& row) {
    try {
      run_timer(row.key, key_format_->decode(row.key), timeout_.by_wall_clock ? alarm_->now() : row.timestamp);
    } catch (const expr::ValueError& error) {
      const Record state{.key = Value::bytes(row.key), .value = row.value.visible(), .timestamp = row.timestamp};
      context().send_held([&] { context().fail(state, error); });
    }
  }

  // Returns whether it is done. No result takes a place before `earliest`.
  bool fire_until(Millis now, Millis earliest) {
    const Millis silent_since = now - timeout_.after;
    if (first_ > silent_since) return true;
    while (marks_.first_time() <= silent_since) {
      if (!take_turn()) return false;
      const TimeQueue::Item mark = marks_.pop();
      fire_or_move(mark.name, mark.time, earliest);
    }
    watch(marks_.first_time());
    return true;
  }

  void fire_or_move(const std::string& key, Millis mark, Millis earliest) {
    Timer timer = timer_of(key).value();
    const Row row = states_.store().row(key, {});
    const Millis heard = timeout_.by_wall_clock ? timer.heard : row.timestamp;
    if (!row.value.is_null() && heard > mark) {
      timer.mark = heard;
      save(key, timer);
      return marks_.mark(heard, key);
    }
    store().put(timer_key(key), {}, {}, mark);
    if (row.value.is_null()) return;  // The state was lost, and not its timer, as can happen without a changelog.
    states_.store().put(key, {}, {}, row.timestamp);
    if (!timeout_.emit) return;
    const Millis deadline = row.timestamp + timeout_.after;
    // The wall clock's own time would close the windows of a replay, and one behind stream time would be late.
    const Record silence{.key = timer.key,
                         .value = row.value,
                         .timestamp = timeout_.by_wall_clock ? std::max(deadline, times_.observed) : deadline};
    const OrderTime place(context(), timeout_.by_wall_clock ? context().order_time() : std::max(deadline, earliest));
    context().send_held([&] { send_timeout(silence); });
  }

  void send_timeout(const Record& silence) {
    Value results;
    try {
      results = results_in(timeout_.emit(silence, silence.value));
    } catch (const expr::ValueError& error) {
      return context().fail(silence, error);
    }
    send_results(context(), silence, results);
  }

  // No mark is before `first`.
  void watch(Millis first) {
    first_ = first;
    if (!timeout_.by_wall_clock) return;
    if (first == state::kLatest) return alarm_->clear();
    alarm_->set(first + timeout_.after, [this] { advance_time(0); });
  }

  SavedTimes& times_;
  Step::Timeout timeout_;
  serde::FormatPtr key_format_;
  KeyStates states_;
  TimeQueue marks_;
  std::unique_ptr<WallAlarm> alarm_;
  Millis first_ = state::kLatest;
  std::optional<std::string> adopt_from_;
};

}  // namespace

std::unique_ptr<Processor> make_stateful(Context& context, const Stateful& stateful, std::unique_ptr<WallAlarm> alarm) {
  if (!stateful.timers) return std::make_unique<WithoutTimeout>(context, stateful);
  return std::make_unique<WithTimeout>(context, stateful, std::move(alarm));
}

}  // namespace millrace::processors
