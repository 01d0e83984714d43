// Taps and samples, on a clock that the test moves.
#include "worker/engine/probes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "common/base/cpu_time.h"
#include "worker/engine/executable.h"
#include "worker/engine/step_probe.h"
#include "worker/plan/builder.h"
#include "worker/plan/graph.h"

namespace millrace::topology {
namespace {

using std::chrono::milliseconds;
using testing::IsEmpty;
using testing::SizeIs;

class TapsTest : public testing::Test, public TimeSource {
 protected:
  [[nodiscard]] Millis wall_ms() const override { return now_; }
  [[nodiscard]] Millis steady_ms() const override { return now_; }
  [[nodiscard]] ThreadTimes thread_times() const override { return {milliseconds(now_), cpu_}; }

  std::optional<Taps::Catch> poll(std::size_t wanted, const std::string& id = "a") {
    return taps_.poll(id, 1, wanted, [this](const Record& /*record*/) {
      cpu_ += cost_;
      if (line_.empty()) throw std::runtime_error("no line");
      return std::optional(line_);
    });
  }

  // Returns how many it took before it asked for no more.
  int offer(int records) {
    int taken = 0;
    while (taken < records && taps_.offer(1, {})) ++taken;
    return taken;
  }

  Millis now_ = 1000;
  std::chrono::nanoseconds cpu_{0};
  std::chrono::nanoseconds cost_{0};
  std::string line_ = "line";
  Taps taps_{*this};
};

TEST_F(TapsTest, CatchesNoMoreThanIsWantedOfItsOwnStep) {
  EXPECT_FALSE(taps_.any());
  poll(3);
  EXPECT_FALSE(taps_.offer(2, {}));
  EXPECT_EQ(offer(2), 2);
  EXPECT_THAT(poll(3)->lines, SizeIs(2));
  EXPECT_EQ(offer(10), 1);
  EXPECT_FALSE(poll(0)->sampled);
  EXPECT_FALSE(taps_.any());
}

TEST_F(TapsTest, IsBoundedInLinesAndBytes) {
  poll(1'000'000);
  EXPECT_EQ(offer(5000), Taps::kMaxLines);
  EXPECT_TRUE(poll(1'000'000)->sampled);
  line_.assign(Taps::kMaxBytes / 4, 'x');
  EXPECT_EQ(offer(5000), 4);
}

TEST_F(TapsTest, GetsItsShareOfTheCpuHoweverOftenItIsOpened) {
  cost_ = milliseconds(1);
  int taken = 0;
  for (int second = 0; second < 100; ++second, now_ += 1000) {
    poll(1000, std::to_string(second));
    taken += offer(1000);
    poll(0, std::to_string(second));
  }
  EXPECT_EQ(taken, Taps::kMostSavedCpu.count() + (99 * Taps::kCpuPercent * 10));
}

TEST_F(TapsTest, ClosesOnceItsClientHasGone) {
  for (std::size_t tap = 0; tap < Taps::kMaxTaps; ++tap) EXPECT_TRUE(poll(1, std::to_string(tap)));
  EXPECT_FALSE(poll(1));
  now_ += Taps::kLeaseMs;
  EXPECT_THAT(taps_.tapped_steps(), IsEmpty());
  EXPECT_FALSE(taps_.any());
}

TEST_F(TapsTest, KeepsAFailureToItself) {
  line_.clear();
  poll(1);
  EXPECT_EQ(offer(3), 3);
  const Taps::Catch caught = *poll(1);
  EXPECT_EQ(caught.failed, 3);
  EXPECT_EQ(caught.failure, "no line");
}

TEST(Stride, CountsEveryCallAndItsFewSamplesStandForThemAll) {
  constexpr std::uint64_t kCalls = 1'000'000;
  Stride stride(512);
  std::uint64_t samples = 0;
  std::uint64_t weights = 0;
  for (std::uint64_t call = 0; call < kCalls; ++call) {
    if (!stride.due()) continue;
    ++samples;
    weights += stride.next();
  }
  EXPECT_EQ(stride.calls(), kCalls);
  EXPECT_LT(samples, kCalls / 400);
  EXPECT_LE(kCalls - weights, 1024);
}

TEST(Stride, AnInterruptionMovesNoPickAndLosesNoCall) {
  Stride stride(64);
  std::uint64_t weights = 0;
  for (std::uint64_t call = 1; call <= 100'000; ++call) {
    const bool interrupts = call % 7 == 0;
    if (interrupts) stride.interrupt();
    if (call % 1000 == 0) stride.pace();
    const bool due = stride.due();
    ASSERT_TRUE(due || !interrupts);
    const std::uint32_t weight = due ? stride.next() : 0;
    weights += weight;
    ASSERT_EQ(stride.calls(), call);
    ASSERT_TRUE(weight == 0 || weights == call);
  }
  EXPECT_GT(weights, 98'000);
}

TEST(Stride, PicksFewerOfABurstAndSoonPicksAgainInATrickle) {
  Stride stride(512);
  const auto picks_among = [&](int calls) {
    int picks = 0;
    for (int call = 0; call < calls; ++call) picks += stride.due() && stride.next() > 0 ? 1 : 0;
    stride.pace();
    return picks;
  };
  picks_among(500'000);
  for (int round = 0; round < 10; ++round) {
    EXPECT_LT(picks_among(100'000), 30);
    picks_among(1);
    EXPECT_GT(picks_among(1024), 0);
    picks_among(100'000);
  }
}

struct Nowhere final : Output {
  void send(std::size_t /*output*/, const OutputRecord& /*record*/) override {}
  [[nodiscard]] int partitions(std::size_t /*output*/) const override { return 1; }
};

TEST(Probes, ChargeAStepWithItsOwnWorkAndNotWithThatOfTheStepsAfterIt) {
  Builder builder;
  const auto spin = [](const Record& /*record*/) {
    for (const auto end = thread_cpu_time() + milliseconds(1); thread_cpu_time() < end;) {
    }
    return true;
  };
  builder.stream({"f", "stream"}, {.topics = {"in"}})
      .then({"f", "filter", "cheap"}, steps::Filter{[](const Record& /*record*/) { return true; }})
      .then({"f", "filter", "heavy"}, steps::Filter{spin});
  const auto topology = executable(builder.build({"app"}));
  Probes probes(topology->graph(), system_time());
  Nowhere output;
  const auto engine = topology->make_engine({.output = &output, .probes = &probes});
  for (int record = 0; record < 200; ++record) engine->process(0, {"k", "1", 1000, record});
  engine->report_steps();
  engine->report_steps();

  const std::vector<StepReport> found = probes.report();
  ASSERT_EQ(found.at(2).name.text(), "f/heavy");
  EXPECT_EQ(found[2].counts.in, 200);
  EXPECT_GT(found[2].counts.cpu, milliseconds(150));
  EXPECT_LT(found[0].counts.cpu + found[1].counts.cpu, found[2].counts.cpu / 4);
}

TEST(Probes, EstimateTheWorkOfAFlushFromItsFirstRecords) {
  constexpr int kRecords = 2000;
  const auto topology = executable([] {
    Builder builder;
    builder.stream({"f", "stream"}, {.topics = {"in"}});
    return builder.build({"app"});
  }());
  Probes probes(topology->graph(), system_time());
  StepProbe probe(&probes, 0);
  int watched = 0;
  probe.measure(probe.chores, [&] {
    for (int record = 0; record < kRecords; ++record) {
      for (const auto end = thread_cpu_time() + std::chrono::microseconds(20); thread_cpu_time() < end;) {
      }
      ++probe.out;
      if (!probe.watched) continue;
      ++watched;
      const StepProbe::Pause pause(probe);
    }
  });
  probe.report(DropCounter({}, false, false), false);

  EXPECT_LT(watched, kRecords / 4);
  EXPECT_GT(probes.report().at(0).counts.cpu, kRecords * std::chrono::microseconds(15));
}

TEST(Probes, CountEachRecordIntoEveryChildAndFromEveryParent) {
  Builder builder;
  const auto every = [](Millis step) {
    return steps::Filter{[step](const Record& record) { return record.timestamp % step == 0; }};
  };
  const Stream all = builder.stream({"f", "stream"}, {.topics = {"in"}});
  const Stream halves = all.then({"f", "filter", "halves"}, every(2));
  const Stream thirds = all.then({"f", "filter", "thirds"}, every(3));
  halves.merge({"f", "merge", "both"}, {thirds}).then({"f", "filter", "fifths"}, every(5));
  const auto topology = executable(builder.build({"app"}));
  Probes probes(topology->graph(), system_time());
  Nowhere output;
  const auto engine = topology->make_engine({.output = &output, .probes = &probes});
  for (int record = 0; record < 30'000; ++record) {
    engine->process(0, {"k", "1", record, record});
    if (record % 7001 == 0) engine->report_steps();
  }
  engine->report_steps();

  std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> counts;
  for (const StepReport& step : probes.report()) counts[step.name.text()] = {step.counts.in, step.counts.out};
  EXPECT_THAT(counts["f/halves"], testing::Pair(30'000, 15'000));
  EXPECT_THAT(counts["f/thirds"], testing::Pair(30'000, 10'000));
  EXPECT_THAT(counts["f/both"], testing::Pair(25'000, 25'000));
  EXPECT_THAT(counts["f/fifths"], testing::Pair(25'000, 5000));
}

}  // namespace
}  // namespace millrace::topology
