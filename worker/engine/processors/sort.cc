#include "worker/engine/processors/sort.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "worker/engine/processors/due_work.h"
#include "worker/engine/processors/held_record.h"
#include "worker/engine/processors/support.h"
#include "worker/engine/processors/time_queue.h"

// The buffer's keys:
//
//   'q', time, serial   A record that waits, with its origin.
//   'n'                 The next serial.
//   'p', ...            See pieces.h.
namespace millrace::processors {
namespace {

constexpr char kQueue = 'q';
constexpr std::string_view kNextSerial = "n";

// It needs no backlog for its slices: a record that comes between two of them sorts behind all that are due.
//
// `times_.waiting` keeps how far records had left at the last flush, so that a longer grace lets in none from before.
class Sorter final : public Processor, public DueWork {
 public:
  Sorter(Context& context, Millis grace, const StoreSpec& buffer)
      : context_(context), times_(context.times()), grace_(grace), store_(context, buffer), queue_(store_, kQueue) {
    if (const EntryItem* next = store_.get(kNextSerial)) serial_ = unpack(next->value.value, 1)[0].as_int();
    if (has_due()) context.request_resume();
  }

  void process(const Record& record) override {
    if (!record.only_deletes && record.timestamp < std::max(times_.observed - grace_, times_.waiting)) {
      context_.count_late(times_.observed - record.timestamp);
      return context_.forward_late(record);
    }
    // A delete that has no event time follows all that came before it.
    const Millis time = record.only_deletes ? times_.observed : record.timestamp;
    const bool waits = time != kNoTime && (time > std::max(times_.observed, time) - grace_ || first_ <= time);
    if (waits) hold(time, record);
    times_.observed = std::max(times_.observed, time);
    if (!record.only_deletes) times_.latest = std::max(times_.latest, time);
    if (waits) return resume();
    const OrderTime when_due(context_, std::max<Millis>(time, 0) + grace_);
    context_.forward(record);
  }

  void flush() override {
    times_.waiting = std::max(times_.waiting, times_.observed - grace_);
    queue_.rest();
  }

  void advance_time(Millis stream_time) override {
    times_.observed = std::max(times_.observed, stream_time);
    resume();
  }

  [[nodiscard]] bool awaits_time() const override { return first_ != state::kLatest; }

  void resume() override {
    for (std::size_t turns = std::max<std::size_t>(1, context_.slice_size()); has_due(); --turns) {
      if (turns == 0) return context_.request_resume();
      release_first();
    }
  }

  // For the records of a table that its records are joined with. A row of the very time when one is due comes first.
  [[nodiscard]] Millis next_due() override { return std::min(first_, kEndOfTime) + grace_ + 1; }

  void do_next() override {
    times_.observed = std::max(times_.observed, first_ + grace_);
    times_.latest = std::max(times_.latest, first_ + grace_);
    release_first();
  }

  // Time goes no further than the records that have left. A table that is far ahead must not make all others late.
  void reach(Millis /*time*/, bool /*by_record*/) override {}

 private:
  [[nodiscard]] bool has_due() const { return first_ <= times_.observed - grace_; }

  void hold(Millis time, const Record& record) {
    std::string serial;
    append_big_endian(serial, serial_);
    queue_.push(time, serial, pack_record(record, pack_origin(record)));
    store_.put(kNextSerial, {}, pack({Value::integer(++serial_)}), time);
    first_ = std::min(first_, time);
  }

  void release_first() {
    const TimeQueue::Item item = queue_.pop();
    first_ = queue_.first_time();
    const HeldRecord held(item.value, UnpackedRecord::extra_of(item.value));
    const OrderTime when_due(context_, item.time + grace_);
    context_.send_held([&] { context_.forward(held.record()); });
  }

  Context& context_;
  SavedTimes& times_;
  Millis grace_;
  EntryStore store_;
  TimeQueue queue_;
  Millis first_ = queue_.first_time();
  std::int64_t serial_ = 0;
};

}  // namespace

Factory sort_by_time(Millis grace, topology::StoreSpec buffer) { return maker_of<Sorter>(grace, std::move(buffer)); }

}  // namespace millrace::processors
