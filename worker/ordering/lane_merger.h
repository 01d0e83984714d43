#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "worker/ordering/ordered_input.h"

namespace millrace::ordering {

// Merges the inputs of one lane by event time. The oldest record at hand goes once no input can still bring an older
// one. An input shows that by a later record of its own, if it is not sorted; by its watermark; or by being complete as
// of a poll that began after the record was known to be there.
class LaneMerger {
 public:
  // Of records with equal times, those of earlier `inputs` go first. `time` is how far the lane had got.
  LaneMerger(topology::TaskEngine& engine, std::size_t lane, Millis lead_ms, Millis time,
             std::vector<OrderedInput*> inputs);

  // Finds the next piece of work, and says whether there is any.
  bool find_work();
  // The record that it would process, or null if it would sort some.
  [[nodiscard]] const InputRecord* record() const { return sorts_ ? nullptr : &chosen_->record(); }
  // Returns false if the engine has other work to do before it takes the record.
  bool do_work();

  // Whether only a new poll can move it on.
  [[nodiscard]] bool wants_poll() const { return blocked_ || (lead_ms_ > 0 && newest_ > time_); }
  // Tells the engine how far the inputs are complete, and says whether that is news.
  bool follow_watermark();
  // Whether it has processed all records up to `time`, which was reached somewhere before `poll` began.
  bool has_had(Millis time, std::uint64_t poll);
  // When the last poll began whose records have all been processed, in every input. Newer ones may be waiting.
  std::optional<Millis> caught_up_at();

 private:
  [[nodiscard]] bool clears(std::size_t input, std::size_t oldest, const Place& place) const;
  bool catch_up(std::size_t input);
  bool choose(OrderedInput* input, bool sorts);
  void reach(Millis time);

  topology::TaskEngine& engine_;
  std::size_t lane_;
  Millis lead_ms_;
  Millis time_;  // Every record before this has been processed. Kept only with a sorted input.
  Millis newest_ = kNoTime;
  std::vector<OrderedInput*> inputs_;
  bool has_sorted_;
  std::vector<const Place*> heads_;
  // For each input, and each other: that one's records before this offset need not wait for it.
  std::vector<std::vector<std::int64_t>> cleared_;

  OrderedInput* chosen_ = nullptr;
  bool sorts_ = false;
  bool early_ = false;
  bool blocked_ = false;
};

}  // namespace millrace::ordering
