// The windows that Kafka Streams lacks, from C++.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <millrace/test_driver.h>

#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace millrace {
namespace {

using namespace std::chrono_literals;
using std::string;
using testing::ElementsAre;

constexpr Timestamp kHour = 3'600'000;

std::vector<Window> windows_of(const Windows& windows, Timestamp time) {
  Topology topology;
  std::vector<Window> seen;
  topology.stream<string, string>("in", {.topics = {"in"}})
      .group_by_key()
      .windowed_by(windows)
      .count()
      .to_stream()
      .peek([&seen](const Windowed<string>& key, const std::int64_t& /*count*/) { seen.push_back(key.window); });
  TestDriver(topology).pipe("in", Record<string, string>{"a", "x", time});
  return seen;
}

TEST(Windows, FollowTheCalendarOfAZone) {
  EXPECT_THAT(windows_of(Windows::calendar(Windows::Calendar::kMonth, "+02:00"), 0),
              ElementsAre(Window{-2 * kHour, ((31 * 24) - 2) * kHour}));
}

TEST(Windows, CumulateFromAnOffset) {
  Windows windows = Windows::cumulating(30ms, 10ms);
  windows.offset = -5ms;
  EXPECT_THAT(windows_of(windows, 40), ElementsAre(Window{25, 45}, Window{25, 55}));
}

TEST(Windows, MayBeAProgramsOwn) {
  const auto around = [](Timestamp time) { return std::vector<Window>{{time, time + 9}, {time - 3, time + 1}}; };
  EXPECT_THAT(windows_of(Windows::own(9ms, around), 10), ElementsAre(Window{7, 11}, Window{10, 19}));
  EXPECT_THAT([&] { windows_of(Windows::own(8ms, around), 10); },
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("last at most 8ms")));
}

}  // namespace
}  // namespace millrace
