#include "worker/calls/dispatcher.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <string>
#include <vector>

namespace millrace::calls {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using topology::CallDefinition;

constexpr std::size_t kMemory = 10'000;

class Calls : public testing::Test {
 protected:
  Dispatcher::Queue& open() {
    return dispatcher_.open(std::make_shared<const CallDefinition>(call_), [this] { ++wakes_; });
  }
  void push(Dispatcher::Queue& queue, const std::string& url, std::optional<std::string> key = {}) {
    dispatcher_.push(queue, {.url = url}, std::move(key), now_);
  }
  std::vector<std::string> start() {
    std::vector<std::string> urls;
    for (const Attempt& attempt : dispatcher_.start(now_)) {
      urls.push_back(attempt.request->url);
      in_flight_[urls.back()] = attempt.id;
    }
    return urls;
  }
  void answer(const std::string& url, int status = 200, std::optional<Millis> retry_after = {}) {
    const RequestId id = in_flight_.extract(url).mapped();
    dispatcher_.finish({.id = id, .answer = {.status = status, .body = url}, .retry_after = retry_after}, now_);
  }
  std::vector<std::string> take(Dispatcher::Queue& queue) {
    std::vector<std::string> bodies;
    while (const AnswerPtr taken = dispatcher_.pop(queue)) bodies.push_back(taken->body);
    return bodies;
  }

