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
  void TearDown() override { gate_.detach(); }

  // A start signals the wakeup too, but only the gate keeps on.
  std::vector<Message> take_until_a_response_waits(Queue& queue) {
    std::vector<Message> messages;
    for (int signal = 0; signal < 5; ++signal) {
      wakeup_.wait(kPatienceMs);
      queue.take(SIZE_MAX, messages);
    }
    return messages;
  }

  std::vector<Message> take_some(Queue& queue) {
    std::vector<Message> messages;
    for (const Millis end = steady_clock_ms() + kPatienceMs; messages.empty() && steady_clock_ms() < end;) {
      if (!queue.has_more()) wakeup_.wait(end - steady_clock_ms());
      queue.take(SIZE_MAX, messages);
    }
    return messages;
  }

  Wakeup wakeup_;
  FetchGate gate_;
  Client consumer_{RD_KAFKA_CONSUMER, {{"test.mock.num.brokers", "1"}}, [this](auto* conf) { gate_.intercept(conf); }};
};

TEST_F(Gated, AResponseWaitsUntilItIsAllowedAndIsThenCounted) {
  Queue queue(consumer_, wakeup_);
  const PartitionReader reader(consumer_, {"topic", 0}, 0, queue);
  EXPECT_TRUE(take_until_a_response_waits(queue).empty());

  gate_.allow(SIZE_MAX);
  EXPECT_EQ(take_some(queue).size(), 1U);
  const FetchGate::Reading reading = gate_.read();
  EXPECT_TRUE(reading.taken);
  EXPECT_EQ(reading.waiting_bytes, 0U);
  EXPECT_NEAR(static_cast<double>(reading.received_bytes), kValueBytes, 1000);
}

TEST_F(Gated, AResponseForAReaderThatHasGoneIsNotKept) {
  Queue queue(consumer_, wakeup_);
  {
    const PartitionReader gone(consumer_, {"topic", 0}, 0, queue);
    take_until_a_response_waits(queue);
  }
  gate_.allow(SIZE_MAX);
  // This one's record comes in a later response.
  const PartitionReader other(consumer_, {"topic", 1}, 0, queue);
  EXPECT_EQ(take_some(queue).size(), 1U);
  const QueueHandle own(rd_kafka_queue_get_partition(consumer_.handle(), "topic", 0));
  EXPECT_EQ(rd_kafka_queue_length(own.get()), 0U);
}

}  // namespace
}  // namespace millrace::kafka
