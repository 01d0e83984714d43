// Long replays: the threads that write for them, and when their copies count as warm.
#include <gmock/gmock.h>

#include <latch>
#include <stdexcept>
#include <string>

#include "tests/unit/runtime/memory_app.h"
#include "worker/runtime/restore/replay_threads.h"
#include "worker/runtime/restore/warmth.h"

namespace millrace::runtime {
namespace {

TEST(Warmth, ACopyIsWarmOnceItHasReachedTheEndAndUntilItIsFarBehind) {
  Warmth warmth;
  warmth.observe(Warmth::kNearLag + 1, true, 0);
  EXPECT_FALSE(warmth.near_end() || warmth.warm());
  warmth.observe(Warmth::kNearLag, false, 10);
  EXPECT_TRUE(warmth.near_end() && !warmth.warm());
  warmth.observe(500, true, 20);
  EXPECT_TRUE(warmth.warm());
  warmth.observe(Warmth::kFarLag, false, 30);
  EXPECT_TRUE(warmth.warm());
  warmth.observe(Warmth::kFarLag + 1, false, 40);
  EXPECT_FALSE(warmth.near_end() || warmth.warm());

  warmth.observe(5, false, 5000);
  EXPECT_FALSE(warmth.warm());
  warmth.observe(5, false, 5000 + Warmth::kLongestChaseMs);
  EXPECT_TRUE(warmth.warm()) << "though it never reaches the end";
}

TEST(ReplayThreads, UrgentJobsRunSideBySide) {
  Wakeup done;
  ReplayThreads threads(thread_scheduler(), done, 2);
  std::latch both(2);
  const auto meet = [&] { both.arrive_and_wait(); };
  const auto one = threads.post(meet, true);
  const auto other = threads.post(meet, true);
  while (!one->done() || !other->done()) done.wait(1000);
}

TEST(ReplayThreads, AJobRunsOnceOnWhicheverThreadComesFirstAndKeepsItsFailure) {
  fakes::VirtualTime time(1);
  Wakeup done;
  ReplayThreads threads(time, done, 1);
  std::string order;
  const auto failing = threads.post([] { throw std::runtime_error("full"); }, false);
  const auto standby = threads.post([&] { order += "standby "; }, false);
  const auto claimed = threads.post([&] { order += "claimed "; }, true);
  const auto awaited = threads.post([&] { order += "awaited "; }, false);
  EXPECT_EQ(awaited->complete(), nullptr);
  threads.end_if_unused();
  threads.end_if_unused();
  time.run_for(10);
  EXPECT_EQ(order, "awaited claimed standby ");
  EXPECT_TRUE(failing->done() && done.take_signal());
  EXPECT_NE(failing->complete(), nullptr);
}

class LongReplay : public MemoryApp {
 protected:
  static constexpr int kKeys = Warmth::kNearLag + 3000;

  // Key k is counted at the changelog's start and at its end.
  LongReplay() : MemoryApp("[{name: f, stream: {topic: in}, steps: [{count: {store: counts}}]}]") {
    assign(owner);
    feed(1);
    EXPECT_TRUE(commits(1));
    for (int key = 0; key < kKeys; ++key) broker.append(kInput, {std::to_string(key), "1", 1000});
    feed(1);
    EXPECT_TRUE(commits(kKeys + 2));
  }

  Host& owner = add_host();
};

TEST_F(LongReplay, AStandbyIsWarmOnlyOnceItHasItAll) {
  Host& standby = add_host();
  standby.most_fetched = 200;
  assignment.tasks.at(task()).standbys = {standby.worker->id()};
  standby.worker->follow(assignment);
  const auto is_warm = [&] {
    const auto report = standby.worker->registry().task(task());
    return report && report->copy.warm;
  };
  ASSERT_TRUE(time.run_until(is_warm, kPatienceMs));
  EXPECT_EQ(count_on(standby), 2);
}

TEST_F(LongReplay, ANewOwnerGetsEveryRecordThoughItIsInterrupted) {
  owner.disk.lose();
  restart(owner);
  ASSERT_TRUE(time.run_until([&] { return owner.worker->registry().task(task()) && count_on(owner) == 1; }, 1000));
  ASSERT_TRUE(time.run_until([&] { return !owner.worker->blocked(); }, 1000));
  restart(owner);
  feed(1);
  ASSERT_TRUE(commits(kKeys + 3));
  ASSERT_TRUE(time.run_until([&] { return count_on(owner) == 3; }, kPatienceMs));
  const auto reader = owner.worker->registry().task(task())->readers.at(0);
  std::string value;
  for (int key = 0; key < kKeys; ++key) ASSERT_TRUE(reader->get(std::to_string(key), value)) << key;
}

}  // namespace
}  // namespace millrace::runtime
