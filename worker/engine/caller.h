#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "worker/engine/call_service.h"
#include "worker/engine/processors/entry_store.h"

namespace millrace::topology {

// The processor of a `call` step. Its records leave in the order in which they came, each once it has its answer, and
// in its own place in event time. Those that still wait at a commit go into the store, so the commit waits for nothing,
// and the task's next owner asks again. The store holds records and no requests, which may have secrets.
class Caller final : public processors::Processor {
 public:
  using InputId = std::pair<std::size_t, std::int64_t>;

  // What it needs of the engine, beyond its Context.
  struct Inputs {
    std::function<std::optional<InputId>()> identify;  // The input record in hand, if there is one.
    std::function<Value()> keep;                       // The input record in hand, packed; null if there is none.
    std::function<void(const Value& kept, const std::function<void()>& send)> with;  // Puts that in hand again.
    std::function<std::optional<Position>(const Record&)> blame;  // What a failure on it would name now.
    std::function<Millis(const Record&)> order_time;              // Empty for the Context's.
  };

  Caller(processors::Context& context, std::shared_ptr<const CallDefinition> call, const StoreSpec& store,
         std::unique_ptr<CallQueue> queue, Inputs inputs);

  void process(const Record& record) override;
  void flush() override;
  void resume() override;

  // Asks to resume if the oldest record can leave.
  void take_answers();
  [[nodiscard]] bool full() const { return end_ != loaded_end() || !has_room(); }
  // The earliest order time among the records that wait, or a little less. Empty if none does.
  [[nodiscard]] std::optional<Millis> held_time() const;

  // The input record that the oldest one stems from, if that is known. It is valid until that leaves.
  [[nodiscard]] std::optional<Position> oldest_origin() const;
  // Has that record fail, without waiting for its answer.
  void give_up_oldest();

  [[nodiscard]] const CallDefinition& call() const { return *call_; }
  [[nodiscard]] CallStatistics statistics() const;

 private:
  struct Waiting {
    Value packed;
    std::shared_ptr<const Value> shared_input;  // Null if `packed` has its own.
    std::size_t bytes = 0;
    bool asked = false;
    std::string fault;  // Why no request could be made of it.
  };
  // No record up to `position` has an earlier order time, once those of the marks before have left.
  struct TimeMark {
    std::int64_t position = 0;
    Millis time = 0;
  };

  [[nodiscard]] std::int64_t loaded_end() const { return first_ + std::ssize(loaded_); }
  [[nodiscard]] bool has_room() const;
  void restore();
  void load_more();
  [[nodiscard]] Value note_of_input();
  [[nodiscard]] static const Value& input_of(const Waiting& waiting);
  void ask(const Record& record, Value packed);
  [[nodiscard]] Value read(char kind, std::int64_t position);
  void write(char kind, std::int64_t position, const Value& packed);
  void erase(char kind, std::int64_t position);
  void mark_time(std::int64_t position, Millis time);
  void send(const Waiting& waiting, const CallAnswer* answer);
  [[nodiscard]] Value value_from(const Record& record, const CallAnswer& answer) const;
  void forget_first();

  processors::Context& context_;
  std::shared_ptr<const CallDefinition> call_;
  processors::EntryStore store_;
  std::unique_ptr<CallQueue> queue_;
  Inputs inputs_;
  CallRoom room_;

  // Records have consecutive positions, from `first_` up to `end_`. The oldest are in memory, as far as there is room,
  // and those before `stored_end_` are in the store. Only one input that sets off many records exceeds the room.
  std::int64_t first_ = 0;
  std::int64_t stored_end_ = 0;
  std::int64_t end_ = 0;
  std::deque<Waiting> loaded_;
  std::size_t loaded_bytes_ = 0;
  std::deque<TimeMark> marks_;  // Ascending in both.

  std::optional<InputId> last_input_;
  std::optional<std::int64_t> last_input_at_;  // Where the store has it, for its further records to share.
};

}  // namespace millrace::topology
