#include "worker/runtime/tasks/task_input.h"

namespace millrace::runtime {
namespace {

// What waits may be compressed, and unpack to any size. The rest of it is fetched again.
constexpr std::size_t kMostSpillBytes = std::size_t{32} << 20U;

}  // namespace

TaskInput::TaskInput(kafka::Source& source, kafka::FetchQueue* shared, Wakeup& wakeup, kafka::Partition partition,
                     const StartingPoint::Input& start, bool held)
    : partition_(std::move(partition)),
      own_queue_(shared != nullptr ? nullptr : source.make_queue(wakeup)),
      queue_(shared != nullptr ? *shared : *own_queue_),
      offset_(start.offset),
      known_end_(held ? start.offset : start.known_end),
      held_(held) {
  set_fetching(true);
}

void TaskInput::push(std::unique_ptr<kafka::RecordBatch> batch) { batches_.push_back(std::move(batch)); }

void TaskInput::set_fetching(bool fetching) {
  if (held_ || spilled_ || fetching == (fetcher_ != nullptr)) return;
  if (fetching) {
    fetcher_ = queue_.fetch(partition_, offset_);
    return;
  }
  known_end_ = std::max(known_end_, fetcher_->high_watermark());
  clear_batches();
  front_.reset();
  fetcher_.reset();
}

bool TaskInput::open_next_batch() {
  for (;; close_batch()) {
    while (batches_.empty() && own_queue_ && own_queue_->has_more()) refill();
    if (batches_.empty()) return false;
    unread_ = batches_[head_]->records();
    if (!unread_.empty()) return true;
  }
}

void TaskInput::close_batch() {
  const kafka::RecordBatch& batch = *batches_[head_];
  offset_ = std::max(offset_, batch.next_offset());
  // Past the stable end there is only an open transaction, until the high watermark moves.
  if (batch.reaches_end()) readable_end_ = end();
  if (++head_ == batches_.size()) clear_batches();
}

void TaskInput::clear_batches() {
  batches_.clear();
  unread_ = {};
  head_ = held_records_ = held_bytes_ = 0;
}

void TaskInput::refill() {
  const std::size_t before = batches_.size();
  own_queue_->take(kBatchRecords - held_records_, batches_);
  for (const auto& batch : std::span(batches_).subspan(before)) {
    const std::size_t records = std::max<std::size_t>(batch->records().size(), 1);
    held_records_ += records;
    held_bytes_ += records * own_queue_->record_bytes();
  }
}

FetchBudget::Holding& TaskInput::weigh() {
  // Other queues know how large their records are only from those that have been taken.
  if (fetcher_ && !own_queue_->weighs_exactly() && held_records_ < kBatchRecords) refill();
  if (!fetcher_) {
    holding_.bytes = 0;
    return holding_;
  }
  const kafka::FetchQueue::Weight queued = own_queue_->weigh();
  holding_.bytes = held_bytes_ + queued.waiting_bytes;
  holding_.received_bytes = queued.received_bytes;
  return holding_;
}

void TaskInput::spill(SpillFiles& files) {
  if (!fetcher_) return;
  spilled_end_ = offset_;
  auto spilled = std::make_unique<SpilledRecords>(files);
  // Only what is there now: more is fetched as the queue empties.
  std::optional<std::size_t> left;
  for (std::size_t bytes = 0;;) {
    for (const auto& batch : std::span(batches_).subspan(head_)) {
      for (const kafka::Record& record : batch->records()) {
        if (record.offset >= offset_) spilled->add(viewer_.view(*batch, record));
      }
      spilled_end_ = std::max(spilled_end_, batch->next_offset());
    }
    bytes += held_bytes_;
    clear_batches();
    if (left == 0 || bytes >= kMostSpillBytes) break;
    refill();
    left = left ? *left - std::min(*left, std::max<std::size_t>(held_records_, 1)) : own_queue_->length();
  }
  spilled->seal();
  spilled_end_ = std::max(spilled_end_, fetcher_->position());
  set_fetching(false);
  // Whatever has come since is out of date now. Taking it frees it.
  own_queue_->take(SIZE_MAX, batches_);
  spilled_ = std::move(spilled);
  if (spilled_->empty()) end_spill();
}

void TaskInput::pop_spilled() {
  offset_ = std::max(offset_, front()->offset + 1);
  count_front();
  readable_end_.reset();
  front_.reset();
  spilled_->pop();
  if (spilled_->empty()) end_spill();
}

void TaskInput::end_spill() {
  spilled_.reset();
  offset_ = std::max(offset_, spilled_end_);
  set_fetching(true);
}

}  // namespace millrace::runtime
