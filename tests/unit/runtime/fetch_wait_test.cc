#include "worker/runtime/fetch/fetch_wait.h"

#include <gtest/gtest.h>
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include "common/kafka/consumer.h"

namespace millrace::runtime {
namespace {

TEST(FetchWait, FallsWhileAReaderRunsDryAndThenRecovers) {
  const struct {
    Millis now;
    bool ran_dry;
    Millis want;
  } turns[] = {{1000, false, 50}, {1001, true, 12}, {1013, true, 3},  {1016, true, 1},    {1017, true, 1},
               {1116, false, 1},  {1117, false, 2}, {1317, false, 8}, {60'000, false, 50}};
  FetchWait wait;
  for (const auto& [now, ran_dry, want] : turns) EXPECT_EQ(wait.next(now, ran_dry), want) << now;
}

TEST(FetchWait, ReachesTheFetchesOfARunningConsumer) {
  constexpr Millis kPatienceMs = 30'000;
  Wakeup wakeup;
  kafka::Client consumer(RD_KAFKA_CONSUMER, {{"test.mock.num.brokers", "1"},
                                             {"enable.partition.eof", "true"},
                                             {"socket.timeout.ms", "300000"},
                                             {kafka::kFetchWaitSetting, "200000"}});
  ASSERT_EQ(rd_kafka_mock_topic_create(rd_kafka_handle_mock_cluster(consumer.handle()), "quiet", 1, 1), 0);
  consumer.look_up("quiet", kPatienceMs);
  kafka::set_fetch_wait(consumer, 1);

  // The end of an empty partition is known only when the broker stops waiting for records.
  kafka::Queue queue(consumer, wakeup);
  const kafka::PartitionReader reader(consumer, {"quiet", 0}, 0, queue);
  std::vector<kafka::Message> messages;
  for (const Millis end = steady_clock_ms() + kPatienceMs; messages.empty() && steady_clock_ms() < end;) {
    if (!queue.has_more()) wakeup.wait(end - steady_clock_ms());
    queue.take(1, messages);
  }
  ASSERT_EQ(messages.size(), 1U);
  EXPECT_TRUE(messages[0].is_end());
}

}  // namespace
}  // namespace millrace::runtime
