#include "worker/runtime/task_output.h"

#include <fmt/format.h>

#include "common/kafka/murmur2.h"
#include "worker/runtime/errors.h"
#include "worker/runtime/topic_plan.h"

namespace millrace::runtime {
namespace {

// The most that Kafka's format adds to a record that travels alone, and to each of its headers.
constexpr std::size_t kRecordOverhead = 100;
constexpr std::size_t kHeaderOverhead = 10;

std::size_t batch_bytes(NullableBytes key, NullableBytes value, std::span<const HeaderView> headers) {
  std::size_t bytes = kRecordOverhead + key.value_or("").size() + value.value_or("").size();
  for (const HeaderView& header : headers)
    bytes += kHeaderOverhead + header.name.size() + header.value.value_or("").size();
  return bytes;
}

std::string too_large(std::size_t bytes, const std::string& topic, int limit) {
  return fmt::format("takes {} bytes, but topic {} allows {}; raise the topic's max.message.bytes", bytes, topic,
                     limit);
}

}  // namespace

TaskOutput::TaskOutput(const Context& context, const assignment::TaskId& task, const state::TaskState& state,
                       kafka::Producer& results, kafka::Producer& changelogs)
    : stores_(context.subtopology(task).stores),
      partition_(task.partition),
      results_(results),
      changelog_producer_(changelogs),
      keyless_turn_(static_cast<unsigned>(task.partition)) {
  for (const std::string& topic : context.subtopology(task).outputs) {
    const auto feeds = [&](const topology::Lane& lane) { return std::ranges::count(lane.feeds, topic) > 0; };
    outputs_.push_back(destination(context, results, topic));
    outputs_.back().sorted = std::ranges::any_of(context.subtopology(task).lanes, feeds);
  }
  for (const state::StoreDefinition& store : stores_) {
    positions_.push_back(state.position(changelogs_.size()));
    const std::string topic = changelog_topic(context.options.application_id, store);
    changelogs_.push_back(store.logged ? destination(context, changelogs, topic) : Destination{});
  }
}

TaskOutput::Destination TaskOutput::destination(const Context& context, kafka::Producer& producer,
                                                const std::string& topic) {
  return {topic, producer.client().topic(topic), context.partitions(topic), context.topics.settings.at(topic)};
}

// What the broker would refuse is refused here, where it is still known which input record is to blame.
void TaskOutput::send(std::size_t output, const topology::OutputRecord& record) {
  const Destination& to = outputs_[output];
  const std::size_t bytes = batch_bytes(record.key, record.value, record.headers);
  if (bytes > static_cast<std::size_t>(to.settings.max_batch_bytes)) {
    throw topology::Unproducible("the record " + too_large(bytes, to.name, to.settings.max_batch_bytes));
  }
  if (!record.key && to.settings.compacted.value_or(false)) {
    throw topology::Unproducible(fmt::format("topic {} is compacted, so its records need a key", to.name));
  }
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
  wrote_ = true;
  if (to.sorted) sorted_bytes_ += bytes;
  results_.send({to.topic, partition, record.key, record.value, record.timestamp, record.headers});
}

std::size_t TaskOutput::max_entry_bytes(std::size_t store) const {
  if (!stores_[store].logged) return Output::max_entry_bytes(store);
  const auto allowed = static_cast<std::size_t>(changelogs_[store].settings.max_batch_bytes);
  return allowed - std::min(allowed, kRecordOverhead);
}

// Processors refuse what is too large as it arrives, but they only estimate the size of a user's C++ object.
void TaskOutput::write(std::size_t store, const state::ChangelogRecord& record) {
  const Destination& to = changelogs_[store];
  const std::size_t bytes = batch_bytes(record.key, record.value, {});
  if (bytes > static_cast<std::size_t>(to.settings.max_batch_bytes)) {
    throw Fatal("RecordTooLarge",
                fmt::format("in store {}, the entry for key {:?} {}", stores_[store].name, record.key.substr(0, 200),
                            too_large(bytes, to.name, to.settings.max_batch_bytes)));
  }
  wrote_ = true;
  changelog_producer_.send({to.topic,
                            partition_,
                            record.key,
                            record.value,
                            std::max<Millis>(record.timestamp, 0),
                            {},
                            &positions_[store].offset});
}

std::span<const state::StorePosition> TaskOutput::committed() {
  wrote_ = false;
  ++keyless_turn_;
  const Millis now = wall_clock_ms();
  for (state::StorePosition& position : positions_) position.caught_up_at_ms = now;
  return positions_;
}

}  // namespace millrace::runtime
