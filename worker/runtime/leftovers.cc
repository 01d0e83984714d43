#include "worker/runtime/leftovers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "common/api/topic_pattern.h"
#include "common/kafka/consumer.h"
#include "worker/engine/progress.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/restore/restore_rules.h"

namespace millrace::runtime {
namespace {

using Partitions = std::set<kafka::Partition>;

Partitions partitions_of(kafka::Admin& admin, std::set<std::string> topics) {
  for (const std::string& name : std::set(topics)) {
    if (!api::TopicPattern::is_name(name)) continue;
    const api::TopicPattern pattern(name);
    topics.erase(name);
    for (const std::string& topic : admin.topic_names()) {
      if (pattern.matches(topic)) topics.insert(topic);
    }
  }
  Partitions partitions;
  for (const auto& [topic, identity] : admin.describe_topics(topics)) {
    for (int index = 0; index < identity.partitions; ++index) partitions.insert({topic, index});
  }
  return partitions;
}

std::set<std::string> inputs_of(const api::TopologyDescription& stored, const std::set<std::string>& subtopologies,
                                bool only_repartitions) {
  std::set<std::string> topics;
  for (const auto& [name, part] : stored.subtopologies) {
    for (const auto& [topic, input] : part.inputs) {
      if (subtopologies.contains(name) && (input.repartition || !only_repartitions)) topics.insert(topic);
    }
  }
  return topics;
}

// Where reading would go on, in the partitions that have more. That may be only transactions' markers.
kafka::Offsets unread_in(kafka::Admin& admin, const std::set<std::string>& topics, const std::string& group) {
  const Partitions partitions = partitions_of(admin, topics);
  if (partitions.empty()) return {};
  kafka::Offsets from = admin.list_offsets(partitions, kafka::Boundary::kStart);
  for (const auto& [partition, committed] : admin.committed_offsets(group, partitions, false)) {
    from[partition] = std::max(from[partition], committed.offset);
  }
  // Last, so that they are past all that those commits wrote.
  const kafka::Offsets ends = admin.list_offsets(partitions, kafka::Boundary::kHighWatermark);
  std::erase_if(from, [&](const auto& start) { return start.second >= ends.at(start.first); });
  return from;
}

// An input of a task whose last commit came in the middle of its work.
std::optional<kafka::Partition> find_busy(kafka::Admin& admin, const api::TopologyDescription& stored,
                                          const std::set<std::string>& subtopologies, const std::string& group) {
  const Partitions partitions = partitions_of(admin, inputs_of(stored, subtopologies, false));
  if (partitions.empty()) return std::nullopt;
  for (const auto& [partition, committed] : admin.committed_offsets(group, partitions, false)) {
    if (topology::decode_progress(progress_in(committed.metadata)).busy) return partition;
  }
  return std::nullopt;
}

std::optional<kafka::Partition> find_record(kafka::Admin& admin, const kafka::Offsets& unread,
                                            const WorkerOptions& options) {
  if (unread.empty()) return std::nullopt;
  Wakeup wakeup;
  kafka::Client consumer(RD_KAFKA_CONSUMER, control_consumer_config(options));
  for (const auto& [partition, offset] : unread) {
    const std::int64_t end = admin.list_offsets({partition}, kafka::Boundary::kHighWatermark).at(partition);
    consumer.look_up(partition.topic, kRequestTimeoutMs);
    kafka::Queue queue(consumer, wakeup);
    const kafka::PartitionReader reader(consumer, partition, offset, queue);
    const Millis deadline = steady_clock_ms() + kRequestTimeoutMs;
    for (std::int64_t reached = offset; reached < end; reached = std::max(reached, reader.position())) {
      if (steady_clock_ms() > deadline)
        throw kafka::Error(RD_KAFKA_RESP_ERR__TIMED_OUT, "read topic " + partition.topic);
      if (!queue.has_more()) wakeup.wait(20);
      std::vector<kafka::Message> batch;
      queue.take(1, batch);
      if (batch.empty()) continue;
      if (!batch.front().is_end()) return partition;
      reached = std::max(reached, batch.front().next_offset());
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_leftover(kafka::Admin& admin, const api::TopologyDescription& stored,
                                         const api::Change& change, const WorkerOptions& options) {
  std::set<std::string> topics;
  for (const auto& [topic, why] : change.emptied_topics) topics.insert(topic);
  if (const auto found = find_record(admin, unread_in(admin, topics, options.application_id), options)) {
    return fmt::format("records wait in topic {}, and {}", found->topic, change.emptied_topics.at(found->topic));
  }
  if (const auto found = find_busy(admin, stored, change.idle_subtopologies, options.application_id)) {
    return fmt::format("the task that reads topic {} partition {} was stopped with work in hand", found->topic,
                       found->index);
  }
  return std::nullopt;
}

std::set<std::string> subtopologies_to_finish(const topology::Layout& stored, const api::Change& change) {
  std::set<std::string> names = change.idle_subtopologies;
  std::set<std::string> read;
  for (std::size_t before = 0; std::exchange(before, names.size() + read.size()) != names.size() + read.size();) {
    for (const topology::Subtopology& part : stored.subtopologies) {
      if (std::ranges::any_of(part.outputs, [&](const std::string& topic) { return read.contains(topic); })) {
        names.insert(part.name);
      }
      for (const topology::InputTopic& input : part.inputs) {
        if (names.contains(part.name) && (input.repartition || input.sorted)) read.insert(input.topic);
      }
    }
  }
  return names;
}

bool is_finished(kafka::Admin& admin, const api::TopologyDescription& stored, const std::set<std::string>& finishing,
                 const WorkerOptions& options) {
  return !find_busy(admin, stored, finishing, options.application_id) &&
         unread_in(admin, inputs_of(stored, finishing, true), options.application_id).empty();
}

}  // namespace millrace::runtime
