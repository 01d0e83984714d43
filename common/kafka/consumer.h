#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/wakeup.h"
#include "common/kafka/client.h"
#include "common/kafka/source.h"

// librdkafka's consumer, a message at a time. The data path reads through source.h.
namespace millrace::kafka {

// Replaces the contents of `out`.
void read_headers(const rd_kafka_message_t& message, std::vector<HeaderView>& out);

// A record, as a view into librdkafka's fetch buffer, or the news that a partition has been read to its stable end.
// It must not outlive its consumer.
class Message {
 public:
  explicit Message(rd_kafka_message_t* message) : message_(message) {}

  [[nodiscard]] bool is_end() const { return message_->err == RD_KAFKA_RESP_ERR__PARTITION_EOF; }
  [[nodiscard]] const rd_kafka_topic_t* topic() const { return message_->rkt; }
  [[nodiscard]] int partition() const { return message_->partition; }
  [[nodiscard]] std::int64_t offset() const { return message_->offset; }
  // Where reading goes on after this.
  [[nodiscard]] std::int64_t next_offset() const { return is_end() ? offset() : offset() + 1; }
  [[nodiscard]] NullableBytes key() const { return view(message_->key, message_->key_len); }
  [[nodiscard]] NullableBytes value() const { return view(message_->payload, message_->len); }
  [[nodiscard]] Millis timestamp() const { return rd_kafka_message_timestamp(message_.get(), nullptr); }

  void prefetch() const { Record{key(), value()}.prefetch(); }
  void read_headers(std::vector<HeaderView>& out) const { kafka::read_headers(*message_, out); }

  // The last call. The caller must destroy it.
  rd_kafka_message_t* release() { return message_.release(); }

  static NullableBytes view(const void* data, std::size_t size) {
    return data == nullptr ? std::nullopt : NullableBytes(std::string_view(static_cast<const char*>(data), size));
  }

 private:
  Owned<rd_kafka_message_t, rd_kafka_message_destroy> message_;
};

class FetchGate;

// Where fetched records wait. Fetching for its partitions pauses while it holds more than the consumer's `queued.*`
// settings allow, so a queue is also the unit of back-pressure. It must not outlive its consumer or `wakeup`.
class Queue {
 public:
  Queue(const Client& consumer, Wakeup& wakeup);
  Queue(rd_kafka_queue_t* owned, Wakeup& wakeup);
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  // Appends up to `most` messages, without waiting. Throws Error for a partition that cannot be read.
  void take(std::size_t most, std::vector<Message>& out);

  // The wakeup is signalled only when an empty queue gets a message, so ask this before sleeping.
  [[nodiscard]] bool has_more() const { return length() > 0; }
  [[nodiscard]] std::size_t length() const { return rd_kafka_queue_length(handle()); }

  // The memory of one message. librdkafka tells only how many wait, so this goes by those that were last taken.
  [[nodiscard]] std::size_t message_bytes() const { return message_bytes_; }
  // The memory of all that wait.
  std::size_t weigh();
  // That of all which had come in when it was last weighed.
  [[nodiscard]] std::uint64_t received_bytes() const { return received_bytes_; }

  [[nodiscard]] rd_kafka_queue_t* handle() const { return queue_.get(); }

 private:
  friend class FetchGate;

  // What librdkafka allocates for a message, beside its bytes.
  static constexpr std::size_t kOverheadBytes = 320;

  void measure(std::span<const Message> taken);

  QueueHandle queue_;
  FetchGate* gate_ = nullptr;
  std::vector<rd_kafka_message_t*> batch_;
  std::size_t message_bytes_ = kOverheadBytes;
  std::size_t weighed_ = 0;  // How many waited when it was last weighed.
  std::size_t taken_since_ = 0;
  std::uint64_t received_bytes_ = 0;
  // These two are as of the gate's last reading.
  std::uint64_t reported_bytes_ = 0;
  bool taken_ = false;
};

// These change kFetchWaitSetting and kFetchBytesSetting for the fetches to come. librdkafka promises nothing of changes
// to a running client, but it reads these numbers anew for each request, and tests check that it still does.
void set_fetch_wait(Client& consumer, Millis wait_ms);
void set_fetch_bytes(Client& consumer, std::size_t bytes);

// Reads one partition into a queue for as long as it lives. It needs no group, so it starts at once, and a change of
// membership never interrupts it. A consumer may have only one at a time for each partition.
class PartitionReader {
 public:
  PartitionReader(Client& consumer, const Partition& partition, std::int64_t offset, Queue& queue);
  ~PartitionReader();
  PartitionReader(const PartitionReader&) = delete;
  PartitionReader& operator=(const PartitionReader&) = delete;

  [[nodiscard]] bool read(const Message& message) const {
    return message.topic() == topic_ && message.partition() == list_->elems->partition;
  }

  // To be asked once about each message, in order. False for a record that has come before, which librdkafka can
  // deliver again when a partition's leader changes.
  bool is_new(const Message& message) {
    if (message.is_end()) return true;
    if (message.offset() < next_record_) {
      note_repeat(message);
      return false;
    }
    next_record_ = message.next_offset();
    return true;
  }

  // Past all that `Queue::take` has returned, and past the transaction markers among it. Negative before the first.
  [[nodiscard]] std::int64_t position() const;

  // As of the last fetch. Negative before the first.
  [[nodiscard]] std::int64_t high_watermark() const;

 private:
  void note_repeat(const Message& message) const;
  // librdkafka's own queue for the partition, which passes its messages on.
  [[nodiscard]] QueueHandle partition_queue() const;

  std::int64_t next_record_;
  rd_kafka_t* consumer_;
  rd_kafka_topic_t* topic_;
  PartitionList list_;
};

}  // namespace millrace::kafka
