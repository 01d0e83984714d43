#include "tests/chaos/data/service.h"

#include <map>
#include <random>
#include <string>
#include <utility>

#include "worker/calls/dispatcher.h"

namespace millrace::chaos {
namespace {

using calls::Dispatcher;

class SimulatedCalls final : public topology::CallService {
 public:
  SimulatedCalls(const fakes::VirtualTime& time, std::uint64_t seed) : time_(time), random_(seed) {}

  std::unique_ptr<topology::CallQueue> open(std::shared_ptr<const topology::CallDefinition> call,
                                            std::function<void()> /*on_ready*/) override {
    return std::make_unique<Queue>(*this, dispatcher_.open(std::move(call), {}));
  }

 private:
  class Queue final : public topology::CallQueue {
   public:
    Queue(SimulatedCalls& calls, Dispatcher::Queue& queue) : calls_(calls), queue_(queue) {}
    Queue(const Queue&) = delete;
    Queue& operator=(const Queue&) = delete;
    ~Queue() override { calls_.dispatcher_.close(queue_); }

    void push(topology::CallRequest request, std::optional<std::string> key) override {
      calls_.dispatcher_.push(queue_, std::move(request), std::move(key), calls_.catch_up());
    }
    [[nodiscard]] bool ready() const override {
      calls_.catch_up();
      return Dispatcher::ready(queue_);
    }
    calls::AnswerPtr pop() override { return calls_.dispatcher_.pop(queue_); }
    void give_up_oldest() override { calls_.dispatcher_.give_up_oldest(queue_, calls_.catch_up()); }
    [[nodiscard]] topology::CallRoom room() const override { return calls_.room_; }
    [[nodiscard]] topology::CallStatistics statistics() const override { return {}; }

   private:
    SimulatedCalls& calls_;
    Dispatcher::Queue& queue_;
  };

  // Does all that has fallen due, each at its own time, and returns the present.
  Millis catch_up() {
    for (start(); !ends_.empty() && ends_.begin()->first <= time_.now(); start()) {
      auto ended = ends_.extract(ends_.begin());
      now_ = ended.key();
      dispatcher_.finish(std::move(ended.mapped()), now_);
    }
    now_ = time_.now();
    start();
    return now_;
  }

  void start() {
    for (const calls::Attempt& attempt : dispatcher_.start(now_)) {
      calls::Outcome outcome{attempt.id, answer_call(*attempt.call, *attempt.request)};
      if (random_() % 30 == 0) outcome.answer.status = 503;
      const std::uint64_t slowest_ms = random_() % 10 == 0 ? 400 : 20;
      ends_.emplace(now_ + static_cast<Millis>(random_() % slowest_ms), std::move(outcome));
    }
  }

  const fakes::VirtualTime& time_;
  std::mt19937_64 random_;
  topology::CallRoom room_{.records = 4 + (random_() % 30), .bytes = topology::kMaxAnswerBytes};
  Dispatcher dispatcher_{topology::kMaxAnswerBytes};
  Millis now_ = time_.now();
  std::multimap<Millis, calls::Outcome> ends_;
};

}  // namespace

topology::CallAnswer answer_call(const topology::CallDefinition& /*call*/, const topology::CallRequest& request) {
  return {.status = 200, .content_type = "application/json", .body = std::to_string(request.url.size())};
}

std::shared_ptr<topology::CallService> simulated_calls(const fakes::VirtualTime& time, std::uint64_t seed) {
  return std::make_shared<SimulatedCalls>(time, seed);
}

}  // namespace millrace::chaos
