#include "worker/ordering/ordered_input.h"

#include <algorithm>

#include "worker/ordering/history.h"

namespace millrace::ordering {
namespace {

constexpr std::size_t kBatchRecords = 1024;
constexpr std::size_t kBatchBytes = std::size_t{256} << 10U;

}  // namespace

OrderedInput::OrderedInput(const Setup& setup)
    : feed_(*setup.feed),
      engine_(*setup.engine),
      index_(setup.index),
      sorted_(setup.sorted),
      buffer_(setup.scratch_folder),
      last_(setup.overtaking.last) {
  if (setup.overtaking.read_to > feed_.offset()) reread_to_ = setup.overtaking.read_to;
}

const Place* OrderedInput::find_arrival() {
  while (!dry_) {
    const InputRecord* record = front();
    dry_ = record == nullptr;
    if (dry_) break;
    if (arrival_.offset != record->offset) arrival_ = {engine_.event_time(index_, *record), record->offset};
    if (reread_to_ && arrival_.offset >= *reread_to_) reread_to_.reset();
    if (!reread_to_ || arrival_ > last_) return &arrival_;
    pop_front();
  }
  if (reread_to_ && feed_.offset() >= *reread_to_) reread_to_.reset();
  return nullptr;
}

void OrderedInput::pop() {
  if (sorted_) last_ = std::max(last_, passing_ ? arrival_ : buffer_.first_place());
  if (from_feed()) {
    pop_front();
  } else {
    buffer_.pop();
  }
  passing_ = false;
}

void OrderedInput::sort(Millis limit) {
  std::size_t bytes = 0;
  const bool was_rereading = rereading();
  for (std::size_t records = 0; records < kBatchRecords && bytes < kBatchBytes && arrival() != nullptr; ++records) {
    // Records that are read again wait even if they are due. The next must not overtake them before they are sealed.
    if (was_rereading && !rereading()) break;
    const bool is_due = arrival_.time <= limit && (buffer_.empty() || arrival_.time < buffer_.first_place().time);
    passing_ = !reread_to_ && (is_due || has_passed(arrival_.time));
    if (passing_) break;
    const InputRecord& record = *front();
    bytes += record.key.value_or("").size() + record.value.value_or("").size();
    buffer_.add(arrival_.time, record);
    pop_front();
  }
  buffer_.seal();
}

void OrderedInput::expect(const TopicView& view, std::int64_t end) {
  const Expected before = expected_.empty() ? Expected{kUnknownOffset, watermark_, complete_} : expected_.back();
  const Expected next{end, std::max(before.watermark, view.watermark),
                      view.complete.number > before.complete.number ? view.complete : before.complete};
  if (next.watermark == before.watermark && next.complete.number == before.complete.number) return;
  if (before.end == end) expected_.pop_back();
  remember(expected_, next);
}

bool OrderedInput::catch_up() {
  if (expected_.empty()) return false;
  const std::size_t before = expected_.size();
  for (const std::int64_t offset = feed_.offset(); !expected_.empty() && expected_.front().end <= offset;) {
    watermark_ = expected_.front().watermark;
    complete_ = expected_.front().complete;
    expected_.pop_front();
  }
  return expected_.size() < before;
}

std::optional<Millis> OrderedInput::caught_up_at() {
  if (complete_.number == 0) return std::nullopt;
  if (buffer_.empty()) {
    buffered_.reset();
    return caught_up_at_ = complete_.began_at;
  }
  if (buffered_ && offset() < buffered_->end) return caught_up_at_;
  if (buffered_) caught_up_at_ = buffered_->complete.began_at;
  buffered_ = Expected{.end = feed_.offset(), .complete = complete_};
  return caught_up_at_;
}

void OrderedInput::note_seen(std::uint64_t poll, std::int64_t offset) {
  if (!seen_.empty() && offset <= seen_.back().offset) return;
  if (!seen_.empty() && poll <= seen_.back().poll) {
    seen_.back().offset = offset;
  } else {
    remember(seen_, {poll, offset});
  }
}

std::int64_t OrderedInput::seen_before(std::uint64_t poll) const {
  const auto later = std::ranges::upper_bound(seen_, poll, {}, &Seen::poll);
  return later == seen_.begin() ? 0 : std::prev(later)->offset;
}

std::optional<topology::Overtaking> OrderedInput::overtaking() {
  const std::int64_t read_to = std::max(feed_.offset(), reread_to_.value_or(0));
  if (offset() >= read_to) return std::nullopt;
  return topology::Overtaking{read_to, last_};
}

}  // namespace millrace::ordering
