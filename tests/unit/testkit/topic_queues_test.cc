#include "worker/testkit/topic_queues.h"

#include <gtest/gtest.h>

#include <string>

namespace millrace::topology {
namespace {

TEST(TopicQueues, BreakTiesAsJavasHeapDoes) {
  TopicQueues<char> queues;
  for (const char topic : {'a', 'b', 'c', 'd'}) queues.push(topic - 'a', 7, topic);
  queues.push(0, 7, 'A');
  std::string order;
  while (!queues.empty()) order += queues.pop();
  EXPECT_EQ(order, "adAcb");
}

}  // namespace
}  // namespace millrace::topology
