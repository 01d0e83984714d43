#include <algorithm>
#include <deque>
#include <memory>
#include <utility>

#include "tests/fakes/memory_clients.h"

namespace millrace::fakes {
namespace {

using kafka::Record;
using Log = MemoryBroker::Log;

constexpr std::size_t kRecordBytes = 400;

class MemoryBatch final : public kafka::RecordBatch {
 public:
  // Of the offsets from `from` up to `to`, which must be stable.
  MemoryBatch(const kafka::Fetcher* fetcher, Log& log, std::int64_t from, std::int64_t to) : RecordBatch(fetcher) {
    for (std::int64_t offset = from; offset < to; ++offset) {
      MemoryBroker::Entry& entry = log.entries[static_cast<std::size_t>(offset)];
      if (entry.fate != MemoryBroker::Fate::kCommitted) continue;
      records_.push_back({entry.record.key, entry.record.value, entry.record.timestamp, offset, &entry.record});
    }
    next_offset_ = to;
    reaches_end_ = to == log.stable_end();
  }

  void read_headers(const Record& record, std::vector<HeaderView>& out) const override {
    out.clear();
    for (const auto& [name, value] : static_cast<const StoredRecord*>(record.origin)->headers)
      out.push_back({name, value});
  }
};

class MemoryFetcher;

// Whole batches are handed over, as a client of the wire protocol would.
class MemoryQueue final : public kafka::FetchQueue {
 public:
  MemoryQueue(MemoryBroker& broker, VirtualTime& time, Network& network, Wakeup& wakeup)
      : broker(broker), time(time), network(network), wakeup_(wakeup) {}

  std::unique_ptr<kafka::Fetcher> fetch(const kafka::Partition& partition, std::int64_t offset) override;
  void take(std::size_t most, kafka::RecordBatches& out) override;
  [[nodiscard]] std::size_t length() const override { return length_; }
  [[nodiscard]] std::size_t record_bytes() const override { return kRecordBytes; }
  Weight weigh() override { return {length_ * kRecordBytes, received_ * kRecordBytes}; }

  // A null batch says that the offset is out of range.
  void push(MemoryFetcher& from, std::unique_ptr<MemoryBatch> batch) {
    if (waiting_.empty()) wakeup_.signal();
    waiting_.push_back({&from, std::move(batch)});
    length_ += waiting_.back().length();
    received_ += waiting_.back().length();
  }

  void forget(const MemoryFetcher& fetcher) {
    for (const Waiting& each : waiting_) length_ -= each.from == &fetcher ? each.length() : 0;
    std::erase_if(waiting_, [&](const Waiting& each) { return each.from == &fetcher; });
  }

  MemoryBroker& broker;
  VirtualTime& time;
  Network& network;

 private:
  struct Waiting {
    MemoryFetcher* from = nullptr;
    std::unique_ptr<MemoryBatch> batch;
    [[nodiscard]] std::size_t length() const { return std::max<std::size_t>(batch ? batch->records().size() : 0, 1); }
  };

  Wakeup& wakeup_;
  std::deque<Waiting> waiting_;  // No more than the broker holds.
  std::size_t length_ = 0;
  std::uint64_t received_ = 0;
};

class MemoryFetcher final : public kafka::Fetcher {
 public:
  MemoryFetcher(MemoryQueue& queue, const kafka::Partition& partition, std::int64_t offset)
      : queue_(queue), partition_(partition), log_(queue.broker.log(partition)), next_(offset) {
    log_.watchers.push_back(&watcher_);
    send_fetch();
  }
  ~MemoryFetcher() override {
    std::erase(log_.watchers, &watcher_);
    queue_.forget(*this);
  }
  MemoryFetcher(const MemoryFetcher&) = delete;
  MemoryFetcher& operator=(const MemoryFetcher&) = delete;

  [[nodiscard]] std::int64_t position() const override { return position_; }
  [[nodiscard]] std::int64_t high_watermark() const override { return high_watermark_; }
  [[nodiscard]] const kafka::Partition& partition() const { return partition_; }
  void note_taken(const MemoryBatch& batch) { position_ = batch.next_offset(); }

 private:
  void send_fetch() {
    in_flight_ = true;
    queue_.time.after(queue_.network.fetch_delay(partition_), [self = std::weak_ptr(self_)] {
      if (const auto alive = self.lock()) (*alive)->receive();
    });
  }

  void fetch_if_behind() {
    if (!in_flight_ && next_ < log_.stable_end()) send_fetch();
  }

  void receive() {
    if (queue_.network.is_down()) return;
    if (next_ < log_.start || next_ > log_.high_watermark()) {
      queue_.push(*this, nullptr);
      return;
    }
    const std::int64_t to = std::max(next_, std::min(next_ + queue_.network.fetch_size(), log_.stable_end()));
    queue_.push(*this, std::make_unique<MemoryBatch>(this, log_, next_, to));
    high_watermark_ = log_.high_watermark();
    next_ = to;
    in_flight_ = false;
    fetch_if_behind();
  }

  MemoryQueue& queue_;
  kafka::Partition partition_;
  Log& log_;
  std::int64_t next_;
  std::int64_t position_ = -1;
  std::int64_t high_watermark_ = -1;
  bool in_flight_ = false;
  const std::function<void()> watcher_ = [this] { fetch_if_behind(); };
  std::shared_ptr<MemoryFetcher*> self_ = std::make_shared<MemoryFetcher*>(this);  // For a fetch that outlives it.
};

std::unique_ptr<kafka::Fetcher> MemoryQueue::fetch(const kafka::Partition& partition, std::int64_t offset) {
  return std::make_unique<MemoryFetcher>(*this, partition, offset);
}

void MemoryQueue::take(std::size_t most, kafka::RecordBatches& out) {
  for (std::size_t taken = 0; taken < most && !waiting_.empty();) {
    Waiting first = std::move(waiting_.front());
    waiting_.pop_front();
    length_ -= first.length();
    taken += first.length();
    if (!first.batch) throw kafka::Error(kafka::kOffsetOutOfRange, "read topic " + first.from->partition().topic);
    first.from->note_taken(*first.batch);
    out.push_back(std::move(first.batch));
  }
}

// Nothing is packed here, so there is nothing to limit.
class MemorySource final : public kafka::Source {
 public:
  MemorySource(MemoryBroker& broker, VirtualTime& time, Network& network)
      : broker_(broker), time_(time), network_(network) {}

  void look_up(const std::string& /*topic*/, Millis /*timeout_ms*/) override {}
  std::unique_ptr<kafka::FetchQueue> make_queue(Wakeup& wakeup) override {
    return std::make_unique<MemoryQueue>(broker_, time_, network_, wakeup);
  }
  kafka::FetchUsage usage() override { return {}; }
  void limit(const kafka::FetchLimits& /*limits*/) override {}

 private:
  MemoryBroker& broker_;
  VirtualTime& time_;
  Network& network_;
};

}  // namespace

std::unique_ptr<kafka::Source> make_memory_source(MemoryBroker& broker, VirtualTime& time, Network& network) {
  return std::make_unique<MemorySource>(broker, time, network);
}

}  // namespace millrace::fakes
