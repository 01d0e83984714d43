#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "worker/engine/processors/entry_store.h"

namespace millrace::processors {

// A key of a queue in a key-value store: the queue's letter, then a number that sorts as its bytes do.
std::string queue_key(char queue, std::int64_t position);
inline constexpr std::size_t kQueueKeySize = 1 + sizeof(std::int64_t);
inline std::int64_t queue_position(std::string_view key) { return read_big_endian<std::int64_t>(key.substr(1)); }

// A processor in which one record can set off any amount of work. What does not fit into a slice is kept in the store,
// with every input that arrives behind it, under keys that start with 'b'. A record that is too large to be kept so is
// worked off at once, however many slices that takes.
class SlicedProcessor : public Processor {
 public:
  void process(const Record& record) final { accept(Input::kLeft, record); }
  void process_on(Port /*port*/, const Record& record) override { accept(Input::kRight, record); }
  void advance_time(Millis stream_time) override { accept(Input::kTime, {.timestamp = stream_time}); }
  void resume() final;

 protected:
  enum class Input : std::uint8_t { kLeft = 0, kRight = 1, kTime = 2 };  // The numbers are stored.

  // Of the records in the backlog. It decides their stored form, and so cannot change for a kind of step.
  enum class Origins : std::uint8_t { kDropped, kKept };

  SlicedProcessor(Context& context, const StoreSpec& store, Origins origins = Origins::kDropped);

  // Returns whether it is done. If not, it is called again with the `checkpoint` that it left, which starts as
  // null.
  virtual bool work(Input input, const Record& record, Value& checkpoint) = 0;
  // For an input that finds only one other unfinished. It may take the input at once, and return true, if finishing
  // the other then gives the same output as the two would in turn.
  virtual bool overtake(Input /*input*/, const Record& /*record*/) { return false; }
  // Call before each piece of work. False once the slice is used up.
  [[nodiscard]] bool take_turn() {
    if (turns_ == 0) return false;
    --turns_;
    return true;
  }

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] EntryStore& store() { return store_; }

 private:
  void accept(Input input, const Record& record);
  void keep_pace();
  [[nodiscard]] bool keep(std::int64_t position, Input input, const Record& record, const Value& checkpoint);
  void finish(Input input, const Record& record, Value& checkpoint);
  bool work_on_first();

  Context& context_;
  EntryStore store_;
  std::size_t slice_size_;
  bool keeps_origins_;
  std::size_t turns_ = 0;
  std::size_t overtakers_ = 0;  // Since they last earned a slice.
  std::int64_t first_ = 0;      // The backlog's positions, without `end_`.
  std::int64_t end_ = 0;
};

}  // namespace millrace::processors
