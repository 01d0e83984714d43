#include "common/kafka/wire/delivery.h"

#include <algorithm>
#include <utility>

namespace millrace::kafka::wire {
namespace {

constexpr Millis kDeadlineCheckMs = 250;

}  // namespace

Delivery::Delivery(const DeliverySettings& settings)
    : outbox_(settings.timeout_ms),
      transaction_(settings.transactional_id, settings.transaction_timeout_ms, settings.timeout_ms) {}

void Delivery::close() {
  const bool is_fenced = failure_ && failure_->code() == kFenced;
  stage_ = transaction_.is_open() && !is_fenced ? Stage::kDraining : Stage::kClosed;
}

void Delivery::fail(const Error& error) {
  if (!failure_) failure_ = error;
  stage_ = stage_ <= Stage::kFailed ? Stage::kFailed : Stage::kClosed;
}

std::vector<Call> Delivery::step(const Metadata& metadata, Millis now) {
  std::vector<Call> calls;
  try {
    if (stage_ == Stage::kWorking) {
      work(metadata, now, calls);
    } else {
      wind_up(metadata, now, calls);
    }
  } catch (const Error& error) {
    fail(error);
    calls.clear();
  }
  calls_in_flight_ += calls.size();
  return calls;
}

void Delivery::work(const Metadata& metadata, Millis now, std::vector<Call>& calls) {
  take_orders(now);
  transaction_.check_deadline(throttled_until_, now);
  outbox_.check_deadline(throttled_until_, now);
  if (transaction_.has_id()) outbox_.take_calls(sender(), metadata, now, calls);
  transaction_.take_calls(outbox_, metadata, now, calls);
}

void Delivery::take_orders(Millis now) {
  for (;; orders_.pop_front()) {
    if (goal_ && is_reached(*goal_)) {
      goal_.reset();
      ++goals_reached_;
    }
    if (!transaction_.is_open()) write_may_arrive_ = false;
    if (orders_.empty() || transaction_.is_ending()) return;
    if (auto* batch = std::get_if<OutgoingBatch>(&orders_.front())) {
      transaction_.begin();
      outbox_.add(std::move(*batch), now);
    } else if (const auto* offsets = std::get_if<Offsets>(&orders_.front())) {
      if (offsets->offsets.empty()) continue;
      transaction_.begin();
      transaction_.add_offsets(offsets->group, offsets->offsets);
    } else {
      goal_ = std::get<Goal>(orders_.front());
      batches_before_goal_ = outbox_.added();
      if (goal_ == Goal::kInitialise) transaction_.initialise();
      if (goal_ == Goal::kCommit && transaction_.is_open()) transaction_.commit();
    }
  }
}

bool Delivery::is_reached(Goal goal) const {
  if (goal == Goal::kInitialise) return transaction_.has_id();
  return outbox_.confirmed() >= batches_before_goal_ && !transaction_.is_ending();
}

// Under the first protocol an abort keeps the epoch. A write that came after its marker would open a transaction that
// nothing ends, so such a transaction is left to the next fence or to its time-out.
void Delivery::wind_up(const Metadata& metadata, Millis now, std::vector<Call>& calls) {
  if (stage_ == Stage::kDraining && calls_in_flight_ == 0) {
    transaction_.abort();
    const bool is_safe = !write_may_arrive_ || sender().protocol == TransactionProtocol::kSecond;
    stage_ = is_safe ? Stage::kAborting : Stage::kClosed;
  }
  if (stage_ != Stage::kAborting) return;
  if (transaction_.is_ending()) {
    transaction_.take_calls(outbox_, metadata, now, calls);
  } else {
    stage_ = Stage::kClosed;
  }
}

void Delivery::on_answer(const Call& call, const Answer& answer, Millis now) {
  --calls_in_flight_;
  if (answer.throttle_ms > 0) throttled_until_ = std::max(throttled_until_, now + answer.throttle_ms);
  const bool is_write = std::holds_alternative<Produce>(call.message);
  if (answer.may_arrive && (is_write || std::holds_alternative<TxnOffsetCommit>(call.message)))
    write_may_arrive_ = true;
  if (stage_ != Stage::kWorking && stage_ != Stage::kAborting) return;
  try {
    if (is_write) {
      outbox_.on_answer(call, answer, now);
    } else {
      transaction_.on_answer(call, answer, outbox_, now);
    }
  } catch (const Error& error) {
    fail(error);
  }
}

std::optional<Millis> Delivery::next_step(Millis now) const {
  const bool has_work = goal_ || transaction_.is_open() || outbox_.confirmed() < outbox_.added();
  if (!has_work || (stage_ != Stage::kWorking && stage_ != Stage::kAborting)) return std::nullopt;
  const Millis check = now + kDeadlineCheckMs;
  return std::min({check, outbox_.next_retry(now).value_or(check), transaction_.next_retry(now).value_or(check)});
}

}  // namespace millrace::kafka::wire
