#include "common/kafka/fetch_gate.h"

#include <gtest/gtest.h>
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include "common/kafka/consumer.h"

namespace millrace::kafka {
namespace {

constexpr Millis kPatienceMs = 30'000;
constexpr std::size_t kValueBytes = 10'000;

// A gated consumer, whose broker has one record in each of two partitions.
class Gated : public testing::Test {
 protected:
  Gated() {
    gate_.attach(consumer_);
    rd_kafka_mock_cluster_t* cluster = rd_kafka_handle_mock_cluster(consumer_.handle());
    rd_kafka_mock_topic_create(cluster, "topic", 2, 1);
    Client producer(RD_KAFKA_PRODUCER, {{"bootstrap.servers", rd_kafka_mock_cluster_bootstraps(cluster)}});
    producer.look_up("topic", kPatienceMs);
    std::string value(kValueBytes, 'x');
    for (const int partition : {0, 1}) {
      rd_kafka_produce(producer.topic("topic"), partition, 0, value.data(), value.size(), nullptr, 0, nullptr);
    }
    check(rd_kafka_flush(producer.handle(), kPatienceMs), "produce");
    consumer_.look_up("topic", kPatienceMs);
    gate_.allow(0);
  }
  ~Gated() override { gate_.detach(); }

  void wait_for_message(Queue& queue) {
    for (const Millis end = steady_clock_ms() + kPatienceMs; !queue.has_more() && steady_clock_ms() < end;)
      wakeup_.wait(end - steady_clock_ms());
  }

  Wakeup wakeup_;
  FetchGate gate_;
  Client consumer_{RD_KAFKA_CONSUMER, {{"test.mock.num.brokers", "1"}}, [this](auto* conf) { gate_.intercept(conf); }};
};

TEST_F(Gated, AResponseWaitsUntilItIsAllowedAndIsThenCounted) {
  Queue queue(consumer_, wakeup_);
  const PartitionReader reader(consumer_, {"topic", 0}, 0, queue);
  wakeup_.wait(kPatienceMs);
  EXPECT_FALSE(queue.has_more());

  gate_.allow(SIZE_MAX);
  wait_for_message(queue);
  std::vector<Message> messages;
  queue.take(1, messages);
  const FetchGate::Reading reading = gate_.read();
  EXPECT_TRUE(reading.taken);
  EXPECT_EQ(reading.waiting_bytes, 0U);
  EXPECT_NEAR(static_cast<double>(reading.received_bytes), kValueBytes, 1000);
}

TEST_F(Gated, AResponseForAReaderThatHasGoneIsNotKept) {
  Queue queue(consumer_, wakeup_);
  {
    const PartitionReader gone(consumer_, {"topic", 0}, 0, queue);
    wakeup_.wait(kPatienceMs);
  }
  gate_.allow(SIZE_MAX);
  // This one's record comes in a later response.
  const PartitionReader other(consumer_, {"topic", 1}, 0, queue);
  wait_for_message(queue);
  const QueueHandle own(rd_kafka_queue_get_partition(consumer_.handle(), "topic", 0));
  EXPECT_EQ(rd_kafka_queue_length(own.get()), 0U);
  EXPECT_EQ(queue.length(), 1U);
}

}  // namespace
}  // namespace millrace::kafka
