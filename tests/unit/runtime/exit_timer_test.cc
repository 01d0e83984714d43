#include "worker/runtime/exit_timer.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <optional>

namespace millrace::runtime {
namespace {

[[noreturn]] void hang_under_a_timer() {
  const ExitTimer timer(1);
  for (;;) pause();
}

TEST(ExitTimerDeathTest, EndsAProcessThatHangsAndSaysWhy) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(hang_under_a_timer(), testing::ExitedWithCode(1), "Stuck: this worker could not end its threads");
}

TEST(ExitTimer, EndsWithTheWorkAndDoesNotWaitForItsLimit) { const ExitTimer timer(86'400'000); }

TEST(ExitTimer, StartsOnlyWithTheTeardown) {
  std::optional<ExitTimer> timer;
  {
    const TeardownStart start(timer, {});
    EXPECT_FALSE(timer.has_value());
  }
  EXPECT_TRUE(timer.has_value());
}

}  // namespace
}  // namespace millrace::runtime
