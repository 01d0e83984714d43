#include "common/kafka/wire/accumulator.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/kafka/wire/produce_errors.h"

namespace millrace::kafka::wire {
namespace {

constexpr int kMaxPartitions = 1'000'000;
constexpr std::size_t kFirstBufferBytes = 256;

}  // namespace

TopicHandle Accumulator::topic(const std::string& name) {
  Topic& topic = topics_[name];
  topic.name = name;
  return &topic;
}

void Accumulator::append(const Outgoing& record, Millis timestamp, std::vector<ClosedBatch>& closed) {
  Topic& topic = *static_cast<Topic*>(record.topic);
  const auto index = static_cast<std::size_t>(record.partition);
  if (index >= topic.slots.size()) {
    if (index >= kMaxPartitions) throw Error(kUnknownTopicOrPartition, "write to topic " + topic.name);
    topic.slots.resize(index + 1);
  }
  Slot& slot = topic.slots[index];
  BatchBuilder& builder = slot.builder;
  const std::size_t capacity = builder.capacity();
  if (builder.count() > 0 && builder.count() < limits_.batch_records &&
      builder.append(record.key, record.value, timestamp, record.headers, limits_.batch_bytes)) {
    open_bytes_ += builder.capacity() - capacity;
  } else {
    append_to_new_batch(topic, record, timestamp, closed);
  }
  if (record.end_offset != nullptr) {
    if (slot.ends.empty() || slot.ends.back().target != record.end_offset) slot.ends.push_back({record.end_offset});
    slot.ends.back().records = builder.count();
  }
  if (open_bytes_ > limits_.open_bytes) close_all(closed);
}

void Accumulator::append_to_new_batch(Topic& topic, const Outgoing& record, Millis timestamp,
                                      std::vector<ClosedBatch>& closed) {
  Slot& slot = topic.slots[static_cast<std::size_t>(record.partition)];
  // Others that would soon follow go now, and so share a request.
  if (slot.builder.count() > 0) close_from(std::max(slot.builder.size(), limits_.batch_bytes / 2) / 2, closed, &slot);

  // A buffer that grows is copied each time, so it starts a little larger than the last batch was.
  ByteBuffer buffer;
  buffer.reserve(std::min(slot.last_size + slot.last_size / 4 + kFirstBufferBytes, limits_.batch_bytes));
  BatchBuilder builder(std::move(buffer));
  if (!builder.append(record.key, record.value, timestamp, record.headers, limits_.record_bytes)) {
    throw Error(kMessageTooLarge, "write to topic " + topic.name,
                fmt::format("a record is larger than {} bytes", limits_.record_bytes));
  }
  slot.builder = std::move(builder);
  open_bytes_ += slot.builder.capacity();
  open_.emplace_back(&topic, record.partition);
}

void Accumulator::close_from(std::size_t least_bytes, std::vector<ClosedBatch>& closed, const Slot* full) {
  std::erase_if(open_, [&](const std::pair<Topic*, int>& open) {
    Slot& slot = open.first->slots[static_cast<std::size_t>(open.second)];
    if (slot.builder.size() < least_bytes && &slot != full) return false;
    slot.last_size = slot.builder.size();
    open_bytes_ -= slot.builder.capacity();
    closed.push_back({{open.first->name, open.second}, std::exchange(slot.builder, {}), std::exchange(slot.ends, {})});
    return true;
  });
}

}  // namespace millrace::kafka::wire
