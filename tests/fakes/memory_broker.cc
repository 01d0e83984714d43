#include "tests/fakes/memory_broker.h"

#include <algorithm>

namespace millrace::fakes {

using kafka::ErrorCode;
using kafka::Partition;

std::int64_t MemoryBroker::Log::stable_end() const {
  std::int64_t end = high_watermark();
  for (const auto& [producer, first] : open) end = std::min(end, first);
  return std::max(end, start);
}

void MemoryBroker::create_topic(const std::string& name, int partitions) {
  topics_[name].resize(static_cast<std::size_t>(partitions));
}

MemoryBroker::Log& MemoryBroker::log(const Partition& partition) {
  return topics_.at(partition.topic).at(static_cast<std::size_t>(partition.index));
}

std::vector<const StoredRecord*> MemoryBroker::committed_records(const Partition& partition) {
  const Log& all = log(partition);
  std::vector<const StoredRecord*> records;
  for (std::size_t offset = 0, end = static_cast<std::size_t>(all.stable_end()); offset < end; ++offset) {
    if (all.entries[offset].fate == Fate::kCommitted) records.push_back(&all.entries[offset].record);
  }
  return records;
}

bool MemoryBroker::has_open_transactions() const {
  return std::ranges::any_of(topics_, [](const auto& topic) {
    return std::ranges::any_of(topic.second, [](const Log& log) { return !log.open.empty(); });
  });
}

std::map<std::string, kafka::TopicIdentity> MemoryBroker::describe_topics(const std::set<std::string>& names) {
  std::map<std::string, kafka::TopicIdentity> found;
  for (const std::string& name : names) {
    const auto topic = topics_.find(name);
    if (topic != topics_.end()) found[name] = {"id-of-" + name, static_cast<int>(topic->second.size())};
  }
  return found;
}

std::set<std::string> MemoryBroker::topic_names() {
  std::set<std::string> names;
  for (const auto& [name, logs] : topics_) names.insert(name);
  return names;
}

kafka::Offsets MemoryBroker::list_offsets(const std::set<Partition>& partitions, kafka::Boundary boundary) {
  kafka::Offsets offsets;
  for (const Partition& partition : partitions) {
    const Log& found = log(partition);
    const std::int64_t end = boundary == kafka::Boundary::kStableEnd ? found.stable_end() : found.high_watermark();
    offsets.emplace_hint(offsets.end(), partition, boundary == kafka::Boundary::kStart ? found.start : end);
  }
  return offsets;
}

kafka::CommittedOffsets MemoryBroker::committed_offsets(const std::string& group, const std::set<Partition>& partitions,
                                                        bool stable) {
  kafka::CommittedOffsets found;
  for (const Partition& partition : partitions) {
    const auto holds_it = [&](const auto& pending) { return pending.second.contains(partition); };
    if (stable && std::ranges::any_of(pending_offsets_, holds_it)) {
      throw kafka::Error(kafka::kUnstableOffsetCommit, "read the offsets of group " + group);
    }
    if (const auto offset = offsets_.find(partition); offset != offsets_.end()) found.insert(found.end(), *offset);
  }
  return found;
}

void MemoryBroker::delete_records_before(const kafka::Offsets& offsets) {
  for (const auto& [partition, offset] : offsets) {
    Log& found = log(partition);
    if (offset > found.high_watermark()) throw kafka::Error(kafka::kOffsetOutOfRange, "delete records");
    found.start = std::max(found.start, offset);
  }
}

std::optional<ProducerId> MemoryBroker::init_producer(const std::string& transactional_id,
                                                      Millis transaction_timeout_ms) {
  const auto id =
      static_cast<int>(std::ranges::find(transactions_, transactional_id, &Transaction::id) - transactions_.begin());
  if (id == std::ssize(transactions_)) transactions_.push_back({transactional_id});
  Transaction& transaction = transactions_.at(id);
  ++transaction.epoch;
  if (!transaction.partitions.empty()) finish(id, false);
  if (transaction.markers_due > 0) return std::nullopt;
  transaction.timeout_ms = transaction_timeout_ms;
  transaction.last_committed.reset();
  return ProducerId{id, transaction.epoch};
}

ErrorCode MemoryBroker::add_partitions(ProducerId producer, const std::set<Partition>& partitions) {
  Transaction& transaction = transactions_.at(producer.id);
  if (producer.epoch != transaction.epoch) return kafka::kFenced;
  if (transaction.markers_due > 0) return kConcurrentTransactions;
  if (transaction.partitions.empty()) {
    transaction.contents = {producer.id};
    time_.after(transaction.timeout_ms, [this, &transaction, id = producer.id, number = ++transaction.number] {
      if (transaction.number != number || transaction.partitions.empty()) return;
      ++transaction.epoch;
      finish(id, false);
      if (hooks.on_timeout) hooks.on_timeout(transaction.id);
    });
  }
  transaction.partitions.insert(partitions.begin(), partitions.end());
  return 0;
}

ErrorCode MemoryBroker::verify(ProducerId producer, const Partition& partition) const {
  const Transaction& transaction = transactions_.at(producer.id);
  if (producer.epoch != transaction.epoch) return kafka::kFenced;
  return transaction.partitions.contains(partition) ? 0 : kafka::kInvalidTransactionState;
}

ErrorCode MemoryBroker::produce(ProducerId producer, const Partition& partition, std::int64_t sequence,
                                const std::vector<StoredRecord>& records, std::int64_t& end_offset) {
  Log& target = log(partition);
  const std::tuple batch(producer.id, producer.epoch, sequence);
  if (const auto seen = target.batch_ends.find(batch); seen != target.batch_ends.end()) {
    end_offset = seen->second;
    return 0;
  }
  const bool transactional = producer.id >= 0;
  if (transactional) {
    if (const ErrorCode refusal = verify(producer, partition)) return refusal;
    target.open.try_emplace(producer.id, target.high_watermark());
    transactions_.at(producer.id).contents.partitions.insert(partition);
  }
  for (const StoredRecord& record : records)
    target.entries.push_back({record, transactional ? Fate::kOpen : Fate::kCommitted, producer.id});
  end_offset = target.batch_ends[batch] = target.high_watermark();
  note_change(target);
  return 0;
}

ErrorCode MemoryBroker::commit_offsets(ProducerId producer, const kafka::CommittedOffsets& offsets) {
  if (const ErrorCode refusal = verify(producer, kOffsetsPartition)) return refusal;
  Log& target = log(kOffsetsPartition);
  target.open.try_emplace(producer.id, target.high_watermark());
  Contents& contents = transactions_.at(producer.id).contents;
  contents.partitions.insert(kOffsetsPartition);
  for (const auto& [partition, offset] : offsets) {
    pending_offsets_[producer.id][partition] = offset;
    contents.offsets.insert(partition);
  }
  note_change(target);
  return 0;
}

ErrorCode MemoryBroker::end_transaction(ProducerId producer, bool commit) {
  const Transaction& transaction = transactions_.at(producer.id);
  if (producer.epoch != transaction.epoch) return kafka::kFenced;
  if (!transaction.partitions.empty()) {
    finish(producer.id, commit);
    return 0;
  }
  // It is taken for a retry of the last one.
  if (transaction.last_committed != commit) return kafka::kInvalidTransactionState;
  return transaction.markers_due > 0 ? kConcurrentTransactions : 0;
}

void MemoryBroker::append(const Partition& partition, StoredRecord record) {
  Log& target = log(partition);
  target.entries.push_back({std::move(record)});
  note_change(target);
}

void MemoryBroker::finish(int producer, bool commit) {
  Transaction& transaction = transactions_.at(producer);
  transaction.last_committed = commit;
  for (const Partition& partition : std::exchange(transaction.partitions, {})) {
    const std::optional<Millis> delay =
        hooks.marker_delay ? hooks.marker_delay(partition, transaction.contents, commit) : 0;
    if (!delay) continue;
    ++transaction.markers_due;
    time_.after(*delay, [this, &transaction, partition, producer, commit] {
      --transaction.markers_due;
      write_marker(partition, producer, commit);
    });
  }
}

// A marker ends whatever the producer has open in the partition, also from a transaction whose own marker was lost.
void MemoryBroker::write_marker(const Partition& partition, int producer, bool commit) {
  Log& target = log(partition);
  const auto open = target.open.extract(producer);
  for (auto entry = open ? target.entries.begin() + open.mapped() : target.entries.end(); entry != target.entries.end();
       ++entry) {
    if (entry->producer == producer) entry->fate = commit ? Fate::kCommitted : Fate::kAborted;
  }
  if (open && partition == kOffsetsPartition) {
    const auto pending = pending_offsets_.extract(producer);
    if (commit && pending) {
      for (const auto& [input, offset] : pending.mapped()) offsets_[input] = offset;
    }
  }
  target.entries.push_back({.fate = Fate::kMarker});
  note_change(target);
  if (open && hooks.on_marker) hooks.on_marker(partition, producer, commit);
}

void MemoryBroker::note_change(const Log& log) {
  changed_at_ = time_.now();
  for (const std::function<void()>* watcher : log.watchers) (*watcher)();
}

}  // namespace millrace::fakes
