#include "common/kafka/wire/connection.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <utility>

namespace millrace::kafka::wire {
namespace {

// A broker sends a batch whole, however little was asked for.
constexpr std::size_t kMostResponseBytes = 1'000'000'000;

}  // namespace

void Connection::move_to(const Address& address, Millis now) {
  if (address == address_) return;
  if (session_ || dial_) fail(kTransport, "the broker has moved to " + to_string(address), now);
  address_ = address;
  dial_at_ = backoff_ms_ = 0;
}

void Connection::add(Request request, Handler handler, Millis now) {
  waiting_.push_back({std::move(request), std::move(handler), now});
}

Millis Connection::advance(Millis now) {
  if (dial_ && dial_->done()) finish_dial(now);
  const bool must_log_in = session_ && session_->log_in_again_at.value_or(kNever) <= now;
  try {
    if (!waiting_.empty() && !dial_ && (session_ ? must_log_in && in_flight_.empty() : now >= dial_at_)) {
      begin_dial(now);
    }
    if (session_ && !must_log_in) write(now);
    if (session_ && session_->channel.flush() && in_flight_.size() == 1) active_at_ = now;
  } catch (const std::exception& error) {
    fail(kTransport, error.what(), now);
  }
  const Millis next = expire(now);
  if (!session_) return waiting_.empty() || dial_ ? next : std::min(next, dial_at_);
  const Millis most_idle_ms = links_.dialer.settings.most_idle_ms;
  if (!is_idle() || most_idle_ms == 0) return next;
  if (now - active_at_ >= most_idle_ms) close();
  return session_ ? active_at_ + most_idle_ms : kNever;
}

void Connection::begin_dial(Millis now) {
  dial_ = std::make_unique<Dial>(links_.dialer, address_, std::exchange(session_, std::nullopt), links_.wakeup);
  active_at_ = now;
}

void Connection::finish_dial(Millis now) {
  Dial::Outcome outcome = std::move(dial_->outcome());
  dial_.reset();
  if (!outcome.session) return fail(outcome.error, outcome.cause, now);
  session_ = std::move(outcome.session);
  active_at_ = now;
  links_.on_open(session_->versions);
}

void Connection::write(Millis now) {
  while (!waiting_.empty()) {
    Exchange& next = waiting_.front();
    const Api api = next.request.api;
    const Version version = session_->versions.choose(api);
    if (version >= 0) session_->channel.send(api, version, std::exchange(next.request.write, nullptr));
    Exchange exchange = std::move(next);
    waiting_.pop_front();
    if (version < 0) {
      refuse(std::move(exchange), kTooOld, why_too_old(api));
      continue;
    }
    if (in_flight_.empty()) active_at_ = now;
    exchange.version = version;
    in_flight_.push_back(std::move(exchange));
  }
}

Millis Connection::deadline_of(const Exchange& exchange) const {
  return std::max(exchange.added_at, throttled_until_) + exchange.request.timeout_ms;
}

// Returns the next deadline.
Millis Connection::expire(Millis now) {
  const auto is_late = [&](const Exchange& exchange) { return deadline_of(exchange) <= now; };
  if (const auto late = std::ranges::find_if(in_flight_, is_late); late != in_flight_.end()) {
    fail(kTimedOut, fmt::format("a {} request had no answer in time", late->request.api.name), now);
  }
  if (const auto late = std::ranges::find_if(waiting_, is_late); late != waiting_.end()) {
    Exchange exchange = std::move(*late);
    waiting_.erase(late);
    refuse(std::move(exchange), kTimedOut, "no connection was ready in time");
    return now;
  }
  Millis next = kNever;
  for (const auto* queue : {&in_flight_, &waiting_}) {
    for (const Exchange& exchange : *queue) next = std::min(next, deadline_of(exchange));
  }
  return next;
}

std::optional<pollfd> Connection::to_poll() const {
  if (!session_) return std::nullopt;
  return pollfd{session_->channel.descriptor(), session_->channel.events(), 0};
}

void Connection::receive(Millis now) {
  if (!session_) return;
  try {
    const std::uint64_t before = session_->channel.received_bytes();
    while (const auto body = session_->channel.receive(kMostResponseBytes)) {
      const Exchange exchange = std::move(in_flight_.front());
      in_flight_.pop_front();
      backoff_ms_ = 0;
      Reply reply{.sent = true,
                  .version = exchange.version,
                  .flexible = exchange.version >= exchange.request.api.first_flexible,
                  .body = *body};
      links_.deliver(exchange.handler, reply);
    }
    if (session_->channel.received_bytes() != before) active_at_ = now;
  } catch (const std::exception& error) {
    // Brokers close connections that are idle.
    in_flight_.empty() ? close() : fail(kTransport, error.what(), now);
  }
}

Millis Connection::silent_since() const {
  if (dial_ && !waiting_.empty()) return active_at_;
  if (in_flight_.empty()) return kNever;
  return std::max(active_at_, throttled_until_) + in_flight_.front().request.wait_ms;
}

void Connection::fail(ErrorCode error, const std::string& why, Millis now) {
  close();
  const ConnectionSettings& settings = links_.dialer.settings;
  backoff_ms_ = std::min(std::max(2 * backoff_ms_, settings.first_backoff_ms), settings.longest_backoff_ms);
  dial_at_ = now + backoff_ms_;
  std::deque<Exchange> sent = std::exchange(in_flight_, {});
  std::deque<Exchange> unsent = std::exchange(waiting_, {});
  links_.on_failure(fmt::format("{}: {}", to_string(address_), why));
  for (Exchange& exchange : sent) refuse(std::move(exchange), error, why);
  for (Exchange& exchange : unsent) refuse(std::move(exchange), error, why);
}

void Connection::close() {
  session_.reset();
  throttled_until_ = 0;
  if (!dial_) return;
  dial_->cancel();
  links_.abandoned.push_back(std::move(dial_));
}

void Connection::refuse(Exchange exchange, ErrorCode error, const std::string& why) {
  Reply reply{.error = error, .cause = fmt::format("{}: {}", to_string(address_), why), .sent = exchange.version >= 0};
  links_.deliver(exchange.handler, reply);
}

}  // namespace millrace::kafka::wire
