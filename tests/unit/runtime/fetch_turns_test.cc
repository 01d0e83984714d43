#include "worker/runtime/tasks/fetch_turns.h"

#include <gtest/gtest.h>

#include <array>
#include <string>

namespace millrace::runtime {
namespace {

class ThreeSeats : public testing::Test {
 protected:
  // Gives a seat a share, or none if `seat` is past the last. Returns who fetches afterwards, as in "y-y".
  std::string turn(std::size_t seat = 3, bool queue_is_empty = false) {
    if (seat < seats_.size()) seats_.at(seat).taken_bytes += FetchTurns::kShareBytes;
    const std::array pointers{seats_.data(), &seats_[1], &seats_[2]};
    turns_.decide(pointers, queue_is_empty, now_, [this](std::size_t index) { return behind_.at(index); });
    std::string fetching;
    for (const FetchTurns::Seat& each : seats_) fetching += each.fetching ? 'y' : '-';
    return fetching;
  }

  FetchTurns turns_;
  std::array<FetchTurns::Seat, 3> seats_;
  std::array<bool, 3> behind_{true, true, true};
  Millis now_ = 0;
};

TEST_F(ThreeSeats, EachBacklogGetsItsShareBeforeAnyGetsMore) {
  EXPECT_EQ(turn(0), "yyy") << "the rest of its fetch is on its way";
  EXPECT_EQ(turn(1), "-yy");
  EXPECT_EQ(turn(), "--y");
  EXPECT_EQ(turn(2), "yyy");
}

TEST_F(ThreeSeats, WhatOneHasHadTooMuchCountsInTheNextRound) {
  seats_[0].own_queue = true;
  EXPECT_EQ(turn(0), "-yy") << "with its own queue it stops at once";
  turn(1);
  EXPECT_EQ(turn(1), "-yy");
  EXPECT_EQ(turn(2), "y-y");
  EXPECT_EQ(turn(0), "--y");
  EXPECT_EQ(turn(2), "yyy");
}

TEST_F(ThreeSeats, ALoneBacklogNeverStops) {
  behind_ = {true, false, false};
  for (int round = 0; round < 3; ++round) EXPECT_EQ(turn(0) + turn(), "yyyyyy");
}

TEST_F(ThreeSeats, APartitionThatBringsNothingIsNotWaitedFor) {
  turn(0);
  EXPECT_EQ(turn(3, true), "-yy");
  now_ += FetchTurns::kPatienceMs + 1;
  EXPECT_EQ(turn(3, true), "yyy");
}

TEST_F(ThreeSeats, APausedTaskFetchesNothingUntilItGoesOn) {
  behind_ = {true, false, false};
  seats_[0].paused = true;
  EXPECT_EQ(turn(), "-yy");
  seats_[0].paused = false;
  EXPECT_EQ(turn(), "yyy");
}

}  // namespace
}  // namespace millrace::runtime
