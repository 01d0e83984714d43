#include "worker/engine/processors/time_queue.h"

#include <utility>

#include "worker/engine/processors/packing.h"
#include "worker/engine/processors/pieces.h"
#include "worker/engine/processors/sliced.h"

namespace millrace::processors {

std::string TimeQueue::key_of(Millis time, std::string_view name) const {
  return queue_key(letter_, time).append(name);
}

void TimeQueue::mark(Millis time, std::string_view name) { add(key_of(time, name), pack({}), time); }

void TimeQueue::push(Millis time, std::string_view name, const Value& packed) {
  std::string key = key_of(time, name);
  Value stored = cut_to_fit(store_, key, packed, {}, time);
  add(std::move(key), std::move(stored), time);
}

void TimeQueue::add(std::string key, Value stored, Millis time) {
  store_.put(key, {}, std::move(stored), time);
  if (std::exchange(is_empty_, false) || key < from_ || (key == from_ && !first_)) {
    from_ = std::move(key);
    first_.reset();
    scan_.reset();
  } else if (scan_ && (least_added_.empty() || key < least_added_)) {
    least_added_ = std::move(key);
  }
}

void TimeQueue::unmark(Millis time, std::string_view name) {
  const std::string key = key_of(time, name);
  store_.put(key, {}, {}, time);
  if (key == from_) first_.reset();
}

void TimeQueue::find_first() {
  if (first_ || is_empty_) return;
  const EntryItem* item = scan_ ? scan_->next() : nullptr;
  if (!scan_ || (!least_added_.empty() && (item == nullptr || item->key > least_added_))) {
    const std::string_view queue(&letter_, 1);
    least_added_.clear();
    item = scan_.emplace(store_.scan(queue, from_.empty() ? queue : from_)).next();
  }
  if (item == nullptr) {
    is_empty_ = true;
    scan_.reset();
    return;
  }
  from_ = item->key;
  first_stored_ = item->value.value.owned();
  first_ = Item{queue_position(from_), from_.substr(kQueueKeySize), joined_pieces(store_, first_stored_)};
}

Millis TimeQueue::first_time() {
  find_first();
  return first_ ? first_->time : state::kLatest;
}

const TimeQueue::Item& TimeQueue::first() {
  find_first();
  return first_.value();
}

TimeQueue::Item TimeQueue::pop() {
  find_first();
  Item item = std::move(first_.value());
  first_.reset();
  store_.put(from_, {}, {}, item.time);
  erase_pieces(store_, std::exchange(first_stored_, {}), item.time);
  return item;
}

}  // namespace millrace::processors
