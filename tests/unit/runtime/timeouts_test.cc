// The time-outs of `stateful` and the buffer of `sort`, on stream threads.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "tests/unit/runtime/memory_app.h"

namespace millrace::runtime {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr Millis kStart = 1'700'000'040'000;

std::string alerts(const std::string& timeout, const std::string& before = "") {
  return "[{name: f, stream: {topic: in}, steps: [" + before + R"({stateful: {store: seen, update: value, emit: "[]")" +
         (timeout.empty() ? "" : ", timeout: {" + timeout + R"(, emit: "[state]"})") + "}}, {to: {topic: out}}]}]";
}

class Timeouts : public MemoryApp {
 protected:
  using MemoryApp::MemoryApp;

  // Key, value, and the timestamp from kStart.
  std::vector<std::string> sent() {
    std::vector<std::string> lines;
    for (int index = 0; index < topics.identities.at("out").partitions; ++index) {
      for (const fakes::StoredRecord* record : broker.committed_records({"out", index}))
        lines.push_back(fmt::format("{} {} {}", *record->key, *record->value, record->timestamp - kStart));
    }
    return lines;
  }
  [[nodiscard]] bool sends(std::size_t records) {
    return time.run_until([&] { return sent().size() >= records; }, kPatienceMs);
  }
  // Whether the operator hears, within a few reports, that the app may be scaled to zero or that it may not.
  [[nodiscard]] bool reports_pending_timer(const Host& host, bool pending) {
    time.run_for(2000);
    return host.worker->registry().task(task())->counters.timer_pending == pending;
  }
};

class ByWallClock : public Timeouts {
 protected:
  ByWallClock() : Timeouts(alerts("after: 15s, clock: wall")) {}
};

TEST_F(ByWallClock, OutlastACrashAndKeepTheAppAwakeUntilTheyFire) {
  Host& host = add_host();
  assign(host);
  broker.append(kInput, {"a", "1", kStart});
  ASSERT_TRUE(commits(1));
  const Millis heard = time.wall_ms();
  EXPECT_TRUE(reports_pending_timer(host, true));
  time.run_for(5000);
  host.disk.lose();
  restart(host);
  EXPECT_TRUE(reports_pending_timer(host, true));

  ASSERT_TRUE(sends(1));
  EXPECT_NEAR(time.wall_ms() - heard, 15'000, 1000);
  EXPECT_TRUE(reports_pending_timer(host, false));
  restart(host);
  time.run_for(20'000);
  EXPECT_THAT(sent(), ElementsAre("a 1 15000"));
}

TEST_F(ByWallClock, ARecordPutsItOffAndADeleteEndsIt) {
  Host& host = add_host();
  assign(host);
  for (int beat = 0; beat < 4; ++beat) {
    broker.append(kInput, {"a", "1", kStart});
    time.run_for(10'000);
  }
  broker.append(kInput, {"a", std::nullopt, kStart});
  ASSERT_TRUE(commits(5));
  EXPECT_TRUE(reports_pending_timer(host, false));
  time.run_for(20'000);
  EXPECT_THAT(sent(), IsEmpty());
}

TEST_F(ByWallClock, AnOutageIsNoSilenceOfAKeyWhoseRecordsAreInTheBacklog) {
  Host& host = add_host();
  assign(host);
  broker.append(kInput, {"alive", "1", kStart});
  broker.append(kInput, {"dead", "1", kStart});
  ASSERT_TRUE(commits(2));
  kill(host);
  time.run_for(60'000);
  for (int n = 0; n < 3000; ++n) broker.append(kInput, {"other", "1", kStart});
  broker.append(kInput, {"alive", "2", kStart});
  fence(unfenced);
  assign(start(host));
  ASSERT_TRUE(commits(3003) && sends(1));
  time.run_for(2000);
  EXPECT_THAT(sent(), ElementsAre("dead 1 15000"));
}

class ByEventTime : public Timeouts {
 protected:
  ByEventTime() : Timeouts(alerts("after: 1h"), 2) {}
};

TEST_F(ByEventTime, AQuietPartitionFiresByTheTimeOfAnotherWorkers) {
  Host& quiet = add_host();
  Host& busy = add_host();
  assign(quiet, 0);
  assign(busy, 1);
  broker.append({"in", 0}, {"a", "1", kStart});
  broker.append({"in", 1}, {"b", "2", kStart + 3'599'999});
  ASSERT_TRUE(commits(1, 0) && commits(1, 1));
  // Only a record can move time on, and a record wakes the app.
  EXPECT_TRUE(reports_pending_timer(quiet, false));
  EXPECT_THAT(sent(), IsEmpty());
  broker.append({"in", 1}, {"b", "2", kStart + 3'600'000});
  ASSERT_TRUE(sends(1));
  EXPECT_THAT(sent(), ElementsAre("a 1 3600000"));
}

class WithIdleAdvance : public Timeouts {
 protected:
  WithIdleAdvance() : Timeouts(alerts("after: 4s", "{sort: {grace: 8s}}, ") + "\n  idleAdvance: 1s") {}
};

TEST_F(WithIdleAdvance, FiresAfterTheRecordsThatASortStillHolds) {
  Host& host = add_host();
  assign(host);
  for (int beat = 0; beat < 5; ++beat) broker.append(kInput, {"a", std::to_string(beat), kStart + (beat * 3000)});
  ASSERT_TRUE(commits(5));
  EXPECT_TRUE(reports_pending_timer(host, true));
  ASSERT_TRUE(sends(1));
  EXPECT_TRUE(reports_pending_timer(host, false));
  EXPECT_THAT(sent(), ElementsAre("a 4 16000"));
}

}  // namespace
}  // namespace millrace::runtime
