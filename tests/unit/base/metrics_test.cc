#include "common/base/metrics.h"

#include <gtest/gtest.h>

#include <array>

namespace millrace::metrics {
namespace {

TEST(Metrics, BucketsAreCumulativeAndIncludeTheirBound) {
  static constexpr std::array kBounds{0.5, 2.0};
  Histogram waits(kBounds);
  for (const double seconds : {0.0, 0.5, 0.75, 100.0}) waits.observe(seconds);
  EXPECT_EQ(render({{"wait_seconds", "Waits.", Type::kHistogram, {{.histogram = waits}}}}, {{"id", "x"}}),
            R"(# HELP wait_seconds Waits.
# TYPE wait_seconds histogram
wait_seconds_count{id="x"} 4
wait_seconds_sum{id="x"} 101.25
wait_seconds_bucket{id="x",le="0.5"} 2
wait_seconds_bucket{id="x",le="2"} 3
wait_seconds_bucket{id="x",le="+Inf"} 4
)");
}

TEST(Metrics, ALabelsValueStaysText) {
  const Sample sample{{{"flow", "a\"} 1\n\\\xff"}}, 2};
  EXPECT_EQ(render({{"drops", "Drops.", Type::kGauge, {sample}}}), R"(# HELP drops Drops.
# TYPE drops gauge
drops{flow="a\"} 1\\x0a\\\\xff"} 2
)");
}

}  // namespace
}  // namespace millrace::metrics
