#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "common/base/clock.h"

namespace millrace::runtime {

// Which of a thread's partitions are fetched, where some share a queue. Whenever that queue has been full, librdkafka
// starts its next fetch from the same partition, and so would work a backlog off one partition after another. Here they
// go in rounds: one that has had its share waits until all others with a backlog have had theirs.
class FetchTurns {
 public:
  struct Seat {
    std::size_t taken_bytes = 0;  // The total so far. The caller keeps this and `paused` up to date.
    bool paused = false;          // Its task would not take records.
    bool own_queue = false;       // It takes turns too, but stops by leaving its queue alone.
    bool fetching = true;         // The decision.

    std::size_t taken_at_round = 0;
    std::size_t taken_at_turn = 0;
    bool served = false;  // It has had its share of this round, or all that there was.
  };

  static constexpr std::size_t kShareBytes = std::size_t{256} << 10U;
  // A partition without a leader, say, must not keep the others waiting.
  static constexpr Millis kPatienceMs = 250;

  // Call after each batch from the queue. `has_backlog` is asked about a seat's index, and only when that matters.
  template <typename HasBacklog>
  void decide(std::span<Seat* const> seats, bool queue_is_empty, Millis now, HasBacklog has_backlog) {
    bool contested = false;
    for (Seat* seat : seats) {
      if (!seat->served && seat->taken_bytes != seat->taken_at_turn) moved_at_ = now;
      seat->served = seat->served || seat->paused || had(*seat) >= kShareBytes;
      contested = contested || (!seat->paused && had(*seat) >= kShareBytes);
    }
    bool goes_on = !contested;
    for (std::size_t index = 0; index < seats.size() && !goes_on; ++index) {
      goes_on = !seats[index]->served && has_backlog(index);
      seats[index]->served = !goes_on;
    }
    if (!contested) moved_at_ = now;
    if (!goes_on || (queue_is_empty && now - moved_at_ > kPatienceMs)) {
      begin_round(seats);
      moved_at_ = now;
    }
    for (Seat* seat : seats) {
      // Stopping drops what was fetched, so it waits for the end of the partition's part of a fetch.
      const bool in_mid_fetch = !seat->own_queue && seat->taken_bytes != seat->taken_at_turn;
      seat->fetching = !seat->paused && had(*seat) < (in_mid_fetch ? 8 : 1) * kShareBytes;
      seat->taken_at_turn = seat->taken_bytes;
    }
  }

 private:
  static std::size_t had(const Seat& seat) { return seat.taken_bytes - seat.taken_at_round; }

  // Batches differ in size, so what one has had beyond the smallest full share counts toward its next.
  static void begin_round(std::span<Seat* const> seats) {
    std::size_t share = SIZE_MAX;
    for (const Seat* seat : seats) {
      if (!seat->paused && had(*seat) >= kShareBytes) share = std::min(share, had(*seat));
    }
    for (Seat* seat : seats) {
      seat->taken_at_round += std::min(share, had(*seat));
      seat->served = false;
    }
  }

  Millis moved_at_ = 0;  // When a partition that the round waits for last had a record.
};

}  // namespace millrace::runtime
