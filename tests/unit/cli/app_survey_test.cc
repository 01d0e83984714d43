#include "worker/server/app_survey.h"

#include <gtest/gtest.h>

#include <array>
#include <future>
#include <latch>

#include "common/http/server.h"

namespace millrace::server {
namespace {

TEST(AppSurvey, RefusesOneMoreThanMayRunAtATime) {
  std::latch all_asked(AppSurvey::kMaxRunning);
  std::latch released(1);
  const http::Server slow_worker("127.0.0.1:0", [&](const http::Request&) -> http::Response {
    all_asked.count_down();
    released.wait();
    return {.body = "{}"};
  });
  assignment::Assignment assignment;
  assignment.workers["other"].endpoint = "127.0.0.1:" + std::to_string(slow_worker.port());

  AppSurvey survey("");
  std::array<std::future<bool>, AppSurvey::kMaxRunning> running;
  for (auto& answered : running) {
    answered = std::async(std::launch::async, [&] { return survey.ask_others(assignment, "self").has_value(); });
  }
  all_asked.wait();
  EXPECT_FALSE(survey.ask_others({}, "self"));
  released.count_down();
  for (auto& answered : running) EXPECT_TRUE(answered.get());
  EXPECT_TRUE(survey.ask_others({}, "self"));
}

}  // namespace
}  // namespace millrace::server
