#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/base/wakeup.h"
#include "common/kafka/record_batch.h"
#include "common/kafka/types.h"

// The reading side of the data path, under read_committed. A source, its queues and its fetchers are for one thread,
// and each must outlive what it makes.
namespace millrace::kafka {

// Reads one partition into a queue for as long as it lives, and gives each record once. It needs no group, so a change
// of membership never interrupts it. What it has fetched and nobody has taken is dropped by the next `take`.
class Fetcher {
 public:
  virtual ~Fetcher() = default;

  // Past all that `FetchQueue::take` has returned, and past the transaction markers among it. Negative before the
  // first.
  [[nodiscard]] virtual std::int64_t position() const = 0;

  // As of the last fetch. Negative before the first.
  [[nodiscard]] virtual std::int64_t high_watermark() const = 0;
};

using RecordBatches = std::vector<std::unique_ptr<RecordBatch>>;

// Where fetched records wait. Fetching for its partitions pauses while it holds its share of what the source's
// `queued.*` settings allow, so a queue is also the unit of back-pressure.
class FetchQueue {
 public:
  virtual ~FetchQueue() = default;

  // A source may have only one fetcher at a time for each partition.
  [[nodiscard]] virtual std::unique_ptr<Fetcher> fetch(const Partition& partition, std::int64_t offset) = 0;

  // Appends batches until they have about `most` records, or fewer if they are large, without waiting. Throws Error for
  // a partition that cannot be read; records may then have been dropped, so all the queue's fetchers must be replaced.
  virtual void take(std::size_t most, RecordBatches& out) = 0;

  // The records that wait. An empty batch counts as one.
  [[nodiscard]] virtual std::size_t length() const = 0;
  // The wakeup is signalled only when an empty queue gets something, so ask this before sleeping.
  [[nodiscard]] bool has_more() const { return length() > 0; }

  // An estimate of one record's memory, which may go by those that were last taken.
  [[nodiscard]] virtual std::size_t record_bytes() const = 0;

  struct Weight {
    std::size_t waiting_bytes = 0;
    std::uint64_t received_bytes = 0;  // Of all that have ever come in.
  };
  virtual Weight weigh() = 0;
  // Otherwise `weigh` goes by `record_bytes`.
  [[nodiscard]] virtual bool weighs_exactly() const { return false; }
};

// What a source's fetches have brought.
struct FetchUsage {
  std::size_t waiting_bytes = 0;  // The memory of what is in the queues now.
  // The rest are since the last reading.
  std::size_t response_bytes = 0;  // On the wire, of the responses that have been unpacked.
  std::size_t largest_response = 0;
  std::size_t received_bytes = 0;  // The memory of what has come into the queues.
  bool taken = false;              // Whether anything was taken from them.
};

// The settings that FetchLimits overrides.
inline constexpr const char* kFetchWaitSetting = "fetch.wait.max.ms";
inline constexpr const char* kFetchBytesSetting = "fetch.max.bytes";

struct FetchLimits {
  std::optional<Millis> wait_ms;  // Empty leaves the setting as it is.
  std::optional<std::size_t> fetch_bytes;
  // Responses are unpacked while those that no `usage` has covered are smaller than this on the wire. One that has to
  // wait signals the queues' wakeup.
  std::size_t allowed_bytes = 0;
};

// A consumer that is given its partitions and offsets.
class Source {
 public:
  virtual ~Source() = default;

  // Learns the topic's leaders now, so that the first fetch need not wait. Only before the first fetcher. Throws Error.
  virtual void look_up(const std::string& topic, Millis timeout_ms) = 0;

  // `wakeup` must outlive it, and is the same for all of a source's queues.
  [[nodiscard]] virtual std::unique_ptr<FetchQueue> make_queue(Wakeup& wakeup) = 0;

  // Call both at each turn of the thread, or fetching stalls. `usage` throws Error once the source cannot go on.
  virtual FetchUsage usage() = 0;
  virtual void limit(const FetchLimits& limits) = 0;
};

}  // namespace millrace::kafka
