#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "common/kafka/sink.h"
#include "common/kafka/types.h"
#include "common/kafka/wire/batch_builder.h"
#include "common/kafka/wire/outbox.h"

namespace millrace::kafka::wire {

struct BatchLimits {
  std::size_t batch_bytes = 0;   // Before compression.
  std::size_t record_bytes = 0;  // For a record that is larger than that, and has a batch to itself.
  std::int32_t batch_records = 0;
  std::size_t open_bytes = 0;  // The memory of all batches that are still filling.
};

// A batch that takes no more records, and is not compressed yet.
struct ClosedBatch {
  Partition partition;
  BatchBuilder builder;
  std::vector<EndOffset> ends;
};

// The batches that are filling, one for each partition. Not for several threads at once.
class Accumulator {
 public:
  explicit Accumulator(const BatchLimits& limits) : limits_(limits) {}

  [[nodiscard]] TopicHandle topic(const std::string& name);

  // Batches that it closes are appended to `closed`. `timestamp` takes the place of the record's. Throws Error if
  // the record is too large for any batch.
  void append(const Outgoing& record, Millis timestamp, std::vector<ClosedBatch>& closed);
  void close_all(std::vector<ClosedBatch>& closed) { close_from(0, closed); }

  [[nodiscard]] bool empty() const { return open_.empty(); }
  [[nodiscard]] std::size_t bytes() const { return open_bytes_; }

 private:
  struct Slot {
    BatchBuilder builder;
    std::vector<EndOffset> ends;
    std::size_t last_size = 0;
  };
  struct Topic {
    std::string name;
    std::vector<Slot> slots;  // By partition.
  };

  void append_to_new_batch(Topic& topic, const Outgoing& record, Millis timestamp, std::vector<ClosedBatch>& closed);
  // Closes the batches of at least `least_bytes`, and that of `full`.
  void close_from(std::size_t least_bytes, std::vector<ClosedBatch>& closed, const Slot* full = nullptr);

  BatchLimits limits_;
  std::map<std::string, Topic> topics_;
  std::vector<std::pair<Topic*, int>> open_;  // The partitions that have records.
  std::size_t open_bytes_ = 0;
};

}  // namespace millrace::kafka::wire
