#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "common/kafka/consumer.h"
#include "worker/ordering/feed.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/fetch/fetch_budget.h"
#include "worker/runtime/fetch/input_record.h"
#include "worker/runtime/restore/restore_rules.h"
#include "worker/runtime/tasks/spilled_records.h"

namespace millrace::runtime {

// One input partition of a running task: the records taken from librdkafka but not yet processed, and how far it is.
class TaskInput final : public ordering::Feed {
 public:
  // With no `shared` queue it has its own, and can then be left waiting without holding up other partitions.
  TaskInput(kafka::Client& consumer, kafka::Queue* shared, Wakeup& wakeup, kafka::Partition partition,
            const StartingPoint::Input& start)
      : consumer_(consumer),
        partition_(std::move(partition)),
        own_queue_(shared != nullptr ? nullptr : std::make_unique<kafka::Queue>(consumer, wakeup)),
        queue_(shared != nullptr ? *shared : *own_queue_),
        offset_(start.offset),
        known_end_(start.known_end) {
    buffer_.reserve(kBatchRecords);  // `viewer_` points into it while it is topped up.
    set_fetching(true);
  }

  [[nodiscard]] const kafka::Partition& partition() const { return partition_; }

  // These are for messages from the shared queue.
  [[nodiscard]] bool read(const kafka::Message& message) const { return reader_ && reader_->read(message); }
  void push(kafka::Message message) {
    if (reader_->is_new(message)) buffer_.push_back(std::move(message));
  }
  [[nodiscard]] bool shares_queue() const { return !own_queue_; }
  [[nodiscard]] bool holds_shared_records() const { return shares_queue() && !buffer_.empty(); }

  // Stopping drops what has been fetched and not popped, to be fetched again. It does nothing while records are
  // spilled.
  void set_fetching(bool fetching) {
    if (spilled_ || fetching == reader_.has_value()) return;
    if (fetching) {
      reader_.emplace(consumer_, partition_, offset_, queue_);
      return;
    }
    known_end_ = std::max(known_end_, reader_->high_watermark());
    clear_buffer();
    front_.reset();
    reader_.reset();
  }

  // These three are for an input with its own queue, and may end the life of what `front` returned.
  FetchBudget::Holding& weigh();
  // Moves all that has been fetched to disk. Fetching goes on when that has been popped.
  void spill(SpillFiles& files);
  // Call after each piece of work, so that hundreds of inputs do not each keep a large record in memory.
  void unload() {
    if (spilled_ && spilled_->unload()) front_.reset();
  }

  const topology::InputRecord* front() override {
    if (!front_ && spilled_) front_ = spilled_->front();
    while (!front_) {
      while (buffer_.empty() && own_queue_ && own_queue_->has_more()) refill();
      if (buffer_.empty()) return nullptr;
      if (buffer_[head_].is_end()) {
        pop();
      } else {
        front_ = viewer_.view(buffer_[head_]);
      }
    }
    return &*front_;
  }

  void pop() override {
    if (spilled_) {
      pop_spilled();
      return;
    }
    if (front_) count_front();
    // Past the stable end there is only an open transaction, until the high watermark moves.
    readable_end_ = front_ ? std::nullopt : std::optional(end());
    offset_ = std::max(offset_, buffer_[head_].next_offset());
    front_.reset();
    if (head_ + kPrefetchAhead < buffer_.size()) buffer_[head_ + kPrefetchAhead].prefetch();
    if (++head_ == buffer_.size()) clear_buffer();
  }

  // It steps over transaction markers, or a drained partition would show lag for ever.
  std::int64_t offset() override {
    if (buffer_.empty() && reader_) offset_ = std::max(offset_, reader_->position());
    return offset_;
  }
  [[nodiscard]] std::int64_t fetched_end() const override {
    if (spilled_) return spilled_end_;
    return buffer_.empty() ? offset_ : buffer_.back().next_offset();
  }

  // These two go by the last fetch, so they are hints: no result may depend on them.
  std::int64_t lag() { return std::max<std::int64_t>(0, end() - offset()); }
  bool seems_behind() { return readable_end_ != end() && lag() > 0; }

  // What the records that were popped count for in a queue.
  [[nodiscard]] std::size_t taken_bytes() const { return taken_bytes_; }

  static constexpr std::size_t kBatchRecords = 256;

 private:
  static constexpr std::size_t kPrefetchAhead = 3;

  [[nodiscard]] std::int64_t end() const { return std::max(known_end_, reader_ ? reader_->high_watermark() : 0); }

  void count_front() {
    taken_bytes_ += kBytesPerSmallRecord + front_->key.value_or("").size() + front_->value.value_or("").size();
  }

  void clear_buffer() {
    buffer_.clear();
    head_ = buffer_bytes_ = 0;
  }

  void refill();
  void pop_spilled();
  void end_spill();

  kafka::Client& consumer_;
  kafka::Partition partition_;
  std::unique_ptr<kafka::Queue> own_queue_;
  kafka::Queue& queue_;
  std::optional<kafka::PartitionReader> reader_;
  std::vector<kafka::Message> buffer_;
  std::size_t head_ = 0;
  std::size_t buffer_bytes_ = 0;
  FetchBudget::Holding holding_;
  std::unique_ptr<SpilledRecords> spilled_;  // Never empty. With it there is no reader, and nothing in the buffer.
  std::int64_t spilled_end_ = 0;             // Past its last record, and the markers that were fetched with that.
  RecordViewer viewer_;
  std::optional<topology::InputRecord> front_;
  std::int64_t offset_;
  std::int64_t known_end_;
  std::optional<std::int64_t> readable_end_;  // The high watermark when the stable end was reached.
  std::size_t taken_bytes_ = 0;
};

}  // namespace millrace::runtime
