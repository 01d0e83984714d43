#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "common/kafka/source.h"
#include "worker/ordering/feed.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/fetch/fetch_budget.h"
#include "worker/runtime/fetch/input_record.h"
#include "worker/runtime/restore/restore_rules.h"
#include "worker/runtime/tasks/spilled_records.h"

namespace millrace::runtime {

// One input partition of a running task: the records taken from the queue but not yet processed, and how far it is.
class TaskInput final : public ordering::Feed {
 public:
  // With no `shared` queue it has its own, and can then be left waiting without holding up other partitions.
  // One that is `held` never fetches.
  TaskInput(kafka::Source& source, kafka::FetchQueue* shared, Wakeup& wakeup, kafka::Partition partition,
            const StartingPoint::Input& start, bool held = false);

  [[nodiscard]] const kafka::Partition& partition() const { return partition_; }

  // These are for batches from the shared queue.
  [[nodiscard]] bool has_fetched(const kafka::RecordBatch& batch) const { return batch.fetcher() == fetcher_.get(); }
  void push(std::unique_ptr<kafka::RecordBatch> batch);
  [[nodiscard]] bool shares_queue() const { return !own_queue_; }
  [[nodiscard]] bool holds_shared_records() const { return shares_queue() && !batches_.empty(); }

  // Stopping drops what has been fetched and not popped, to be fetched again. It does nothing while records are
  // spilled.
  void set_fetching(bool fetching);
  // Stops for good.
  void hold() {
    set_fetching(false);
    held_ = true;
    known_end_ = offset_;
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
    if (front_) return &*front_;
    if (unread_.empty() && !open_next_batch()) return nullptr;
    viewer_.view(*batches_[head_], unread_.front(), front_.emplace());
    return &*front_;
  }

  void pop() override {
    if (spilled_) {
      pop_spilled();
      return;
    }
    count_front();
    readable_end_.reset();
    offset_ = std::max(offset_, unread_.front().offset + 1);
    front_.reset();
    if (unread_.size() > kPrefetchAhead) unread_[kPrefetchAhead].prefetch();
    unread_ = unread_.subspan(1);
    if (unread_.empty()) close_batch();
  }

  // It steps over transaction markers, or a drained partition would show lag for ever.
  std::int64_t offset() override {
    if (batches_.empty() && fetcher_) offset_ = std::max(offset_, fetcher_->position());
    return offset_;
  }
  [[nodiscard]] std::int64_t fetched_end() const override {
    if (spilled_) return spilled_end_;
    return batches_.empty() ? offset_ : std::max(offset_, batches_.back()->next_offset());
  }

  // These two go by the last fetch, so they are hints: no result may depend on them.
  std::int64_t lag() { return std::max<std::int64_t>(0, end() - offset()); }
  bool seems_behind() { return readable_end_ != end() && lag() > 0; }

  // What the records that were popped count for in a queue.
  [[nodiscard]] std::size_t taken_bytes() const { return taken_bytes_; }

  static constexpr std::size_t kBatchRecords = 256;

 private:
  static constexpr std::size_t kPrefetchAhead = 3;

  [[nodiscard]] std::int64_t end() const { return std::max(known_end_, fetcher_ ? fetcher_->high_watermark() : 0); }

  void count_front() {
    taken_bytes_ += kBytesPerSmallRecord + front_->key.value_or("").size() + front_->value.value_or("").size();
  }

  // Finds the next that has records, and says whether there is one.
  bool open_next_batch();
  void close_batch();
  void clear_batches();
  void refill();
  void pop_spilled();
  void end_spill();

  kafka::Partition partition_;
  std::unique_ptr<kafka::FetchQueue> own_queue_;
  kafka::FetchQueue& queue_;
  std::unique_ptr<kafka::Fetcher> fetcher_;
  kafka::RecordBatches batches_;  // About kBatchRecords in all. They are freed together, once the last has been read.
  std::size_t head_ = 0;
  std::span<const kafka::Record> unread_;  // Of the batch at `head_`, once that is open.
  std::size_t held_records_ = 0;           // In `batches_`, where an empty batch counts as one.
  std::size_t held_bytes_ = 0;
  FetchBudget::Holding holding_;
  std::unique_ptr<SpilledRecords> spilled_;  // Never empty. With it there is no fetcher, and no batch.
  std::int64_t spilled_end_ = 0;             // Past its last record, and the markers that were fetched with that.
  RecordViewer viewer_;
  std::optional<topology::InputRecord> front_;
  std::int64_t offset_;
  std::int64_t known_end_;
  std::optional<std::int64_t> readable_end_;  // The high watermark when the stable end was reached.
  std::size_t taken_bytes_ = 0;
  bool held_;
};

}  // namespace millrace::runtime
