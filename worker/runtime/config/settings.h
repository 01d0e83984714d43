#pragma once

#include <cstddef>
#include <string>

#include "common/kafka/client.h"
#include "worker/runtime/config/app_topics.h"
#include "worker/runtime/config/options.h"

// How a worker shares out its memory, and sets up its Kafka clients.
namespace millrace::runtime {

// The longest that any one call to the broker blocks.
inline constexpr Millis kRequestTimeoutMs = 5000;

// The longest that the broker may hold a fetch. A partition that is added waits for the fetch in flight, so this is
// part of each hand-over.
inline constexpr Millis kLongestFetchWaitMs = 50;

struct MemoryBudget {
  std::size_t stores = 0;  // RocksDB's block cache and memtables, for the process.
  // These are for each thread.
  std::size_t write_buffers = 0;  // Reaching it brings the commit forward.
  std::size_t fetch = 0;          // One response. Unpacked, it takes many times as much.
  std::size_t fetched = 0;        // Records that are unpacked and not yet processed. More of them go to disk.
  std::size_t produce_queue = 0;
  std::size_t waiting = 0;  // Records that wait for a watermark. More of them go to disk.
};

// Without stores, which leave their share unused, more goes to the produce queue.
MemoryBudget budget_memory(std::size_t limit_bytes, int threads, bool has_stores);

Millis transaction_timeout_ms(const WorkerOptions& options);

kafka::Config admin_config(const WorkerOptions& options);
kafka::Config group_config(const WorkerOptions& options, const std::string& instance);
kafka::Config control_consumer_config(const WorkerOptions& options);

// All that a data producer's configuration takes from the topics.
struct ProducerLimits {
  int batch_bytes = 0;
  int record_bytes = 0;
  bool operator==(const ProducerLimits&) const = default;
};
ProducerLimits producer_limits(const WorkerOptions& options, const AppTopics& topics);

// With an empty `transactional_id`, a plain producer.
kafka::Config control_producer_config(const WorkerOptions& options, const std::string& transactional_id);
kafka::Config data_producer_config(const WorkerOptions& options, const AppTopics& topics, const MemoryBudget& memory,
                                   const std::string& transactional_id, Millis transaction_timeout_ms);

struct FetchQueues {
  int busy = 1;  // How many a consumer may have to fill at a time.
  // How many fetches of large records, which are quickly used up, may wait in each. Small ones are limited by number.
  std::size_t fetches_each = 1;
};

// No queue is full with less, if each record counts as its key and value and kBytesPerSmallRecord.
inline constexpr std::size_t kLeastQueueBytes = std::size_t{32} << 10U;
inline constexpr std::size_t kBytesPerSmallRecord = 100;

// For inputs and changelogs.
kafka::Config data_consumer_config(const WorkerOptions& options, const MemoryBudget& memory, FetchQueues queues);

}  // namespace millrace::runtime
