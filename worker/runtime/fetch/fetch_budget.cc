#include "worker/runtime/fetch/fetch_budget.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace millrace::runtime {
namespace {

constexpr std::size_t kResponsesInBudget = 4;
constexpr Millis kPeriodMs = 1000;
// So that the start of a burst takes few round trips, once it is known how the records unpack.
constexpr std::size_t kQuietFetchBytes = std::size_t{32} << 10U;

}  // namespace

FetchBudget::Limits FetchBudget::next(Millis now, const kafka::FetchUsage& reading) {
  response_total_ += reading.response_bytes;
  size_fetches(now, reading);
  if (reading.waiting_bytes < budget_) {
    const std::size_t room = budget_ - std::clamp(held_, reading.waiting_bytes, budget_);
    const std::size_t responses = 1 + ((kResponsesInBudget - 1) * room / budget_);
    return {fetch_, responses * fetch_};
  }
  // Records that nobody takes may be waiting for one that has yet to come.
  return {fetch_, reading.taken ? 0U : 1U};
}

void FetchBudget::size_fetches(Millis now, const kafka::FetchUsage& reading) {
  if (const Millis period = now / kPeriodMs; period != period_) {
    largest_before_ = period == period_ + 1 ? largest_ : 0;
    largest_ = 0;
    period_ = period;
  }
  largest_ = std::max(largest_, reading.largest_response);
  packed_ += static_cast<double>(reading.response_bytes);
  unpacked_ += static_cast<double>(reading.received_bytes);

  // It grows by steps, as a burst may unpack to many times more than what came before it.
  const std::size_t grown = std::min(most_fetch_, std::max({2 * largest_, 2 * largest_before_, kQuietFetchBytes}));
  const double fitting = unpacked_ > 0 ? static_cast<double>(budget_) / kResponsesInBudget * packed_ / unpacked_ : 0;
  fetch_ = std::max(static_cast<std::size_t>(std::min(static_cast<double>(grown), fitting)), kLeastFetchBytes);

  if (const auto remembered = static_cast<double>(kResponsesInBudget * fetch_); packed_ > remembered) {
    unpacked_ = unpacked_ > 0 ? std::max(1.0, unpacked_ * remembered / packed_) : 0;
    packed_ = remembered;
  }
}

// A record keeps its whole batch in memory and, if that was not compressed, the whole response. Recent responses are
// mostly records that other inputs still hold. An old one may be there for this input alone.
std::size_t FetchBudget::pinned_by(Holding& input) const {
  if (std::exchange(input.received_before, input.received_bytes) != input.received_bytes) {
    input.bytes_at_fetch = input.bytes;
    input.fetched_at = response_total_;
  }
  if (input.bytes == 0) return 0;
  return std::max({input.bytes, input.bytes_at_fetch, response_total_ - input.fetched_at > budget_ ? most_fetch_ : 0});
}

std::vector<std::size_t> FetchBudget::choose_spills(std::span<Holding* const> inputs) {
  held_ = 0;
  for (Holding* input : inputs) held_ += pinned_by(*input);
  if (held_ <= budget_) return {};

  std::vector<std::pair<std::size_t, std::size_t>> by_size;
  by_size.reserve(inputs.size());
  for (std::size_t index = 0; index < inputs.size(); ++index) by_size.emplace_back(pinned_by(*inputs[index]), index);
  std::ranges::sort(by_size, std::greater());
  std::vector<std::size_t> chosen;
  for (const auto& [bytes, index] : by_size) {
    // This leaves room for the next response.
    if (held_ <= budget_ - (budget_ / kResponsesInBudget)) break;
    held_ -= bytes;
    chosen.push_back(index);
  }
  return chosen;
}

}  // namespace millrace::runtime
