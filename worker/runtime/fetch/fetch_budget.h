#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "common/base/clock.h"
#include "common/kafka/source.h"

namespace millrace::runtime {

// Keeps one consumer's fetched records within a budget, whatever the producers' batches and however well they compress.
// It only decides: how much to ask the brokers for, how much to unpack, and which inputs to move to disk.
class FetchBudget {
 public:
  static constexpr std::size_t kLeastFetchBytes = std::size_t{1} << 10U;

  FetchBudget(std::size_t budget_bytes, std::size_t most_fetch_bytes)
      : budget_(budget_bytes), most_fetch_(most_fetch_bytes) {}

  struct Limits {
    std::size_t fetch_bytes = 0;    // For `fetch.max.bytes`. It aims at a response that takes a quarter of the budget.
    std::size_t allowed_bytes = 0;  // For kafka::FetchLimits.
  };
  // Call at each turn of the thread.
  Limits next(Millis now, const kafka::FetchUsage& reading);

  // What one input holds.
  struct Holding {
    std::size_t bytes = 0;             // The memory of its records now.
    std::uint64_t received_bytes = 0;  // The total so far. The caller keeps these two up to date.

    std::uint64_t received_before = 0;
    std::size_t bytes_at_fetch = 0;
    std::uint64_t fetched_at = 0;  // By the total of the responses.
  };
  // The indexes of the inputs to move to disk: none while all fit, and else the largest.
  [[nodiscard]] std::vector<std::size_t> choose_spills(std::span<Holding* const> inputs);

 private:
  [[nodiscard]] std::size_t pinned_by(Holding& input) const;
  void size_fetches(Millis now, const kafka::FetchUsage& reading);

  std::size_t budget_;
  std::size_t most_fetch_;
  std::size_t fetch_ = kLeastFetchBytes;
  std::size_t held_ = 0;  // By the inputs, after the last spills.
  std::uint64_t response_total_ = 0;
  // The last few responses on the wire, and unpacked.
  double packed_ = 0;
  double unpacked_ = 0;
  // The largest response in this period, and in the one before.
  std::size_t largest_ = 0;
  std::size_t largest_before_ = 0;
  Millis period_ = 0;
};

}  // namespace millrace::runtime
