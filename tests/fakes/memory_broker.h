#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "common/kafka/cluster.h"
#include "tests/fakes/virtual_time.h"

namespace millrace::fakes {

struct StoredRecord {
  std::optional<std::string> key;
  std::optional<std::string> value;
  Millis timestamp = 0;
  std::vector<std::pair<std::string, std::optional<std::string>>> headers;
};

struct ProducerId {
  int id = -1;  // Negative for a producer that is not transactional.
  int epoch = 0;
};

// Where the group's offsets are. Its transactions and markers work as any other partition's.
inline const kafka::Partition kOffsetsPartition{"__consumer_offsets", 0};

// A producer meets this while the last transaction's markers are on their way.
inline constexpr kafka::ErrorCode kConcurrentTransactions = 51;

// A Kafka cluster in memory, with the first transaction protocol: an epoch lasts for all of a producer's transactions,
// and a partition checks that it has been added to the open one. It has one consumer group. Requests take effect at
// once, and return 0 or the broker's error; only markers and time-outs take time. Nothing is ever freed, so views of
// its records stay valid.
class MemoryBroker final : public kafka::ClusterQueries {
 public:
  enum class Fate : std::uint8_t { kOpen, kCommitted, kAborted, kMarker };
  struct Entry {
    StoredRecord record;
    Fate fate = Fate::kCommitted;
    int producer = -1;
  };

  // One partition.
  struct Log {
    std::deque<Entry> entries;  // By offset.
    std::int64_t start = 0;
    std::map<int, std::int64_t> open;  // By producer: where its open transaction begins.
    std::map<std::tuple<int, int, std::int64_t>, std::int64_t> batch_ends;  // By producer, epoch and sequence.
    std::vector<const std::function<void()>*> watchers;                     // Called after each write.

    [[nodiscard]] std::int64_t high_watermark() const { return std::ssize(entries); }
    [[nodiscard]] std::int64_t stable_end() const;
  };

  // What a committed transaction wrote.
  struct Contents {
    int producer = 0;
    std::set<kafka::Partition> partitions;  // Those that have records of it, and kOffsetsPartition if it has offsets.
    std::set<kafka::Partition> offsets;
  };

  // A test's say in what happens.
  struct Hooks {
    // How long a marker takes; or nothing, to lose it. Only a commit's may be lost.
    std::function<std::optional<Millis>(const kafka::Partition&, const Contents&, bool commit)> marker_delay;
    // A marker has ended the producer's open transaction in that partition.
    std::function<void(const kafka::Partition&, int producer, bool commit)> on_marker;
    std::function<void(const std::string& transactional_id)> on_timeout;
  };

  explicit MemoryBroker(VirtualTime& time) : time_(time) { create_topic(kOffsetsPartition.topic, 1); }

  Hooks hooks;

  void create_topic(const std::string& name, int partitions);
  // Throws std::out_of_range if there is no such partition.
  [[nodiscard]] Log& log(const kafka::Partition& partition);
  // Those that a consumer would get, and those that have been deleted since.
  [[nodiscard]] std::vector<const StoredRecord*> committed_records(const kafka::Partition& partition);
  // When it was last written to.
  [[nodiscard]] Millis changed_at() const { return changed_at_; }
  [[nodiscard]] bool has_open_transactions() const;

  std::map<std::string, kafka::TopicIdentity> describe_topics(const std::set<std::string>& names) override;
  std::set<std::string> topic_names() override;
  std::map<std::string, kafka::TopicConfig> topic_configs(const std::set<std::string>& /*names*/) override {
    return {};
  }
  kafka::Offsets list_offsets(const std::set<kafka::Partition>& partitions, kafka::Boundary boundary) override;
  kafka::CommittedOffsets committed_offsets(const std::string& group, const std::set<kafka::Partition>& partitions,
                                            bool stable = true) override;
  void delete_records_before(const kafka::Offsets& offsets) override;

  // InitProducerId. It fences earlier producers at once, and aborts their open transaction. Empty until that
  // transaction's markers have been written: ask again.
  std::optional<ProducerId> init_producer(const std::string& transactional_id, Millis transaction_timeout_ms);
  // The id of a producer that is idempotent and not transactional.
  int new_plain_producer() { return --last_plain_producer_; }
  // AddPartitionsToTxn, or for kOffsetsPartition AddOffsetsToTxn.
  kafka::ErrorCode add_partitions(ProducerId producer, const std::set<kafka::Partition>& partitions);
  // A batch that comes again is not appended again. `end_offset` is set past it.
  kafka::ErrorCode produce(ProducerId producer, const kafka::Partition& partition, std::int64_t sequence,
                           const std::vector<StoredRecord>& records, std::int64_t& end_offset);
  // TxnOffsetCommit.
  kafka::ErrorCode commit_offsets(ProducerId producer, const kafka::CommittedOffsets& offsets);
  // EndTxn. It returns before the markers are written.
  kafka::ErrorCode end_transaction(ProducerId producer, bool commit);

  // Without a transaction.
  void append(const kafka::Partition& partition, StoredRecord record);
  // As `kafka-consumer-groups --reset-offsets`.
  void set_offset(const kafka::Partition& partition, std::int64_t offset) { offsets_[partition] = {offset}; }
  // As `kafka-transactions.sh abort`, for a transaction whose marker was lost.
  void abort_hanging(const kafka::Partition& partition, int producer) { write_marker(partition, producer, false); }
  [[nodiscard]] const std::string& transactional_id(int producer) const { return transactions_.at(producer).id; }

 private:
  // The coordinator's state of one transactional id.
  struct Transaction {
    std::string id;
    int epoch = 0;
    Millis timeout_ms = 0;
    std::set<kafka::Partition> partitions;  // Empty unless one is open.
    Contents contents;
    std::size_t markers_due = 0;
    std::optional<bool> last_committed;
    std::uint64_t number = 0;  // Of transactions that have begun.
  };

  [[nodiscard]] kafka::ErrorCode verify(ProducerId producer, const kafka::Partition& partition) const;
  void finish(int producer, bool commit);
  void write_marker(const kafka::Partition& partition, int producer, bool commit);
  void note_change(const Log& log);

  VirtualTime& time_;
  std::map<std::string, std::deque<Log>> topics_;
  std::deque<Transaction> transactions_;  // By producer id.
  kafka::CommittedOffsets offsets_;
  std::map<int, kafka::CommittedOffsets> pending_offsets_;  // By producer.
  int last_plain_producer_ = -1;
  Millis changed_at_ = 0;
};

}  // namespace millrace::fakes
