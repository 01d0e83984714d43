#include "worker/runtime/tasks/task_input.h"

namespace millrace::runtime {

void TaskInput::refill() {
  const std::ptrdiff_t before = std::ssize(buffer_);
  own_queue_->take(kBatchRecords - buffer_.size(), buffer_);
  buffer_.erase(std::remove_if(buffer_.begin() + before, buffer_.end(),
                               [this](const kafka::Message& message) { return !reader_->is_new(message); }),
                buffer_.end());
  buffer_bytes_ += static_cast<std::size_t>(std::ssize(buffer_) - before) * own_queue_->message_bytes();
}

FetchBudget::Holding& TaskInput::weigh() {
  // A queue knows how large its records are only from those that have been taken.
  if (reader_ && buffer_.size() < kBatchRecords) refill();
  holding_.bytes = reader_ ? buffer_bytes_ + own_queue_->weigh() : 0;
  holding_.received_bytes = own_queue_->received_bytes();
  return holding_;
}

void TaskInput::spill(SpillFiles& files) {
  if (!reader_) return;
  spilled_end_ = offset_;
  auto spilled = std::make_unique<SpilledRecords>(files);
  // Only what is there now: librdkafka fetches again as the queue empties.
  for (std::size_t left = own_queue_->length();;) {
    for (const kafka::Message& message : std::span(buffer_).subspan(head_)) {
      spilled_end_ = std::max(spilled_end_, message.next_offset());
      if (!message.is_end()) spilled->add(viewer_.view(message));
    }
    clear_buffer();
    if (left == 0) break;
    left -= std::min(left, kBatchRecords);
    refill();
  }
  spilled->seal();
  spilled_end_ = std::max(spilled_end_, reader_->position());
  set_fetching(false);
  // Whatever has come since is out of date now. Taking it frees it.
  own_queue_->take(SIZE_MAX, buffer_);
  clear_buffer();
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
