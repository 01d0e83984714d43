#include "worker/engine/processors/grace_join.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "worker/engine/processors/due_work.h"
#include "worker/engine/processors/entry_store.h"
#include "worker/engine/processors/held_record.h"
#include "worker/engine/processors/support.h"
#include "worker/engine/processors/time_queue.h"

// The buffer's keys:
//
//   'q', time, key, number   A record that waits. Kafka Streams sends them in this order too.
//   'n'                      The number of the last one.
namespace millrace::processors {
namespace {

constexpr char kWaiting = 'q';
constexpr std::string_view kLastNumber = "n";

class GraceJoin final : public Processor, public DueWork {
 public:
  GraceJoin(Context& context, const Factory& join, const JoinGrace& grace)
      : context_(context),
        times_(context.times()),
        join_(join(context)),
        grace_(grace.grace),
        history_(grace.history),
        passes_deletes_(grace.passes_deletes),
        store_(context, grace.buffer),
        waiting_(store_, kWaiting),
        slice_size_(std::max<std::size_t>(1, context.slice_size())),
        target_(times_.waiting) {
    if (first_time() <= target_ - grace_) context.request_resume();
  }

  void process(const Record& record) override {
    // A delete that has no event time follows all that came before it.
    const Millis time = record.only_deletes ? std::max<Millis>(0, target_) : record.timestamp;
    const bool needs_no_row = record.key.is_null() || (record.value.is_null() && !passes_deletes_);
    if (needs_no_row || (time <= target_ - grace_ && time < first_time())) {
      const OrderTime now(context_, times_.observed);
      return join_->process(record);
    }
    hold(record, time);
    if (!record.only_deletes) times_.latest = std::max(times_.latest, time);
    advance_time(time);
  }

  void flush() override { waiting_.rest(); }

  void advance_time(Millis stream_time) override {
    target_ = std::max(target_, stream_time);
    resume();
  }

  [[nodiscard]] bool awaits_time() const override { return holds_records_; }

  void resume() override {
    for (std::size_t turns = slice_size_; first_time() <= target_ - grace_; --turns) {
      if (turns == 0) return context_.request_resume();
      do_next();
    }
    times_.observed = std::max(times_.observed, target_);
  }

  [[nodiscard]] Millis next_due() override { return std::min(first_time(), kEndOfTime) + history_ + 1; }

  void do_next() override {
    const TimeQueue::Item item = waiting_.pop();
    const HeldRecord held(item.value, UnpackedRecord::extra_of(item.value));
    times_.observed = std::max(times_.observed, item.time + grace_);
    target_ = std::max(target_, times_.observed);
    const OrderTime when_due(context_, times_.observed);
    context_.send_held([&] {
      try {
        join_->process(held.record());
      } catch (const expr::ValueError& error) {
        context_.fail(held.record(), error);
      }
    });
  }

  void reach(Millis table_time, bool by_record) override {
    const Millis time = table_time - history_ - 1 + grace_;
    target_ = std::max(target_, time);
    times_.observed = std::max(times_.observed, time);
    if (by_record) times_.latest = std::max(times_.latest, time);
  }

 private:
  Millis first_time() {
    const Millis time = waiting_.first_time();
    holds_records_ = time != state::kLatest;
    return time;
  }

  void hold(const Record& record, Millis time) {
    const EntrySlot last = store_.slot(kLastNumber);
    const std::int64_t number = last.exists() ? unpack(last.value().value, 1)[0].as_int() + 1 : 0;
    std::string name(store_.encode_key(record.key));
    append_big_endian(name, number);
    waiting_.push(time, name, pack_record(record, pack_origin(record)));
    last.set({.value = pack({Value::integer(number)})}, time);
  }

  Context& context_;
  SavedTimes& times_;
  std::unique_ptr<Processor> join_;
  Millis grace_;
  Millis history_;
  bool passes_deletes_;
  EntryStore store_;
  TimeQueue waiting_;
  std::size_t slice_size_;
  Millis& target_;  // What `observed` is on its way to. It is saved, so that a new owner ends the work.
  bool holds_records_ = true;
};

}  // namespace

Factory joining_after_grace(Factory join, JoinGrace grace) {
  return maker_of<GraceJoin>(std::move(join), std::move(grace));
}

}  // namespace millrace::processors
