#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "common/base/clock.h"
#include "common/kafka/sink.h"
#include "common/kafka/source.h"
#include "common/kafka/types.h"

// All that the data path asks of Kafka. Threads may share both interfaces.
namespace millrace::kafka {

struct TopicIdentity {
  std::string id;  // Differs once a topic has been deleted and recreated.
  int partitions = 0;
  bool operator==(const TopicIdentity&) const = default;
};

struct TopicConfig {
  Config values;                     // Every setting in force.
  std::set<std::string> overridden;  // Those that the topic has a value of its own for.
  bool operator==(const TopicConfig&) const = default;
};

enum class Boundary : std::uint8_t {
  kStart,
  kStableEnd,      // The last stable offset: before the first open transaction.
  kHighWatermark,  // After every record that was acknowledged, whatever becomes of its transaction.
};

// Every call blocks for a bounded time, and throws Error if any part of it fails.
class ClusterQueries {
 public:
  virtual ~ClusterQueries() = default;

  // Topics that do not exist are left out.
  virtual std::map<std::string, TopicIdentity> describe_topics(const std::set<std::string>& names) = 0;

  // Of every topic that this client may describe.
  virtual std::set<std::string> topic_names() = 0;

  // A topic whose settings this client may not read is left out.
  virtual std::map<std::string, TopicConfig> topic_configs(const std::set<std::string>& names) = 0;

  virtual Offsets list_offsets(const std::set<Partition>& partitions, Boundary boundary) = 0;

  // Partitions without an offset are left out. With `stable`, it fails while an open transaction holds an offset for
  // any of them; without, it gives the offsets from before that transaction.
  virtual CommittedOffsets committed_offsets(const std::string& group, const std::set<Partition>& partitions,
                                             bool stable = true) = 0;

  virtual void delete_records_before(const Offsets& offsets) = 0;
};

// Makes the clients that records pass through. Both calls throw std::invalid_argument for a bad setting.
class Clients {
 public:
  virtual ~Clients() = default;
  [[nodiscard]] virtual std::unique_ptr<Source> make_source(const Config& config) = 0;
  [[nodiscard]] virtual std::unique_ptr<Sink> make_sink(const Config& config, Millis timeout_ms) = 0;

  // Whether its sources size their own fetches, within one budget for all their queues. They ignore FetchLimits, and a
  // queue costs nothing while it is empty, so each partition can have its own.
  [[nodiscard]] virtual bool paces_fetches() const { return false; }
};

// Those on librdkafka.
Clients& librdkafka_clients();

}  // namespace millrace::kafka
