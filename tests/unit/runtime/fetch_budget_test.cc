#include "worker/runtime/fetch/fetch_budget.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace millrace::runtime {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
constexpr std::size_t kBudget = 16 * kMiB;
constexpr std::size_t kMostFetch = kMiB;
constexpr std::size_t kLeast = FetchBudget::kLeastFetchBytes;

// Brokers that fill every fetch with records which unpack to `ratio` times their size. Returns the sizes asked for.
std::vector<std::size_t> fetch_backlog(FetchBudget& budget, Millis now, std::size_t ratio) {
  std::vector<std::size_t> sizes{budget.next(now, {}).fetch_bytes};
  for (int fetch = 0; fetch < 30; ++fetch) {
    const std::size_t bytes = sizes.back();
    sizes.push_back(
        budget.next(now, {.response_bytes = bytes, .largest_response = bytes, .received_bytes = bytes * ratio})
            .fetch_bytes);
  }
  return sizes;
}

TEST(FetchBudget, AsksForWhatUnpacksToAQuarterOfTheBudget) {
  const struct {
    std::size_t ratio;
    std::size_t want;
  } cases[] = {{2, kMostFetch}, {16, 256 * kKiB}, {64, 64 * kKiB}, {1024, 4 * kKiB}, {10'000, kLeast}};
  for (const auto& [ratio, want] : cases) {
    FetchBudget budget(kBudget, kMostFetch);
    const std::vector<std::size_t> sizes = fetch_backlog(budget, 0, ratio);
    EXPECT_EQ(sizes.front(), kLeast) << ratio;
    EXPECT_EQ(sizes.back(), want) << ratio;
    EXPECT_EQ(std::ranges::max(sizes), want) << ratio;
  }
}

TEST(FetchBudget, DoesNotMeetABurstWithTheLastBacklogsFetches) {
  FetchBudget budget(kBudget, kMostFetch);
  ASSERT_EQ(fetch_backlog(budget, 0, 2).back(), kMostFetch);
  EXPECT_EQ(budget.next(1500, {}).fetch_bytes, kMostFetch);
  EXPECT_LE(std::ranges::max(fetch_backlog(budget, 5000, 64)) * 64, kBudget / 2);
}

TEST(FetchBudget, AllowsLessAsTheQueuesFill) {
  const struct {
    const char* name;
    kafka::FetchUsage reading;
    std::size_t want;
  } cases[] = {{"empty", {}, 4 * kLeast},
               {"half full", {.waiting_bytes = kBudget / 2, .taken = true}, 2 * kLeast},
               {"nearly full", {.waiting_bytes = kBudget - 1, .taken = true}, kLeast},
               {"full, and being worked off", {.waiting_bytes = kBudget, .taken = true}, 0},
               {"full of records that wait for another", {.waiting_bytes = 2 * kBudget}, 1}};
  for (const auto& [name, reading, want] : cases)
    EXPECT_EQ(FetchBudget(kBudget, kMostFetch).next(0, reading).allowed_bytes, want) << name;
}

class Spills : public testing::Test {
 protected:
  void receive(const std::vector<std::size_t>& sizes) {
    inputs_.resize(sizes.size());
    for (std::size_t index = 0; index < sizes.size(); ++index) {
      inputs_[index].bytes += sizes[index];
      inputs_[index].received_bytes += sizes[index];
    }
  }

  std::vector<std::size_t> chosen() {
    std::vector<FetchBudget::Holding*> all;
    for (FetchBudget::Holding& input : inputs_) all.push_back(&input);
    return budget_.choose_spills(all);
  }

  FetchBudget budget_{kBudget, kMostFetch};
  std::vector<FetchBudget::Holding> inputs_;
};

using Indexes = std::vector<std::size_t>;

TEST_F(Spills, AreNoneWithinTheBudgetAndThenTheLargestUntilAResponseFits) {
  receive({3 * kMiB, 0, 4 * kMiB, kMiB, 2 * kMiB, 3 * kMiB, 3 * kMiB});
  EXPECT_EQ(chosen(), Indexes{});
  receive({kKiB, 0, 0, 0, 0, 0, 0});
  EXPECT_EQ(chosen(), (Indexes{2, 0}));
}

TEST_F(Spills, WhatInputsHoldLeavesLessRoomForResponses) {
  receive({12 * kMiB});
  EXPECT_EQ(chosen(), Indexes{});
  EXPECT_EQ(budget_.next(0, {}).allowed_bytes, kLeast);
}

TEST_F(Spills, CountABatchWholeUntilItsLastRecordHasGone) {
  receive({10 * kMiB, 0});
  EXPECT_EQ(chosen(), Indexes{});
  inputs_[0].bytes = kKiB;
  receive({0, 7 * kMiB});
  EXPECT_EQ(chosen(), Indexes{0});
  inputs_[0].bytes = 0;
  EXPECT_EQ(chosen(), Indexes{});
}

TEST_F(Spills, CountAWholeResponseForAFewRecordsThatStayLong) {
  receive(std::vector<std::size_t>(20, kKiB));
  EXPECT_EQ(chosen(), Indexes{});
  budget_.next(0, {.response_bytes = kBudget + 1});
  EXPECT_EQ(chosen().size(), 8U);
}

}  // namespace
}  // namespace millrace::runtime
