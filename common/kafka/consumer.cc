#include "common/kafka/consumer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/log.h"

namespace millrace::kafka {
namespace {

// librdkafka allocates a reader just to find that there are none. A value lies in its batch as it was fetched, where
// the number of headers comes next. A log in one of the formats from before headers has no leader epochs.
bool surely_has_no_headers(const rd_kafka_message_t& message) {
  return message.len > 0 && rd_kafka_message_leader_epoch(&message) >= 0 &&
         static_cast<const char*>(message.payload)[message.len] == 0;
}

}  // namespace

void Message::read_headers(std::vector<HeaderView>& out) const {
  out.clear();
  if (surely_has_no_headers(*message_)) return;
  rd_kafka_headers_t* headers = nullptr;
  if (rd_kafka_message_headers(message_.get(), &headers) != RD_KAFKA_RESP_ERR_NO_ERROR) return;
  const char* name = nullptr;
  const void* value = nullptr;
  std::size_t size = 0;
  while (rd_kafka_header_get_all(headers, out.size(), &name, &value, &size) == RD_KAFKA_RESP_ERR_NO_ERROR) {
    out.push_back({name, view(value, size)});
  }
}

Queue::Queue(rd_kafka_queue_t* owned, Wakeup& wakeup) : queue_(owned) {
  rd_kafka_queue_cb_event_enable(
      handle(), [](rd_kafka_t*, void* target) { static_cast<Wakeup*>(target)->signal(); }, &wakeup);
}

Queue::~Queue() { rd_kafka_queue_cb_event_enable(handle(), nullptr, nullptr); }

void Queue::take(std::size_t most, std::vector<Message>& out) {
  // Asking an empty queue for a batch costs a system call.
  const std::size_t waiting = rd_kafka_queue_length(handle());
  if (waiting == 0) return;
  batch_.resize(std::max(batch_.size(), std::min(most, waiting)));
  const ssize_t count = rd_kafka_consume_batch_queue(handle(), 0, batch_.data(), std::min(most, waiting));
  const std::span taken(batch_.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  for (rd_kafka_message_t* message : taken) out.emplace_back(message);
  for (const rd_kafka_message_t* message : taken) {
    if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR || message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) continue;
    const char* topic = message->rkt != nullptr ? rd_kafka_topic_name(message->rkt) : "";
    throw Error(message->err, fmt::format("read topic {} partition {}", topic, message->partition),
                rd_kafka_message_errstr(message));
  }
}

void set_fetch_wait(Client& consumer, Millis wait_ms) {
  auto* running = const_cast<rd_kafka_conf_t*>(rd_kafka_conf(consumer.handle()));  // NOLINT(*-const-cast)
  std::array<char, 128> problem{};
  if (rd_kafka_conf_set(running, kFetchWaitSetting, std::to_string(wait_ms).c_str(), problem.data(), problem.size()) !=
      RD_KAFKA_CONF_OK) {
    throw std::invalid_argument(problem.data());
  }
}

PartitionReader::PartitionReader(Client& consumer, const Partition& partition, std::int64_t offset, Queue& queue)
    : next_record_(offset),
      consumer_(consumer.handle()),
      topic_(consumer.topic(partition.topic)),
      list_(to_partition_list({{partition, 0}})) {
  if (rd_kafka_consume_start_queue(topic_, partition.index, offset, queue.handle()) != 0) {
    throw Error(rd_kafka_last_error(), "start reading topic " + partition.topic);
  }
}

PartitionReader::~PartitionReader() { rd_kafka_consume_stop(topic_, list_->elems->partition); }

void PartitionReader::note_repeat(const Message& message) const {
  if (message.next_offset() == next_record_) {
    log::info("topic {} partition {}: passed over records up to offset {}, which came twice", list_->elems->topic,
              message.partition(), message.offset());
  }
}

std::int64_t PartitionReader::position() const {
  rd_kafka_position(consumer_, list_.get());
  return list_->elems->offset;
}

std::int64_t PartitionReader::high_watermark() const {
  std::int64_t low = -1;
  std::int64_t high = -1;
  rd_kafka_get_watermark_offsets(consumer_, list_->elems->topic, list_->elems->partition, &low, &high);
  return high;
}

}  // namespace millrace::kafka
