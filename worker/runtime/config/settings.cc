#include "worker/runtime/config/settings.h"

#include <algorithm>

#include "common/kafka/consumer.h"
#include "worker/assignment/control_record.h"

namespace millrace::runtime {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
constexpr std::size_t kCodeAndThreads = 48 * kMiB;

// Later layers win.
kafka::Config layered(std::initializer_list<kafka::Config> layers) {
  kafka::Config config;
  for (const kafka::Config& layer : layers) {
    for (const auto& [name, value] : layer) config[name] = value;
  }
  return config;
}

// librdkafka's default back-offs would add seconds to every hand-over.
kafka::Config connection(const WorkerOptions& options) {
  const kafka::Config tuning{{"bootstrap.servers", options.bootstrap_servers},
                             {"client.id", options.application_id + "-" + options.name},
                             {"allow.auto.create.topics", "false"},
                             {"enable.metrics.push", "false"},
                             {"socket.keepalive.enable", "true"},
                             {"retry.backoff.ms", "10"},
                             {"retry.backoff.max.ms", "250"},
                             // A new client also waits half of this between its first two connections.
                             {"reconnect.backoff.ms", "20"},
                             {"reconnect.backoff.max.ms", "1000"},
                             {"topic.metadata.refresh.fast.interval.ms", "20"}};
  return layered({tuning, options.security_config});
}

kafka::Config reading() {
  return {{"isolation.level", "read_committed"},
          {"enable.partition.eof", "true"},
          {"enable.auto.commit", "false"},
          {"enable.auto.offset.store", "false"},
          {"fetch.error.backoff.ms", "50"}};
}

kafka::Config transactions(const std::string& id, Millis timeout_ms) {
  if (id.empty()) return {};
  return {{"transactional.id", id}, {"transaction.timeout.ms", std::to_string(timeout_ms)}};
}

}  // namespace

MemoryBudget budget_memory(std::size_t limit_bytes, int threads, bool has_stores) {
  // The shares leave about a quarter for the allocator's slack, compactions and restores.
  const std::size_t spare = std::max(limit_bytes, kCodeAndThreads + 16 * kMiB) - kCodeAndThreads;
  const std::size_t per_thread = spare / static_cast<std::size_t>(threads);
  return {.stores = spare * 2 / 5,
          .write_buffers = std::clamp(per_thread / 6, kMiB, 64 * kMiB),
          .fetch = std::clamp(per_thread / 256, 64 * kKiB, kMiB),
          .fetched = std::clamp(per_thread / 8, 4 * kMiB, 64 * kMiB),
          .produce_queue = std::clamp(per_thread / (has_stores ? 32 : 8), kMiB, 8 * kMiB),
          .waiting = std::clamp(per_thread / 16, kMiB, 48 * kMiB)};
}

