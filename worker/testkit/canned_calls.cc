#include "worker/testkit/canned_calls.h"

#include <fmt/format.h>

#include <deque>
#include <stdexcept>
#include <utility>

#include "worker/plan/names.h"

namespace millrace::topology {
namespace {

// Small, so that records also wait in the store alone.
constexpr CallRoom kRoom{.records = 8, .bytes = kMaxAnswerBytes};

class CannedQueue final : public CallQueue {
 public:
  CannedQueue(std::shared_ptr<const CallDefinition> call, const AnswerCall& answer)
      : call_(std::move(call)), answer_(answer) {}

  void push(CallRequest request, std::optional<std::string> /*key*/) override {
    requests_.push_back(std::move(request));
  }
  [[nodiscard]] bool ready() const override { return !requests_.empty(); }

  std::shared_ptr<const CallAnswer> pop() override {
    if (requests_.empty()) return nullptr;
    if (!answer_) throw std::runtime_error(place_of(call_->at) + ": no request is made here; give canned answers");
    CallAnswer answer = answer_(*call_, requests_.front());
    requests_.pop_front();
    if (kind_of_answer(call_->method, answer.status) == AnswerKind::kOutage) {
      throw std::runtime_error(fmt::format("{}: after status {} a worker waits and asks again; give the final answer",
                                           place_of(call_->at), answer.status));
    }
    if (answer.body.size() > kMaxAnswerBytes) answer = {.status = answer.status, .too_large = true};
    return std::make_shared<const CallAnswer>(std::move(answer));
  }

  void give_up_oldest() override { requests_.pop_front(); }
  [[nodiscard]] CallRoom room() const override { return kRoom; }
  [[nodiscard]] CallStatistics statistics() const override { return {}; }

 private:
  std::shared_ptr<const CallDefinition> call_;
  const AnswerCall& answer_;
  std::deque<CallRequest> requests_;
};

class CannedCalls final : public CallService {
 public:
  explicit CannedCalls(AnswerCall answer) : answer_(std::move(answer)) {}
  std::unique_ptr<CallQueue> open(std::shared_ptr<const CallDefinition> call,
                                  std::function<void()> /*on_ready*/) override {
    return std::make_unique<CannedQueue>(std::move(call), answer_);
  }

 private:
  AnswerCall answer_;
};

}  // namespace

std::unique_ptr<CallService> make_canned_calls(AnswerCall answer) {
  return std::make_unique<CannedCalls>(std::move(answer));
}

}  // namespace millrace::topology
