#include "common/kafka/consumer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "common/base/log.h"
#include "common/kafka/fetch_gate.h"

namespace millrace::kafka {
namespace {

// librdkafka allocates a reader just to find that there are none. A value lies in its batch as it was fetched, where
// the number of headers comes next. A log in one of the formats from before headers has no leader epochs.
bool surely_has_no_headers(const rd_kafka_message_t& message) {
  return message.len > 0 && rd_kafka_message_leader_epoch(&message) >= 0 &&
         static_cast<const char*>(message.payload)[message.len] == 0;
}

void change_setting(Client& consumer, const char* name, const std::string& value) {
  auto* running = const_cast<rd_kafka_conf_t*>(rd_kafka_conf(consumer.handle()));  // NOLINT(*-const-cast)
  std::array<char, 128> problem{};
  if (rd_kafka_conf_set(running, name, value.c_str(), problem.data(), problem.size()) != RD_KAFKA_CONF_OK) {
    throw std::invalid_argument(problem.data());
  }
}

}  // namespace

void read_headers(const rd_kafka_message_t& message, std::vector<HeaderView>& out) {
  out.clear();
  if (surely_has_no_headers(message)) return;
  rd_kafka_headers_t* headers = nullptr;
  if (rd_kafka_message_headers(&message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR) return;
  const char* name = nullptr;
  const void* value = nullptr;
  std::size_t size = 0;
  while (rd_kafka_header_get_all(headers, out.size(), &name, &value, &size) == RD_KAFKA_RESP_ERR_NO_ERROR) {
    out.push_back({name, Message::view(value, size)});
  }
}

Queue::Queue(rd_kafka_queue_t* owned, Wakeup& wakeup) : queue_(owned) {
  rd_kafka_queue_cb_event_enable(
      handle(), [](rd_kafka_t*, void* target) { static_cast<Wakeup*>(target)->signal(); }, &wakeup);
}

Queue::Queue(const Client& consumer, Wakeup& wakeup) : Queue(rd_kafka_queue_new(consumer.handle()), wakeup) {
  gate_ = FetchGate::of(consumer);
  if (gate_ != nullptr) gate_->add(*this, wakeup);
}

Queue::~Queue() {
  if (gate_ != nullptr) gate_->remove(*this);
  rd_kafka_queue_cb_event_enable(handle(), nullptr, nullptr);
}

void Queue::take(std::size_t most, std::vector<Message>& out) {
  // Asking an empty queue for a batch costs a system call.
  const std::size_t waiting = length();
  if (waiting == 0) return;
  batch_.resize(std::max(batch_.size(), std::min(most, waiting)));
  const ssize_t count = rd_kafka_consume_batch_queue(handle(), 0, batch_.data(), std::min(most, waiting));
  std::size_t kept = 0;
  for (rd_kafka_message_t* message : std::span(batch_.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)))) {
    // librdkafka says this of a batch that a full response has often cut off. It comes whole once it is the first.
    if (message->err == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) {
      rd_kafka_message_destroy(message);
    } else {
      batch_[kept++] = message;
    }
  }
  const std::span taken(batch_.data(), kept);
  for (rd_kafka_message_t* message : taken) out.emplace_back(message);
  for (const rd_kafka_message_t* message : taken) {
    if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR || message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) continue;
    const char* topic = message->rkt != nullptr ? rd_kafka_topic_name(message->rkt) : "";
    throw Error(message->err, fmt::format("read topic {} partition {}", topic, message->partition),
                rd_kafka_message_errstr(message));
  }
  if (gate_ != nullptr) measure(std::span(out).last(taken.size()));
}

void Queue::measure(std::span<const Message> taken) {
  const Message* sample = nullptr;
  std::size_t records = 0;
  std::size_t bytes = 0;
  for (const Message& message : taken) {
    if (message.is_end()) continue;
    sample = &message;
    ++records;
    bytes += message.key().value_or("").size() + message.value().value_or("").size();
  }
  taken_since_ += records;
  if (sample == nullptr) return;
  taken_ = true;
  message_bytes_ = kOverheadBytes + (bytes / records);
  // Parsing headers is slow, so one record's stand for all.
  std::vector<HeaderView> headers;
  sample->read_headers(headers);
  for (const HeaderView& header : headers) message_bytes_ += header.name.size() + header.value.value_or("").size();
}

std::size_t Queue::weigh() {
  const std::size_t waiting = length();
  const std::size_t seen = waiting + std::exchange(taken_since_, 0);
  received_bytes_ += (seen - std::min(seen, weighed_)) * message_bytes_;
  weighed_ = waiting;
  return waiting * message_bytes_;
}

void set_fetch_wait(Client& consumer, Millis wait_ms) {
  change_setting(consumer, kFetchWaitSetting, std::to_string(wait_ms));
}

void set_fetch_bytes(Client& consumer, std::size_t bytes) {
  change_setting(consumer, kFetchBytesSetting, std::to_string(bytes));
}

PartitionReader::PartitionReader(Client& consumer, const Partition& partition, std::int64_t offset, Queue& queue)
    : next_record_(offset),
      consumer_(consumer.handle()),
      topic_(consumer.topic(partition.topic)),
      list_(to_partition_list({{partition, 0}})) {
  // Starting does not undo the last reader's forwarding.
  if (const QueueHandle source = partition_queue()) rd_kafka_queue_forward(source.get(), queue.handle());
  if (rd_kafka_consume_start_queue(topic_, partition.index, offset, queue.handle()) != 0) {
    throw Error(rd_kafka_last_error(), "start reading topic " + partition.topic);
  }
}

PartitionReader::~PartitionReader() {
  const QueueHandle source = partition_queue();
  rd_kafka_consume_stop(topic_, list_->elems->partition);
  // The answer to a fetch in flight would stay in `source` until the next start. A destroyed queue drops what it gets.
  const QueueHandle nowhere(rd_kafka_queue_new(consumer_));
  if (source) rd_kafka_queue_forward(source.get(), nowhere.get());
}

QueueHandle PartitionReader::partition_queue() const {
  return QueueHandle(rd_kafka_queue_get_partition(consumer_, list_->elems->topic, list_->elems->partition));
}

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
