#include <gmock/gmock.h>

#include <algorithm>

#include "worker/runtime/commit/clock_checks.h"
#include "worker/runtime/commit/record_rules.h"
#include "worker/runtime/commit/transaction_size.h"
#include "worker/runtime/config/settings.h"

namespace millrace::runtime {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20U;

TEST(TransactionSize, FollowsWhatTheBrokerTakes) {
  for (const std::size_t bytes_per_ms : {20U, 500U, 200'000U}) {
    TransactionSize size(100);
    Millis now = 1'000'000;
    Millis longest = 0;
    // As a quota does, the broker takes ten seconds' worth at once.
    std::size_t burst = 10'000 * bytes_per_ms;
    for (int commit = 0; commit < 300; ++commit) {
      const std::size_t bytes = size.limit(true);
      const std::size_t unhindered = std::min(burst, bytes);
      burst -= unhindered;
      const auto took = static_cast<Millis>((bytes - unhindered) / bytes_per_ms);
      longest = std::max(longest, took);
      now += took;
      size.committed(bytes, now);
    }
    EXPECT_LT(longest, 3000) << bytes_per_ms;
    EXPECT_GT(size.limit(true), 1000 * bytes_per_ms) << bytes_per_ms;
  }
}

TEST(TransactionSize, SoonLetsABacklogFillItsIntervalYetSurvivesTheEndOfAQuotasBurst) {
  TransactionSize size(100);
  std::size_t taken = 0;
  for (Millis now = 0; now < 15 * 50; now += 50) {
    // Were this a burst of ten seconds' worth, the next transaction would take at most three.
    EXPECT_LE(size.limit(false), (2 * kMiB) + (taken * 3 / 10));
    taken += size.limit(false);
    size.committed(size.limit(false), now);
  }
  EXPECT_GT(size.limit(false), 25 * kMiB);
}

TEST(TransactionSize, StartsSmallAgainAfterALull) {
  TransactionSize size(100);
  size.committed(1000 * kMiB, 1000);
  EXPECT_GT(size.limit(false), 100 * kMiB);
  size.committed(0, 200'000);
  EXPECT_LT(size.limit(false), 2 * kMiB);
}

TEST(ClockChecks, ComeAfterEverySlowRecordAndSeldomBetweenQuickOnes) {
  using std::chrono::microseconds;
  EXPECT_EQ(records_per_clock_check(256, microseconds(128)), 32U);
  EXPECT_EQ(records_per_clock_check(256, microseconds(1024)), 8U);
  EXPECT_EQ(records_per_clock_check(3, microseconds(30'000)), 1U);
  EXPECT_EQ(records_per_clock_check(0, microseconds(5)), 1U);
  EXPECT_EQ(records_per_clock_check(1, microseconds(0)), 32U);
}

TEST(RecordRules, RefusesTimestampsThatTheBrokerMight) {
  constexpr Millis kNow = 10'000'000;
  const TopicSettings bounded{.most_past_ms = 1'000'000, .most_future_ms = 1000};
  const auto why = [&](Millis offset) { return why_untimely(kNow + offset, "out", bounded, kNow).value_or(""); };
  EXPECT_EQ(why(-990'000), "");
  EXPECT_THAT(why(-990'001), testing::HasSubstr("message.timestamp.before.max.ms"));
  EXPECT_EQ(why(900), "");
  EXPECT_THAT(why(901), testing::HasSubstr("message.timestamp.after.max.ms"));
  EXPECT_EQ(why_untimely(0, "out", {}, kNow), std::nullopt);
}

TEST(ProducerSettings, UsersCannotMakeBatchesThatATopicRefuses) {
  const WorkerOptions options{.producer_config = {{"batch.size", "2000000"}, {"message.max.bytes", "1000"}}};
  const auto config = [&](int topic_limit) {
    const AppTopics topics{.settings = {{"out", {.max_batch_bytes = topic_limit}}}};
    return data_producer_config(options, topics, budget_memory(128 * kMiB, 1, false), "id", 10'000);
  };
  EXPECT_EQ(config(1'500'000).at("batch.size"), "1500000");
  EXPECT_EQ(config(3'000'000).at("batch.size"), "2000000");
  EXPECT_EQ(config(3'000'000).at("message.max.bytes"), "3000000");
}

}  // namespace
}  // namespace millrace::runtime
