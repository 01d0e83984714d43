#include "worker/ordering/lane_merger.h"

#include <algorithm>

namespace millrace::ordering {

LaneMerger::LaneMerger(topology::TaskEngine& engine, std::size_t lane, Millis lead_ms, Millis time,
                       std::vector<OrderedInput*> inputs)
    : engine_(engine),
      lane_(lane),
      lead_ms_(lead_ms),
      time_(time),
      inputs_(std::move(inputs)),
      has_sorted_(std::ranges::any_of(inputs_, &OrderedInput::sorted)),
      heads_(inputs_.size()),
      cleared_(inputs_.size()) {}

bool LaneMerger::find_work() {
  blocked_ = early_ = false;
  if (inputs_.size() == 1 && !has_sorted_ && !inputs_.front()->rereading()) {
    // There is nothing to compare, so its event time need not be worked out.
    return inputs_.front()->front() != nullptr && choose(inputs_.front(), false);
  }
  std::optional<std::size_t> oldest;
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    heads_[input] = inputs_[input]->head();
    if (heads_[input] != nullptr && (!oldest || heads_[input]->time < heads_[*oldest]->time)) oldest = input;
  }
  if (!oldest) {
    const auto unsorted = std::ranges::find_if(inputs_, &OrderedInput::can_sort);
    return unsorted != inputs_.end() && choose(*unsorted, true);
  }
  const Place place = *heads_[*oldest];
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    if (clears(input, *oldest, place) || (catch_up(input) && clears(input, *oldest, place))) continue;
    OrderedInput& slow = *inputs_[input];
    early_ = lead_ms_ > 0 && !slow.rereading() && (place.time <= time_ + lead_ms_ || slow.has_passed(place.time));
    if (early_) break;
    // An input is read only as far as it holds up the lane, so one that is far ahead stays on the broker.
    if (slow.can_sort()) return choose(&slow, true);
    blocked_ = blocked_ || !slow.awaits_fetch();
    return false;
  }
  return choose(inputs_[*oldest], false);
}

bool LaneMerger::choose(OrderedInput* input, bool sorts) {
  chosen_ = input;
  sorts_ = sorts;
  return true;
}

bool LaneMerger::clears(std::size_t input, std::size_t oldest, const Place& place) const {
  const OrderedInput& other = *inputs_[input];
  if (!other.sorted() && heads_[input] != nullptr) return true;
  if (other.sorted() && other.rereading()) return false;
  if (other.sorted() &&
      (place.time <= other.watermark() || (lead_ms_ == 0 && input == oldest && other.has_passed(place.time))))
    return true;
  return !cleared_[input].empty() && place.offset < cleared_[input][oldest];
}

bool LaneMerger::catch_up(std::size_t input) {
  if (!inputs_[input]->catch_up()) return false;
  cleared_[input].resize(inputs_.size());
  for (std::size_t other = 0; other < inputs_.size(); ++other) {
    cleared_[input][other] =
        std::max(cleared_[input][other], inputs_[other]->seen_before(inputs_[input]->complete().number));
  }
  return true;
}

bool LaneMerger::do_work() {
  if (sorts_) {
    chosen_->sort(std::max(chosen_->watermark(), lead_ms_ > 0 ? time_ + lead_ms_ : kNoTime));
    return true;
  }
  if (!engine_.ready_for(chosen_->index(), chosen_->record())) return false;
  if (lead_ms_ > 0) {
    const Millis time = chosen_->head()->time;
    newest_ = std::max(newest_, time);
    if (!early_) reach(time);
  }
  engine_.process(chosen_->index(), chosen_->record());
  chosen_->pop();
  return true;
}

void LaneMerger::reach(Millis time) {
  if (time <= time_) return;
  time_ = time;
  engine_.reach(lane_, time);
}

bool LaneMerger::follow_watermark() {
  if (!has_sorted_) return false;
  Millis complete = processors::kEndOfTime;
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    OrderedInput& input = *inputs_[index];
    catch_up(index);
    const Place* head = input.head();
    if (head != nullptr) complete = std::min(complete, head->time - 1);
    if (input.sorted() || head == nullptr) complete = std::min(complete, input.watermark());
  }
  const bool is_news = complete > time_;
  reach(complete);
  return is_news;
}

bool LaneMerger::has_had(Millis time, std::uint64_t poll) {
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    OrderedInput& input = *inputs_[index];
    catch_up(index);
    const Place* head = input.head();
    if (head != nullptr && head->time <= time) return false;
    const bool has_later = head != nullptr && !input.sorted();
    if (!has_later && input.watermark() < time && input.complete().number < poll) return false;
  }
  return true;
}

std::optional<Millis> LaneMerger::caught_up_at() {
  std::optional<Millis> at = processors::kEndOfTime;
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    catch_up(index);
    at = std::min(at, inputs_[index]->caught_up_at());
  }
  return at;
}

}  // namespace millrace::ordering
