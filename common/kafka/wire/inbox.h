#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "common/base/wakeup.h"
#include "common/kafka/types.h"
#include "common/kafka/wire/byte_buffer.h"

// All that a source's reader and its client's thread share.
namespace millrace::kafka::wire {

class Inbox;

// One fetcher's partition.
struct Feed {
  const Partition partition;
  const std::shared_ptr<Inbox> inbox;
  std::atomic<std::int64_t> high_watermark = -1;
  std::atomic<std::size_t> held_bytes = 0;  // In the inbox.
  bool closed = false;                      // Guarded by the inbox.
};

// Committed batches of one partition, as the broker sent them.
struct Chunk {
  // Batches are grouped up to this size, so that the threads meet rarely and memory is freed as they are read.
  static constexpr std::size_t kBytes = std::size_t{128} << 10U;

  [[nodiscard]] std::size_t weight() const { return batches.capacity() + sizeof(Chunk); }
  [[nodiscard]] std::size_t length() const { return std::max<std::size_t>(records, 1); }

  Feed* feed = nullptr;
  ByteBuffer batches;  // There may be none.
  std::size_t records = 0;
  std::int64_t from = 0;  // Earlier records are not for the reader.
  std::int64_t next_offset = 0;
  bool reaches_end = false;
  std::optional<Error> failure;  // In place of all that.
};

// How full a source is.
struct FetchLevels {
  std::atomic<std::size_t> packed_bytes = 0;  // In all its inboxes.
  // The client's thread has passed over a partition for lack of room, and wants to hear of one that falls to the mark.
  std::atomic<bool> waits_for_room = false;
  std::atomic<std::size_t> low_mark = 0;
  std::atomic<bool> starved = false;  // In its last turn the reader looked for records, and took none.
};

// The chunks of one queue.
class Inbox {
 public:
  Inbox(FetchLevels& levels, Wakeup& wakeup) : levels_(levels), wakeup_(wakeup) {}

  void push(Chunk chunk) {
    const std::scoped_lock lock(mutex_);
    if (chunk.feed->closed) return;
    chunk.feed->held_bytes += chunk.weight();
    levels_.packed_bytes += chunk.weight();
    bytes_ += chunk.weight();
    length_ += chunk.length();
    chunks_.push_back(std::move(chunk));
    if (chunks_.size() == 1) wakeup_.signal();
  }

  std::optional<Chunk> pop() {
    if (length_ == 0) return std::nullopt;
    const std::scoped_lock lock(mutex_);
    Chunk chunk = std::move(chunks_.front());
    chunks_.pop_front();
    release(chunk);
    return chunk;
  }

  // Drops its chunks, and those that are yet to come. Once all its feeds are closed, the wakeup may go.
  void close(Feed& feed) {
    const std::scoped_lock lock(mutex_);
    feed.closed = true;
    for (const Chunk& chunk : chunks_) {
      if (chunk.feed == &feed) release(chunk);
    }
    std::erase_if(chunks_, [&](const Chunk& chunk) { return chunk.feed == &feed; });
  }

  [[nodiscard]] std::size_t length() const { return length_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  void release(const Chunk& chunk) {
    chunk.feed->held_bytes -= chunk.weight();
    levels_.packed_bytes -= chunk.weight();
    bytes_ -= chunk.weight();
    length_ -= chunk.length();
  }

  FetchLevels& levels_;
  Wakeup& wakeup_;
  std::mutex mutex_;
  std::deque<Chunk> chunks_;  // Guarded by mutex_.
  std::atomic<std::size_t> length_ = 0;
  std::atomic<std::size_t> bytes_ = 0;
};

}  // namespace millrace::kafka::wire
