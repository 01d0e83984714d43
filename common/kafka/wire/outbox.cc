#include "common/kafka/wire/outbox.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <limits>

#include "common/kafka/error_text.h"
#include "common/kafka/wire/batch_builder.h"
#include "common/kafka/wire/produce_errors.h"

namespace millrace::kafka::wire {
namespace {

// A broker that has forgotten a producer takes any sequence number, so a batch could overtake a failed one. It forgets
// after a day by default; within this time of a write it surely has not.
constexpr Millis kRememberedMs = 60'000;

std::string writing_to(const Partition& partition) {
  return fmt::format("write to topic {} partition {}", partition.topic, partition.index);
}

}  // namespace

void Outbox::add(OutgoingBatch batch, Millis now) {
  unconfirmed_.insert(unconfirmed_.end(), added_);
  queues_[batch.partition].entries.push_back(
      {std::make_shared<ByteBuffer>(std::move(batch.bytes)), batch.records, std::move(batch.ends), added_++, now});
}

std::vector<Partition> Outbox::outsiders() const {
  std::vector<Partition> found;
  for (const auto& [partition, queue] : queues_) {
    if (!queue.joined && !queue.entries.empty()) found.push_back(partition);
  }
  return found;
}

void Outbox::join(std::span<const Partition> partitions) {
  for (const Partition& partition : partitions) queues_.at(partition).joined = true;
}

bool Outbox::outsiders_are_sent_to(NodeId node) const {
  return std::ranges::all_of(queues_, [node](const auto& each) {
    const Queue& queue = each.second;
    return queue.joined || queue.entries.empty() || (queue.in_flight > 0 && queue.node == node);
  });
}

void Outbox::next_transaction(ProducerId before, ProducerId after) {
  if (before.id != after.id) queues_.clear();
  for (auto& [partition, queue] : queues_) {
    queue.joined = false;
    if (before != after) queue.next_sequence = 0;
  }
}

NodeId Outbox::find_leader(const Partition& partition, Queue& queue, const Metadata& metadata) {
  const NodeId leader = metadata.partition(partition.topic, partition.index).leader;
  if (leader >= 0) return leader;
  const auto topic = metadata.topics.find(partition.topic);
  const ErrorCode error = topic == metadata.topics.end() ? kNoError : topic->second.error;
  if (error != kNoError && remedy_for(error) == Remedy::kNone) throw Error(error, writing_to(partition));
  queue.problem = error == kUnknownTopicOrPartition ? "the topic does not exist" : "it has no leader";
  wants_metadata_ = true;
  return -1;
}

// After a failure, all that is in flight comes back first, and then batches go one at a time until one is written.
Outbox::Entry* Outbox::next_to_send(Queue& queue, NodeId leader, Millis now) {
  const bool is_remembered = queue.written_at && now - *queue.written_at < kRememberedMs;
  const bool may_follow = queue.failures == 0 && queue.node == leader && is_remembered;
  if (leader < 0 || now < queue.retry_at || (queue.in_flight > 0 && !may_follow)) return nullptr;
  for (std::size_t i = 0; i < std::min(queue.entries.size(), kMaxInFlight); ++i) {
    Entry& entry = queue.entries[i];
    if (entry.stage == Stage::kNew || entry.stage == Stage::kFailed) return &entry;
  }
  return nullptr;
}

void Outbox::take_calls(const Sender& sender, const Metadata& metadata, Millis now, std::vector<Call>& out) {
  const bool transactional = !sender.transactional_id.empty();
  // The coordinator takes one broker's new partitions at a time, and a broker that it turns away sleeps for 20 ms.
  std::optional<NodeId> joining;
  std::map<NodeId, std::vector<Queues::value_type*>> by_leader;
  for (auto& each : queues_) {
    auto& [partition, queue] = each;
    if (queue.entries.empty()) continue;
    if (!queue.joined && queue.in_flight > 0) joining = queue.node;
    by_leader[find_leader(partition, queue, metadata)].push_back(&each);
  }

  for (auto& [leader, led] : by_leader) {
    // The oldest batches first, or a partition that is late in the alphabet might never fit into a request.
    std::ranges::sort(led, {}, [](const auto* each) { return each->second.entries.front().number; });
    while (requests_in_flight_[leader] < kMaxInFlight) {
      Produce request{.timeout_ms = timeout_ms_};
      std::size_t bytes = 0;
      for (auto* each : led) {
        auto& [partition, queue] = *each;
        const bool joins = transactional && !queue.joined;
        if (joins && (sender.protocol == TransactionProtocol::kFirst || joining.value_or(leader) != leader)) continue;
        Entry* entry = next_to_send(queue, leader, now);
        if (entry == nullptr || (bytes > 0 && bytes + entry->bytes->size() > kMaxRequestBytes)) continue;
        if (entry->stage == Stage::kNew) {
          stamp_batch(entry->bytes->span(), sender.producer, queue.next_sequence, transactional);
          queue.next_sequence = sequence_after(queue.next_sequence, entry->records);
        }
        if (joins) joining = leader;
        entry->stage = Stage::kInFlight;
        queue.node = leader;
        ++queue.in_flight;
        bytes += entry->bytes->size();
        request.parts.push_back({partition, entry->bytes});
      }
      if (request.parts.empty()) break;
      std::ranges::sort(request.parts, {}, &Produce::Part::partition);
      ++requests_in_flight_[leader];
      out.push_back({leader, std::move(request)});
    }
  }
}

void Outbox::on_answer(const Call& call, const Answer& answer, Millis now) {
  --requests_in_flight_.at(call.node);
  std::vector<const PartitionAnswer*> sorted;
  sorted.reserve(answer.partitions.size());
  for (const PartitionAnswer& each : answer.partitions) sorted.push_back(&each);
  std::ranges::sort(sorted, {}, &PartitionAnswer::partition);
  for (const Produce::Part& part : std::get<Produce>(call.message).parts) {
    if (answer.error != kNoError) {
      settle(part, {.error = answer.error, .cause = answer.cause}, now);
      continue;
    }
    const auto found = std::ranges::lower_bound(sorted, part.partition, {}, &PartitionAnswer::partition);
    if (found == sorted.end() || (*found)->partition != part.partition) throw Malformed("it leaves out a partition");
    settle(part, **found, now);
  }
}

void Outbox::settle(const Produce::Part& part, const PartitionAnswer& answer, Millis now) {
  Queue& queue = queues_.at(part.partition);
  Entry& entry = *std::ranges::find_if(queue.entries, [&](const Entry& each) { return each.bytes == part.batch; });
  --queue.in_flight;
  if (answer.error == kNoError || answer.error == kDuplicateSequence) return confirm(queue, entry, answer, now);

  entry.stage = Stage::kFailed;
  const bool follows_a_failure = &entry != &queue.entries.front();
  if (follows_a_failure && (answer.error == kOutOfOrderSequence || answer.error == kUnknownProducerId)) return;
  const Remedy remedy = remedy_for(answer.error);
  // A batch fails its checksum only if it was damaged on the way. Without a cause, it is an old broker's way to refuse
  // a record that has no key.
  const bool was_damaged = answer.error == kCorruptMessage && !answer.cause.empty();
  if (remedy == Remedy::kNone && !was_damaged) {
    throw Error(reported_as(answer.error), writing_to(part.partition), answer.cause);
  }
  if (remedy == Remedy::kLookUpAndRetry) wants_metadata_ = true;
  if (follows_a_failure) return;
  queue.problem = describe(answer.error, answer.cause);
  queue.retry_at = now + retry_delay_ms(++queue.failures);
}

void Outbox::confirm(Queue& queue, Entry& entry, const PartitionAnswer& answer, Millis now) {
  const bool has_offset = answer.base_offset >= 0 && answer.base_offset < std::numeric_limits<std::int64_t>::max() / 2;
  if (!has_offset && !entry.ends.empty()) {
    throw Error(kRequestUnanswered, writing_to(answer.partition), "the broker has the records, but did not say where");
  }
  for (const auto& [target, records] : entry.ends) {
    const std::atomic_ref end(*target);
    end.store(std::max(end.load(std::memory_order_relaxed), answer.base_offset + records), std::memory_order_relaxed);
  }
  entry.stage = Stage::kWritten;
  queue.joined = true;
  queue.written_at = now;
  // One that is written behind a failed one stays: only the broker's answer to a repeat shows that none is missing.
  while (!queue.entries.empty() && queue.entries.front().stage == Stage::kWritten) {
    freed_bytes_ += queue.entries.front().bytes->capacity();
    unconfirmed_.erase(queue.entries.front().number);
    queue.entries.pop_front();
    queue.failures = 0;
    queue.problem.clear();
  }
}

void Outbox::check_deadline(Millis not_before, Millis now) const {
  const Queues::value_type* late = nullptr;
  for (const auto& each : queues_) {
    const Queue& queue = each.second;
    if (queue.entries.empty() || now <= std::max(queue.entries.front().since, not_before) + timeout_ms_) continue;
    // Others may only have waited for the one that has a problem.
    if (late == nullptr || (late->second.problem.empty() && !queue.problem.empty())) late = &each;
  }
  if (late == nullptr) return;
  const std::string& problem = late->second.problem;
  throw Error(kRecordsTimedOut, writing_to(late->first),
              fmt::format("timed out after {} ms: {}", timeout_ms_, problem.empty() ? "no broker answered" : problem));
}

std::optional<Millis> Outbox::next_retry(Millis now) const {
  std::optional<Millis> first;
  for (const auto& [partition, queue] : queues_) {
    if (queue.retry_at > now) first = std::min(first.value_or(queue.retry_at), queue.retry_at);
  }
  return first;
}

}  // namespace millrace::kafka::wire
