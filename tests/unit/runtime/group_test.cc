#include "common/kafka/group.h"

#include <gtest/gtest.h>
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include <span>
#include <thread>
#include <vector>

namespace millrace::kafka {
namespace {

constexpr std::int16_t kLeaveGroup = 13;
constexpr std::int16_t kSyncGroup = 14;

// librdkafka's mock broker, since a real one cannot be made to hold back one answer.
struct MockGroup {
  MockGroup() {
    rd_kafka_mock_topic_create(broker, "control", 1, 1);
    rd_kafka_mock_group_initial_rebalance_delay_ms(broker, 0);
    rd_kafka_mock_start_request_tracking(broker);
  }

  void join() {
    member.emplace(Config{{"bootstrap.servers", rd_kafka_mock_cluster_bootstraps(broker)},
                          {"group.id", "app"},
                          {"partition.assignment.strategy", "cooperative-sticky"},
                          // The mock's later rebalances last for nearly a session.
                          {"session.timeout.ms", "6000"},
                          {"heartbeat.interval.ms", "200"},
                          {"enable.auto.commit", "false"}},
                   "control", wakeup);
  }

  bool broker_got(std::int16_t kind) {
    std::size_t count = 0;
    rd_kafka_mock_request_t** const requests = rd_kafka_mock_get_requests(broker, &count);
    bool found = false;
    for (auto* request : std::span(requests, count)) found = found || rd_kafka_mock_request_api_key(request) == kind;
    if (requests != nullptr) rd_kafka_mock_request_destroy_array(requests, count);
    return found;
  }

  bool poll_until(const std::function<bool()>& condition) {
    for (const Millis end = steady_clock_ms() + 60'000; !condition(); wakeup.wait(5)) {
      if (steady_clock_ms() > end) return false;
      member->poll();
    }
    return true;
  }

  Client host{RD_KAFKA_PRODUCER, {{"test.mock.num.brokers", "1"}}};
  rd_kafka_mock_cluster_t* broker = rd_kafka_handle_mock_cluster(host.handle());
  Wakeup wakeup;
  std::optional<GroupMembership> member;
};

class Group : public testing::Test, protected MockGroup {};

TEST_F(Group, ALeaderTellsTheBrokerThatItLeaves) {
  join();
  ASSERT_TRUE(poll_until([&] { return member->leads(); }));
  member.reset();
  EXPECT_TRUE(broker_got(kLeaveGroup));
}

TEST_F(Group, SoDoesAMemberInTheMiddleOfARebalance) {
  rd_kafka_mock_broker_push_request_error_rtts(broker, 1, kSyncGroup, 1, RD_KAFKA_RESP_ERR_NO_ERROR, 300);
  join();
  ASSERT_TRUE(poll_until([&] { return broker_got(kSyncGroup); }));
  member.reset();
  EXPECT_TRUE(broker_got(kLeaveGroup));
}

TEST_F(Group, AMemberDoesNotWaitForARebalanceThatHangs) {
  rd_kafka_mock_broker_push_request_error_rtts(broker, 1, kSyncGroup, 1, RD_KAFKA_RESP_ERR_NO_ERROR, 3'600'000);
  join();
  ASSERT_TRUE(poll_until([&] { return broker_got(kSyncGroup); }));
  member.reset();
  EXPECT_FALSE(broker_got(kLeaveGroup));
}

// A member gives up after 2 s. For some of these the assignment comes between their last poll and their client's end.
TEST(Groups, AMemberEndsThoughItsAssignmentComesJustAsItGivesUp) {
  std::vector<std::jthread> members;
  members.reserve(60);
  for (int number = 0; number < 60; ++number) {
    members.emplace_back([delay_ms = 2000 + (number % 10)] {
      MockGroup group;
      rd_kafka_mock_broker_push_request_error_rtts(group.broker, 1, kSyncGroup, 1, RD_KAFKA_RESP_ERR_NO_ERROR,
                                                   delay_ms);
      group.join();
      EXPECT_TRUE(group.poll_until([&] { return group.broker_got(kSyncGroup); }));
    });
  }
}

TEST_F(Group, AMemberEndsThoughItsLeaveGetsNoAnswer) {
  rd_kafka_mock_broker_push_request_error_rtts(broker, 1, kLeaveGroup, 1, RD_KAFKA_RESP_ERR_NO_ERROR, 3'600'000);
  join();
  ASSERT_TRUE(poll_until([&] { return member->leads(); }));
  member.reset();
  EXPECT_TRUE(broker_got(kLeaveGroup));
}

TEST_F(Group, NorForABrokerThatIsAway) {
  join();
  ASSERT_TRUE(poll_until([&] { return member->leads(); }));
  rd_kafka_mock_broker_set_down(broker, 1);
  member.reset();
  EXPECT_FALSE(broker_got(kLeaveGroup));
}

TEST_F(Group, ALeaderThatStepsDownLeavesAndComesBack) {
  join();
  ASSERT_TRUE(poll_until([&] { return member->leads(); }));
  member->step_down();
  EXPECT_TRUE(poll_until([&] { return !member->leads() && broker_got(kLeaveGroup); }));
  EXPECT_TRUE(poll_until([&] { return member->leads(); }));
}

}  // namespace
}  // namespace millrace::kafka