  CallDefinition call_{.name = "f-call", .at = {"f", "call"}, .url = "http://users.test/{}?key=hidden"};
  Dispatcher dispatcher_{kMemory};
  std::map<std::string, RequestId> in_flight_;
  Millis now_ = 1'000'000;
  int wakes_ = 0;
};

TEST_F(Calls, AnswersLeaveInTheOrderOfAsking) {
  Dispatcher::Queue& queue = open();
  for (const char* url : {"a", "b", "c"}) push(queue, url);
  EXPECT_THAT(start(), ElementsAre("a", "b", "c"));
  answer("c");
  answer("b");
  EXPECT_THAT(take(queue), IsEmpty());
  EXPECT_EQ(wakes_, 0);
  answer("a");
  EXPECT_EQ(wakes_, 1);
  EXPECT_THAT(take(queue), ElementsAre("a", "b", "c"));
}

TEST_F(Calls, AKeysNextRequestWaitsForTheLastOnesAnswerThroughItsRetries) {
  Dispatcher::Queue& queue = open();
  push(queue, "a1", "a");
  push(queue, "a2", "a");
  push(queue, "b1", "b");
  EXPECT_THAT(start(), ElementsAre("a1", "b1"));
  answer("a1", 503);
  EXPECT_THAT(start(), IsEmpty());
  now_ = dispatcher_.next_start(now_).value();
  EXPECT_THAT(start(), ElementsAre("a1"));
  answer("a1");
  EXPECT_THAT(start(), ElementsAre("a2"));
}

TEST_F(Calls, TasksShareTheConcurrency) {
  call_.concurrency = 2;
  Dispatcher::Queue& one = open();
  Dispatcher::Queue& other = open();
  push(one, "a");
  push(other, "b");
  push(other, "c");
  EXPECT_THAT(start(), ElementsAre("a", "b"));
  answer("a");
  EXPECT_THAT(start(), ElementsAre("c"));
}

TEST_F(Calls, AnotherVersionOfAStepHasItsOwnSettingsAndAnswers) {
  call_.cache_ms = 1000;
  Dispatcher::Queue& earlier = open();
  push(earlier, "a");
  start();
  answer("a");
  dispatcher_.close(earlier);
  call_.method = "POST";
  push(open(), "a");
  const std::vector<Attempt> attempts = dispatcher_.start(now_);
  ASSERT_THAT(attempts, SizeIs(1));
  EXPECT_EQ(attempts[0].call->method, "POST");
}

TEST_F(Calls, OnlyAnOutageIsRetried) {
  Dispatcher::Queue& queue = open();
  for (const int status : {200, 204, 301, 400, 404, 410, 422}) {
    push(queue, "a");
    start();
    answer("a", status);
    EXPECT_THAT(take(queue), SizeIs(1)) << status;
  }
  for (const int status : {401, 403, 408, 429, 500, 502, 503, 504}) {
    push(queue, "a");
    start();
    answer("a", status);
    EXPECT_THAT(take(queue), IsEmpty()) << status;
    now_ += kFirstRetryMs;
    ASSERT_THAT(start(), SizeIs(1));
    answer("a");
    EXPECT_THAT(take(queue), SizeIs(1));
  }
}

TEST_F(Calls, AServiceThatIsDownGetsFewRequestsAndIsReportedUntilItIsBack) {
  Dispatcher::Queue& queue = open();
  for (int number = 0; number < 500; ++number) push(queue, std::to_string(number));
  std::size_t requests = 0;
  for (const Millis end = now_ + 600'000; now_ < end; now_ += 50) {
    for (const std::string& url : start()) {
      ++requests;
      answer(url, 503);
    }
  }
  EXPECT_LT(requests, 250U);
  EXPECT_GT(requests, 120U);
  EXPECT_EQ(Dispatcher::statistics(queue, now_).outage, "http://users.test answers with status 503");
  now_ += kLongestRetryMs;
  for (int round = 0; round < 12; ++round) {
    for (const std::string& url : start()) answer(url);
  }
  EXPECT_EQ(Dispatcher::statistics(queue, now_).outage, "");
  EXPECT_THAT(take(queue), SizeIs(500));
}

TEST_F(Calls, RetryAfterHoldsEveryRequestBack) {
  Dispatcher::Queue& queue = open();
  push(queue, "a");
  push(queue, "b");
  start();
  answer("a", 429, 30'000);
  answer("b");
  push(queue, "c");
  now_ += 29'999;
  EXPECT_THAT(start(), IsEmpty());
  EXPECT_THAT(Dispatcher::statistics(queue, now_).outage, HasSubstr("429"));
  EXPECT_EQ(dispatcher_.next_start(now_), now_ + 1);
  ++now_;
  EXPECT_THAT(start(), ElementsAre("a", "c"));
}

TEST_F(Calls, ARequestThatAlwaysFailsHoldsUpOnlyItsOwnTaskAndCanBeGivenUp) {
  Dispatcher::Queue& stuck = open();
  Dispatcher::Queue& other = open();
  push(stuck, "poison", "k");
  push(stuck, "next", "k");
  for (int tries = 0; tries < 50; ++tries, now_ += kLongestRetryMs) {
    ASSERT_THAT(start(), ElementsAre("poison"));
    answer("poison", 500);
  }
  push(other, "a");
  push(other, "b");
  EXPECT_THAT(start(), ElementsAre("poison", "a", "b"));
  EXPECT_THAT(Dispatcher::statistics(stuck, now_).outage, HasSubstr("500"));
  EXPECT_EQ(Dispatcher::statistics(other, now_).outage, "");
  dispatcher_.give_up_oldest(stuck, now_);
  answer("poison", 500);
  now_ += kLongestRetryMs;
  EXPECT_THAT(start(), ElementsAre("next"));
}

TEST_F(Calls, TheCacheServesEqualRequestsUntilItExpires) {
  call_.cache_ms = 5000;
  Dispatcher::Queue& one = open();
  Dispatcher::Queue& other = open();
  push(one, "a", "k1");
  push(other, "a", "k2");
  dispatcher_.push(one, {.url = "a", .headers = {{"Tenant", "x"}}}, {}, now_);
  const std::vector<Attempt> attempts = dispatcher_.start(now_);
  ASSERT_THAT(attempts, SizeIs(2));
  dispatcher_.close(one);
  dispatcher_.finish({attempts[0].id, {.status = 404, .body = "a"}}, now_);
  now_ += 4999;
  push(other, "a", "k2");
  EXPECT_THAT(take(other), ElementsAre("a", "a"));
  ++now_;
  push(other, "a");
  EXPECT_THAT(start(), ElementsAre("a"));
  answer("a", 400);
  push(other, "a");
  EXPECT_THAT(start(), ElementsAre("a")) << "a refusal is not cached";
}

TEST(AnswerCache, DropsWhatWasUsedLongestAgo) {
  AnswerCache cache(3000);
  const auto answer =
      std::make_shared<const topology::CallAnswer>(topology::CallAnswer{.body = std::string(1000, 'x')});
  cache.put("a", answer, 10);
  cache.put("b", answer, 10);
  ASSERT_TRUE(cache.find("a", 0));
  cache.put("c", answer, 10);
  EXPECT_TRUE(cache.find("a", 0) && cache.find("c", 0));
  EXPECT_FALSE(cache.find("b", 0));
}

// Answers of any size arrive in pieces and in any order, and some requests fail half way.
TEST_F(Calls, MemoryStaysBoundedAndEveryRecordIsAnswered) {
  constexpr std::size_t kLargest = 4 * kMemory;
  constexpr std::size_t kPiece = 1000;
  constexpr std::size_t kRecords = 200;
  std::mt19937 random(7);
  std::vector<Dispatcher::Queue*> queues = {&open(), &open(), &open()};
  for (Dispatcher::Queue* queue : queues) {
    for (std::size_t record = 0; record < kRecords; ++record) push(*queue, "u", std::to_string(random() % 50));
  }
  struct Arrival {
    std::size_t received = 0;
    std::size_t size = 0;
  };
  std::map<RequestId, Arrival> arriving;
  std::size_t held = 0;
  std::size_t taken = 0;
  for (int turn = 0; taken < queues.size() * kRecords; ++turn, now_ += 10) {
    ASSERT_LT(turn, 500'000);
    for (const Attempt& attempt : dispatcher_.start(now_)) {
      arriving[attempt.id].size = random() % 10 == 0 ? kLargest : kPiece;
    }
    if (const AnswerPtr answer = dispatcher_.pop(*queues[random() % queues.size()])) {
      held -= answer->body.size();
      ++taken;
    }
    if (arriving.empty()) continue;
    const auto one = std::next(arriving.begin(), static_cast<int>(random() % arriving.size()));
    auto& [id, arrival] = *one;
    if (random() % 200 == 0) {
      held -= arrival.received;
      dispatcher_.finish({.id = id, .error = "none in time"}, now_);
      arriving.erase(one);
    } else if (dispatcher_.receive(id, kPiece)) {
      held += kPiece;
      ASSERT_LE(held, kMemory + kLargest);
      if ((arrival.received += kPiece) < arrival.size) continue;
      dispatcher_.finish({id, {.status = 200, .body = std::string(arrival.size, 'x')}}, now_);
      arriving.erase(one);
    }
  }
}

}  // namespace
}  // namespace millrace::calls
