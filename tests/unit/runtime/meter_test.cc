#include "worker/runtime/metrics/meter.h"

#include <gtest/gtest.h>

namespace millrace::runtime {
namespace {

using std::chrono::milliseconds;

Meter::Sample sample(Millis at, std::int64_t position, std::int64_t end, const std::string& task = "a_0") {
  return {.at = at, .tasks = {{task, {.inputs = {{"in", false, position, end}}, .busy = milliseconds(position)}}}};
}

TEST(Meter, GivesTheRatesOfTheLastTenSeconds) {
  Meter meter(1);
  for (int second = 0; second < 30; ++second) meter.add(sample(1000 * second, 0, 0));
  Measurements measured;
  for (int second = 1; second <= 10; ++second) {
    measured = meter.add(sample(1000 * (29 + second), 200 * second, 500 * second));
  }
  const TaskMeasurements& task = measured.tasks.at("a_0");
  EXPECT_DOUBLE_EQ(task.arrival_rate, 500);
  EXPECT_DOUBLE_EQ(task.rate, 200);
  EXPECT_DOUBLE_EQ(task.busy, 0.2);
  EXPECT_EQ(task.lag, 3000);
  EXPECT_FALSE(task.behind) << "all that it has yet to read arrived within the window";
  EXPECT_TRUE(meter.add(sample(49'000, 4000, 10'000)).tasks.at("a_0").behind);
}

TEST(Meter, SaysNothingUntilItHasWatchedTheSameTasksForAWhile) {
  Meter meter(1);
  EXPECT_TRUE(meter.add(sample(0, 5, 5)).tasks.empty());
  EXPECT_FALSE(meter.add(sample(4000, 9, 9)).tasks.empty());
  EXPECT_TRUE(meter.add(sample(5000, 9, 9, "a_1")).tasks.empty());
  EXPECT_FALSE(meter.add(sample(9000, 9, 9, "a_1")).tasks.empty());
  EXPECT_TRUE(meter.add(sample(10'000, 2, 9, "a_1")).tasks.empty()) << "its counters started again";
}

TEST(Meter, ATaskIsQuietOnlyWithNothingToRead) {
  Meter meter(1);
  meter.add(sample(0, 5, 5));
  EXPECT_EQ(meter.add(sample(60'000, 5, 5)).tasks.at("a_0").quiet_ms, 60'000);
  EXPECT_EQ(meter.add(sample(61'000, 5, 6)).tasks.at("a_0").quiet_ms, 0);
  EXPECT_EQ(meter.add(sample(90'000, 5, 6)).tasks.at("a_0").quiet_ms, 0);
}

TEST(RestoreMeter, ComparesOnlyRestoresThatAreLongEnoughToTell) {
  RestoreMeter meter;
  meter.add(0, {{"a_0", {true, 0}}});
  meter.add(1000, {{"a_0", {false, 10}}});
  EXPECT_EQ(meter.slowdown(), std::nullopt);
  meter.add(2000, {{"a_1", {true, 0}}});
  meter.add(8000, {{"a_1", {false, 600'000}}});
  EXPECT_EQ(meter.slowdown(), 3.0);
}

}  // namespace
}  // namespace millrace::runtime
