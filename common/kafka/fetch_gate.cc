#include "common/kafka/fetch_gate.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/kafka/consumer.h"

namespace millrace::kafka {
namespace {

constexpr std::int16_t kFetchApiKey = 1;
constexpr const char* kInterceptorName = "gate";
// A broker's next request shows that its last response has been unpacked. If its queues are all full, none comes.
constexpr Millis kUnpackingMs = 20;
constexpr std::chrono::milliseconds kReminderInterval{5};

struct Gates {
  std::mutex mutex;
  std::map<const Client*, FetchGate*> by_consumer;
};

Gates& gates() {
  static Gates all;
  return all;
}

}  // namespace

struct FetchGate::Callbacks {
  static rd_kafka_resp_err_t on_request(rd_kafka_t*, int, const char*, std::int32_t broker, std::int16_t, std::int16_t,
                                        std::int32_t, std::size_t, void* gate) {
    static_cast<FetchGate*>(gate)->note_request(broker);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
  }

  static rd_kafka_resp_err_t on_response(rd_kafka_t*, int, const char*, std::int32_t broker, std::int16_t api_key,
                                         std::int16_t, std::int32_t, std::size_t bytes, std::int64_t,
                                         rd_kafka_resp_err_t error, void* gate) {
    if (api_key == kFetchApiKey && error == RD_KAFKA_RESP_ERR_NO_ERROR)
      static_cast<FetchGate*>(gate)->pass(broker, bytes);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
  }

  static rd_kafka_resp_err_t on_new(rd_kafka_t* handle, const rd_kafka_conf_t*, void* gate, char*, std::size_t) {
    rd_kafka_interceptor_add_on_request_sent(handle, kInterceptorName, on_request, gate);
    return rd_kafka_interceptor_add_on_response_received(handle, kInterceptorName, on_response, gate);
  }
};

void FetchGate::intercept(rd_kafka_conf_t* conf) {
  rd_kafka_conf_interceptor_add_on_new(conf, kInterceptorName, Callbacks::on_new, this);
}

void FetchGate::attach(const Client& consumer) {
  const std::scoped_lock lock(gates().mutex);
  gates().by_consumer[&consumer] = this;
}

void FetchGate::detach() {
  const std::scoped_lock lock(gates().mutex, mutex_);
  std::erase_if(gates().by_consumer, [this](const auto& entry) { return entry.second == this; });
  detached_ = true;
  changed_.notify_all();
}

FetchGate* FetchGate::of(const Client& consumer) {
  const std::scoped_lock lock(gates().mutex);
  const auto found = gates().by_consumer.find(&consumer);
  return found == gates().by_consumer.end() ? nullptr : found->second;
}

void FetchGate::add(Queue& queue, Wakeup& wakeup) {
  queues_.push_back(&queue);
  const std::scoped_lock lock(mutex_);
  wakeup_ = &wakeup;
}

void FetchGate::remove(Queue& queue) {
  std::erase(queues_, &queue);
  const std::scoped_lock lock(mutex_);
  if (queues_.empty()) wakeup_ = nullptr;
}

FetchGate::Reading FetchGate::read() {
  Reading reading;
  {
    const Millis now = steady_clock_ms();
    const std::scoped_lock lock(mutex_);
    for (auto& [broker, response] : unpacking_) {
      if (now - response.since >= kUnpackingMs) finish(response);
    }
    reading = std::exchange(unpacked_, {});
    passed_ -= reading.response_bytes;
    // The last allowance was for the room that those have taken.
    allowed_ -= std::min(allowed_, reading.response_bytes);
  }
  for (Queue* queue : queues_) {
    reading.waiting_bytes += queue->weigh();
    reading.received_bytes += queue->received_bytes_ - std::exchange(queue->reported_bytes_, queue->received_bytes_);
    reading.taken = std::exchange(queue->taken_, false) || reading.taken;
  }
  return reading;
}

void FetchGate::allow(std::size_t response_bytes) {
  const std::scoped_lock lock(mutex_);
  allowed_ = response_bytes;
  if (serving_ != next_ticket_ && passed_ < allowed_) changed_.notify_all();
}

void FetchGate::pass(std::int32_t broker, std::size_t bytes) {
  std::unique_lock lock(mutex_);
  finish(unpacking_[broker]);
  const std::uint64_t ticket = next_ticket_++;
  changed_.wait(lock, [&] { return serving_ == ticket; });
  while (!detached_ && passed_ >= allowed_) {
    if (wakeup_ != nullptr) wakeup_->signal();
    changed_.wait_for(lock, kReminderInterval);
  }
  passed_ += bytes;
  unpacking_[broker] = {bytes, steady_clock_ms()};
  if (++serving_ != next_ticket_) changed_.notify_all();
}

void FetchGate::note_request(std::int32_t broker) {
  const std::scoped_lock lock(mutex_);
  finish(unpacking_[broker]);
}

void FetchGate::finish(Unpacking& response) {
  unpacked_.largest_response = std::max(unpacked_.largest_response, response.bytes);
  unpacked_.response_bytes += std::exchange(response.bytes, 0);
}

}  // namespace millrace::kafka