Millis transaction_timeout_ms(const WorkerOptions& options) { return 10'000 + 2 * options.commit_interval_ms; }

kafka::Config admin_config(const WorkerOptions& options) {
  // When an administrative request gets no answer, librdkafka keeps the leaders and the controller that it knows. So
  // leaders are looked up anew when they are next needed, and the controller every 10 s.
  return layered({connection(options),
                  {{"metadata.max.age.ms", "2000"}, {"topic.metadata.refresh.interval.ms", "10100"}},
                  options.producer_config});
}

kafka::Config group_config(const WorkerOptions& options, const std::string& instance) {
  return layered({connection(options),
                  options.consumer_config,
                  {{"client.id", instance},
                   {"group.id", options.application_id},
                   {"group.protocol", "classic"},
                   // The leader then stays the leader through a rebalance.
                   {"partition.assignment.strategy", "cooperative-sticky"},
                   {"session.timeout.ms", std::to_string(options.session_timeout_ms)},
                   // A heartbeat's answer is how members learn that the leader is gone.
                   {"heartbeat.interval.ms", "200"},
                   // Heartbeats are sent only when librdkafka's main thread wakes, and this wakes it.
                   {"statistics.interval.ms", "250"},
                   {"enable.auto.commit", "false"}}});
}

kafka::Config control_consumer_config(const WorkerOptions& options) {
  return layered({connection(options),
                  {{"check.crcs", "true"}},
                  options.consumer_config,
                  reading(),
                  {{"fetch.min.bytes", "1"},
                   {"fetch.wait.max.ms", "500"},
                   {"fetch.queue.backoff.ms", "10"},
                   {"queued.max.messages.kbytes", "1024"},
                   {"auto.offset.reset", "error"}}});
}

kafka::Config control_producer_config(const WorkerOptions& options, const std::string& transactional_id) {
  return layered({connection(options),
                  options.producer_config,
                  {{"linger.ms", "0"},
                   {"acks", "all"},
                   {"max.in.flight", "1"},
                   {"message.max.bytes", std::to_string(assignment::kMaxControlRecordBytes)}},
                  transactions(transactional_id, transaction_timeout_ms(options))});
}

// The limits apply to all topics, so batches must fit the smallest max.message.bytes, and records may reach the
// largest.
ProducerLimits producer_limits(const WorkerOptions& options, const AppTopics& topics) {
  constexpr int kLibrdkafkaMostBytes = 1'000'000'000;
  const auto given = options.producer_config.find("batch.size");
  ProducerLimits limits{.batch_bytes = given != options.producer_config.end() ? std::stoi(given->second) : 512 << 10,
                        .record_bytes = TopicSettings{}.max_batch_bytes};
  const auto fit = [&limits](int max_batch_bytes) {
    limits.batch_bytes = std::min(limits.batch_bytes, max_batch_bytes);
    limits.record_bytes = std::clamp(max_batch_bytes, limits.record_bytes, int{kLibrdkafkaMostBytes});
  };
  for (const auto& [topic, settings] : topics.settings) fit(settings.max_batch_bytes);
  for (const int max_batch_bytes : topics.routed_batch_bytes) fit(max_batch_bytes);
  return limits;
}

kafka::Config data_producer_config(const WorkerOptions& options, const AppTopics& topics, const MemoryBudget& memory,
                                   const std::string& transactional_id, Millis transaction_timeout_ms) {
  const auto [batch, largest] = producer_limits(options, topics);
  // Users cannot override the limits: librdkafka never splits a batch, and a record that it rejects itself would bypass
  // `onError`.
  kafka::Config given = options.producer_config;
  given.erase("message.max.bytes");
  given.erase("batch.size");
  const std::size_t queue_bytes = std::max(memory.produce_queue, static_cast<std::size_t>(largest) + kKiB);
  constexpr std::size_t kBytesPerQueuedRecord = 200;
  return layered({connection(options),
                  // Nobody can read a transaction's records before the commit, which flushes them.
                  {{"linger.ms", transactional_id.empty() ? "5" : "30"},
                   {"batch.size", std::to_string(batch)},
                   {"message.max.bytes", std::to_string(largest)},
                   {"queue.buffering.max.kbytes", std::to_string(queue_bytes / kKiB)},
                   {"queue.buffering.max.messages", std::to_string(memory.produce_queue / kBytesPerQueuedRecord)}},
                  given,
                  {{"enable.idempotence", "true"}},
                  transactions(transactional_id, transaction_timeout_ms)});
}

kafka::Config data_consumer_config(const WorkerOptions& options, const MemoryBudget& memory, FetchQueues queues) {
  const std::size_t share = memory.fetch * 2 / static_cast<std::size_t>(std::max(queues.busy, 2));
  const std::size_t per_queue = std::max(share, kLeastQueueBytes);
  const std::size_t queued_bytes = std::max(share * queues.fetches_each, kLeastQueueBytes);
  return layered({connection(options),
                  {{kafka::kFetchWaitSetting, std::to_string(kLongestFetchWaitMs)},
                   {"fetch.queue.backoff.ms", "2"},
                   {"check.crcs", "true"},
                   // The broker sends a batch that is larger than these all the same.
                   {"message.max.bytes", "1000"},
                   {"fetch.max.bytes", std::to_string(memory.fetch)},
                   {"max.partition.fetch.bytes", std::to_string(per_queue)},
                   {"queued.max.messages.kbytes", std::to_string(queued_bytes / kKiB)},
                   {"queued.min.messages", std::to_string(per_queue / kBytesPerSmallRecord)},
                   {"receive.message.max.bytes", "1000000000"}},
                  // A broker that has a replica selector then names a replica in that zone.
                  options.zone.empty() ? kafka::Config() : kafka::Config{{"client.rack", options.zone}},
                  options.consumer_config,
                  reading(),
                  {{"auto.offset.reset", "error"}}});
}

}  // namespace millrace::runtime
