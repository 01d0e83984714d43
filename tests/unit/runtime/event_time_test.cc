// Event time on stream threads: quiet input, and stream time across restarts.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/unit/runtime/memory_app.h"

namespace millrace::runtime {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr Millis kStart = 1'700'000'040'000;
constexpr Millis kMinute = 60'000;

std::string closed_windows(const std::string& size) {
  return "[{name: counts, stream: {topic: in}, steps: [{window: {tumbling: " + size +
         ", late: {topic: late}}}, {count: {store: counts}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: "
         "out}}]}]";
}

std::string result(const std::string& key, Millis start, Millis end, int count) {
  return fmt::format("{} {} {} {}", key, start, end, count);
}

class EventTime : public MemoryApp {
 protected:
  using MemoryApp::MemoryApp;

  // Of all partitions. A window's result is as `result` gives it, and any other record its value.
  std::vector<std::string> read(const std::string& topic) {
    std::vector<std::string> lines;
    for (int index = 0; index < topics.identities.at(topic).partitions; ++index) {
      for (const fakes::StoredRecord* record : broker.committed_records({topic, index})) {
        const auto& window = record->headers;
        lines.push_back(topic == "out" ? fmt::format("{} {} {} {}", *record->key, *window.at(0).second,
                                                     *window.at(1).second, *record->value)
                                       : *record->value);
      }
    }
    return lines;
  }
};

class Merge : public EventTime {
 protected:
  Merge()
      : EventTime(R"([{name: silent, stream: {topic: silent}},
                      {name: busy, stream: {topic: in}, steps: [{merge: [silent]}, {to: {topic: merged}}]}])") {}
};

TEST_F(Merge, AnEmptyInputHoldsUpNoOther) {
  feed(3);
  assign(add_host());
  ASSERT_TRUE(commits(3));
  EXPECT_THAT(read("merged"), ElementsAre("0", "1", "2"));
}

class WatermarkPolls : public EventTime {
 protected:
  WatermarkPolls()
      : EventTime(R"([{name: f, stream: {topic: in}, steps: [{groupBy: value},
                       {window: {tumbling: 1m}}, {count: {store: counts}}]}])") {}

  // As a task on another worker would.
  void commit(std::int64_t offset) {
    broker.set_offset(kInput, offset);
    time.run_for(2000);
  }
};

TEST_F(WatermarkPolls, LookForNewPartitionsOnlyOnceTheCommitsReachWhatCameSinceTheLastLook) {
  feed(10);
  Host& host = add_host();
  commit(1);
  int looks = 0;
  host.on_request = [&](fakes::Request request) {
    looks += request == fakes::Request::kMetadata ? 1 : 0;
    return fakes::Delivery();
  };
  for (int offset = 2; offset < 10; ++offset) commit(offset);
  EXPECT_EQ(looks, 0);
  commit(10);
  EXPECT_EQ(looks, 1);

  broker.create_topic("in", 2);
  feed(5);
  commit(11);
  EXPECT_EQ(failure_of(host), "TopicChanged");
}

class ClosedWindows : public EventTime {
 protected:
  ClosedWindows() : EventTime(closed_windows("1m")) {}
};

TEST_F(ClosedWindows, StayClosedAfterARestartWithNoDisk) {
  Host& host = add_host();
  assign(host);
  broker.append(kInput, {"a", R"("first")", kStart});
  broker.append(kInput, {"a", R"("second")", kStart + kMinute});
  ASSERT_TRUE(commits(2));
  host.disk.lose();
  restart(host);

  broker.append(kInput, {"a", R"("late")", kStart + 1});
  broker.append(kInput, {"a", R"("third")", kStart + (2 * kMinute)});
  ASSERT_TRUE(commits(4));
  EXPECT_THAT(read("out"), ElementsAre(result("a", kStart, kStart + kMinute, 1),
                                       result("a", kStart + kMinute, kStart + (2 * kMinute), 1)));
  EXPECT_THAT(read("late"), ElementsAre(R"("late")"));
}

class ExpiredWindows : public ClosedWindows {
 protected:
  // The first window has expired once these are committed.
  void feed_two_windows() {
    broker.append(kInput, {"a", "1", kStart});
    ASSERT_TRUE(commits(1));
    broker.append(kInput, {"a", "2", kStart + (10 * kMinute)});
  }

  void purge(const Host& host) {
    time.run_for(1000);
    broker.delete_records_before(host.worker->registry().unneeded_before());
  }
};

TEST_F(ExpiredWindows, LeaveTheChangelogThoughNoMoreInputComes) {
  Host& host = add_host();
  assign(host);
  feed_two_windows();
  purge(host);
  EXPECT_GT(broker.log(kChangelog).start, 0);
}

TEST_F(ExpiredWindows, StayInTheChangelogWhileOneLostMarkerCouldMakeTheirPurgeLookLikeACut) {
  Host& host = add_host();
  assign(host);
  feed_two_windows();
  // The commit that says what is no longer needed has only offsets. It is the last that reaches the broker.
  int producer = -1;
  broker.hooks.marker_delay = [&](const auto& /*partition*/, const auto& contents, bool /*commit*/) {
    if (contents.partitions.size() > 1) return std::optional<Millis>(0);
    producer = contents.producer;
    time.after(1, [&] { host.down = true; });
    return std::optional<Millis>();
  };
  purge(host);
  broker.hooks.marker_delay = nullptr;
  ASSERT_GE(producer, 0);

  host.disk.lose();
  restart(host);
  broker.abort_hanging(fakes::kOffsetsPartition, producer);
  EXPECT_EQ(failure_of(host), "");
}

// By the commit interval.
class IdleAdvance : public EventTime, public testing::WithParamInterface<Millis> {
 protected:
  IdleAdvance() : EventTime(closed_windows("1s") + "\n  idleAdvance: 1s", 2) {}
};

TEST_P(IdleAdvance, ClosesTheLastWindow) {
  options.commit_interval_ms = GetParam();
  const Millis second = time.wall_ms();
  for (int record = 0; record < 3; ++record) {
    broker.append({"in", 0}, {"a", "0", second});
    broker.append({"in", 1}, {"b", "0", second});
  }
  Host& host = add_host();
  assign(host, 0);
  assign(host, 1);
  ASSERT_TRUE(time.run_until([&] { return read("out").size() >= 2; }, kPatienceMs));
  EXPECT_THAT(read("out"), testing::UnorderedElementsAre(result("a", second, second + 1000, 3),
                                                         result("b", second, second + 1000, 3)));
  EXPECT_THAT(read("late"), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(CommitIntervals, IdleAdvance, testing::Values(100, 4000));

}  // namespace
}  // namespace millrace::runtime
