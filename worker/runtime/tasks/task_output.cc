#include "worker/runtime/tasks/task_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "common/base/murmur2.h"
#include "worker/runtime/commit/record_rules.h"

namespace millrace::runtime {

TaskOutput::TaskOutput(const Context& context, const AppTopics& topics, const assignment::TaskId& task,
                       kafka::Sink& producer, RoutedTopics& routed, const ChangelogOutput& changelogs)
    : clock_(context.clock),
      producer_(producer),
      routed_(routed),
      changelogs_(changelogs),
      keyless_turn_(static_cast<unsigned>(task.partition)) {
  for (const std::string& topic : context.subtopology(task).outputs) {
    const auto feeds = [&](const topology::Lane& lane) { return std::ranges::count(lane.feeds, topic) > 0; };
    outputs_.push_back({.name = topic,
                        .topic = producer.topic(topic),
                        .sorted = std::ranges::any_of(context.subtopology(task).lanes, feeds)});
  }
  outputs_.emplace_back();
  follow_topics(topics);
}

void TaskOutput::follow_topics(const AppTopics& topics) {
  for (Destination& output : std::span(outputs_).first(outputs_.size() - 1)) {
    output.partitions = topics.identities.at(output.name).partitions;
    output.settings = topics.settings.at(output.name);
  }
}

void TaskOutput::route(const std::string& topic) {
  const RoutedTopics::Topic& found = routed_.find(topic);
  Destination& to = outputs_.back();
  to.name = topic;
  to.topic = found.handle;
  to.partitions = found.identity.partitions;
  to.settings = found.settings;
}

void TaskOutput::send(std::size_t output, const topology::OutputRecord& record) {
  const Destination& to = outputs_[output];
  const std::size_t bytes = batch_bytes(record.key, record.value, record.headers);
  if (const auto why = why_too_large(bytes, to.name, static_cast<std::size_t>(to.settings.max_batch_bytes))) {
    throw topology::Unproducible("the record " + *why);
  }
  if (!record.key && to.settings.compacted.value_or(false)) {
    throw topology::Unproducible(fmt::format("topic {} is compacted, so its records need a key", to.name));
  }
  require_timely(to, record.timestamp);
  int partition = 0;
  if (record.partition) {
    partition = *record.partition;
  } else if (record.key) {
    partition = kafka::partition_for(*record.key, to.partitions);
  } else {
    partition = static_cast<int>(keyless_turn_ % static_cast<unsigned>(to.partitions));
  }
  if (partition < 0 || partition >= to.partitions) {
    throw topology::Unproducible(fmt::format("topic {} has no partition {}", to.name, partition));
  }
  sent_bytes_ += bytes;
  if (to.sorted) sorted_bytes_ += bytes;
  producer_.send({to.topic, partition, record.key, record.value, record.timestamp, record.headers});
}

void TaskOutput::require_timely(const Destination& to, Millis timestamp) {
  // Kafka 4 bounds every topic's future, so the usual record must not cost a reading of the clock.
  const bool may_be_early = to.settings.most_future_ms && timestamp > now_;
  if (timestamp < 0 || (!may_be_early && !to.settings.most_past_ms)) return;
  now_ = clock_.wall_ms();
  if (const auto why = why_untimely(timestamp, to.name, to.settings, now_)) throw topology::Unproducible(*why);
}

std::size_t TaskOutput::max_entry_bytes(std::size_t store) const {
  return changelogs_.max_entry_bytes(store).value_or(Output::max_entry_bytes(store));
}

void TaskOutput::seal() {
  sent_bytes_ = 0;
  ++keyless_turn_;
}

}  // namespace millrace::runtime
