#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "common/base/bytes.h"
#include "common/kafka/wire/batch_format.h"
#include "common/kafka/wire/batch_reader.h"
#include "common/kafka/wire/produce_errors.h"
#include "common/kafka/wire/produce_messages.h"

namespace millrace::kafka::wire {

// What brokers do with one producer's requests: leaders, sequence numbers, epochs and transactions.
class ModelCluster {
 public:
  static constexpr int kPartitions = 4;

  struct Log {
    std::vector<std::string> committed;  // Values. Without transactions, all of them.
    std::vector<std::string> pending;
    std::int64_t end = 0;
    std::int16_t epoch = -1;  // Negative while the broker does not know the producer, and takes any sequence.
    std::int32_t next_sequence = 0;
    std::deque<std::pair<std::int32_t, std::int64_t>> recent;  // The last batches' sequences and offsets.
  };

  ModelCluster(TransactionProtocol protocol, int brokers) : protocol_(protocol) {
    for (int node = 0; node < brokers; ++node) metadata.brokers[node] = {};
    for (int i = 0; i < kPartitions; ++i) metadata.topics["t"].partitions.push_back({i % brokers, 0});
  }

  Answer serve(NodeId node, const Sender& sender, const Message& message) {
    if (std::holds_alternative<FindCoordinator>(message)) return {.coordinator = coordinator};
    if (const auto* produce = std::get_if<Produce>(&message)) {
      Answer answer;
      for (const Produce::Part& part : produce->parts) answer.partitions.push_back(append(node, sender, part));
      return answer;
    }
    if (node != coordinator && !sender.transactional_id.empty()) return {.error = kNotCoordinator};
    if (std::holds_alternative<InitProducerId>(message)) {
      fence();
      return {.producer = {1, epoch_}, .offered = protocol_};
    }
    if (const auto* end = std::get_if<EndTxn>(&message)) return end_transaction(sender, end->commits);
    if (sender.producer.epoch != epoch_) return {.error = kProducerFenced};
    if (const auto* add = std::get_if<AddPartitionsToTxn>(&message)) {
      for (const Partition& partition : add->partitions) joined_.insert(partition.index);
    } else if (const auto* commit = std::get_if<TxnOffsetCommit>(&message)) {
      if (!join(sender, kOffsets)) return {.error = kInvalidTransactionState};
      for (const auto& [partition, committed] : commit->offsets) pending_offsets_[partition] = committed.offset;
    } else {
      joined_.insert(kOffsets);
    }
    return {};
  }

  void fence() {
    ++epoch_;
    finish(false);
    last_end_.reset();
  }

  [[nodiscard]] bool has_open_transaction() const { return !joined_.empty(); }

  Metadata metadata;
  NodeId coordinator = 0;
  std::map<int, Log> logs;
  Offsets offsets;

 private:
  static constexpr int kOffsets = -1;

  bool join(const Sender& sender, int partition) {
    if (sender.protocol == TransactionProtocol::kSecond) joined_.insert(partition);
    return joined_.contains(partition);
  }

  PartitionAnswer append(NodeId node, const Sender& sender, const Produce::Part& part) {
    const auto refuse = [&](ErrorCode error) { return PartitionAnswer{part.partition, error}; };
    if (metadata.partition("t", part.partition.index).leader != node) return refuse(kNotLeaderOrFollower);
    std::string_view bytes = part.batch->view();
    const auto epoch = read_big_endian<std::int16_t>(bytes.substr(batch_format::kProducerEpochAt));
    const auto sequence = read_big_endian<std::int32_t>(bytes.substr(batch_format::kBaseSequenceAt));
    const Batch batch = take_batch(bytes).value();
    check_crc(batch);
    if (batch.transactional && epoch != epoch_) return refuse(kInvalidProducerEpoch);
    if (batch.transactional && !join(sender, part.partition.index)) return refuse(kInvalidTransactionState);

    Log& log = logs[part.partition.index];
    if (log.epoch == epoch) {
      for (const auto& [first, offset] : log.recent) {
        if (first == sequence) return {part.partition, kNoError, offset};
      }
    }
    if (log.epoch >= 0 && sequence != (log.epoch == epoch ? log.next_sequence : 0)) return refuse(kOutOfOrderSequence);
    if (log.epoch != epoch) log.recent.clear();
    log.epoch = epoch;
    log.next_sequence = sequence + batch.record_count;
    log.recent.emplace_back(sequence, log.end);
    if (log.recent.size() > 5) log.recent.pop_front();
    std::vector<Record> records;
    read_records(batch, batch.body, 0, records);
    for (const Record& record : records)
      (batch.transactional ? log.pending : log.committed).emplace_back(*record.value);
    log.end += batch.record_count;
    return {part.partition, kNoError, log.end - batch.record_count};
  }

  Answer end_transaction(const Sender& sender, bool commits) {
    const bool bumps = sender.protocol == TransactionProtocol::kSecond;
    const bool is_repeat = joined_.empty() && last_end_ == commits && sender.producer.epoch == epoch_ - (bumps ? 1 : 0);
    if (is_repeat) return {.producer = {1, epoch_}};
    if (sender.producer.epoch != epoch_) return {.error = kProducerFenced};
    if (joined_.empty()) return {.error = kInvalidTransactionState};
    finish(commits);
    last_end_ = commits;
    if (bumps) ++epoch_;
    return {.producer = {1, epoch_}};
  }

  void finish(bool commits) {
    for (auto& [index, log] : logs) {
      if (commits) log.committed.insert(log.committed.end(), log.pending.begin(), log.pending.end());
      log.pending.clear();
    }
    if (commits) {
      for (const auto& [partition, offset] : pending_offsets_) offsets[partition] = offset;
    }
    pending_offsets_.clear();
    joined_.clear();
  }

  TransactionProtocol protocol_;
  std::int16_t epoch_ = -1;
  std::set<int> joined_;
  Offsets pending_offsets_;
  std::optional<bool> last_end_;
};

}  // namespace millrace::kafka::wire
