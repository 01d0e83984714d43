#include "tests/fakes/virtual_time.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace millrace::fakes {
namespace {

constexpr Millis kNever = std::numeric_limits<Millis>::max();
// A turn takes no time, so a loop that never sleeps would stop the clock.
constexpr int kTurnsPerMs = 4;

}  // namespace

class VirtualTime::VirtualLoop final : public Loop {
 public:
  VirtualLoop(VirtualTime& time, const char* name, Wakeup& wakeup, std::function<Millis()> turn,
              std::function<void(std::exception_ptr)> on_failure)
      : owner(time.owner_),
        time_(time),
        name_(name),
        wakeup_(wakeup),
        turn_(std::move(turn)),
        on_failure_(std::move(on_failure)) {
    time_.loops_.push_back(this);
  }
  ~VirtualLoop() override { std::erase(time_.loops_, this); }
  VirtualLoop(const VirtualLoop&) = delete;
  VirtualLoop& operator=(const VirtualLoop&) = delete;

  Millis due_at() {
    if (in_turn) return kNever;
    if (wakeup_.take_signal()) wake_at_ = 0;
    return std::max(wake_at_, not_before);
  }

  void take_turn() {
    in_turn = true;
    const std::string_view outer = std::exchange(time_.current_loop_, name_);
    try {
      const Millis sleep_ms = turn_();
      wake_at_ = time_.now_ + sleep_ms;
    } catch (...) {
      not_before = kNever;
      on_failure_(std::current_exception());
    }
    if (++turns_ % kTurnsPerMs == 0) not_before = std::max(not_before, time_.now_ + 1);
    time_.current_loop_ = outer;
    in_turn = false;
  }

  const void* const owner;
  bool in_turn = false;
  Millis not_before = 0;

 private:
  VirtualTime& time_;
  const char* name_;
  Wakeup& wakeup_;
  std::function<Millis()> turn_;
  std::function<void(std::exception_ptr)> on_failure_;
  Millis wake_at_ = 0;
  int turns_ = 0;
};

std::unique_ptr<Loop> VirtualTime::start(const char* name, Wakeup& wakeup, std::function<Millis()> turn,
                                         std::function<void(std::exception_ptr)> on_failure) {
  return std::make_unique<VirtualLoop>(*this, name, wakeup, std::move(turn), std::move(on_failure));
}

bool VirtualTime::is_blocked(const void* owner) const {
  return std::ranges::any_of(loops_, [&](const VirtualLoop* loop) { return loop->owner == owner && loop->in_turn; });
}

void VirtualTime::suspend(const void* owner, Millis until) {
  for (VirtualLoop* loop : loops_) {
    if (loop->owner == owner) loop->not_before = std::max(loop->not_before, until);
  }
}

void VirtualTime::run_for(Millis duration_ms) {
  for (const Millis end = now_ + duration_ms; now_ < end;) advance(end);
}

bool VirtualTime::run_until(const std::function<bool()>& done, Millis patience_ms) {
  for (const Millis end = now_ + patience_ms; !done();) {
    if (now_ >= end) return false;
    for (const Millis before = now_; now_ == before;) advance(end);
  }
  return true;
}

void VirtualTime::advance(Millis limit) {
  Millis next = timers_.empty() ? kNever : timers_.begin()->first;
  std::uint64_t due = next <= now_ ? 1 : 0;
  VirtualLoop* chosen = nullptr;
  for (VirtualLoop* loop : loops_) {
    const Millis at = loop->due_at();
    next = std::min(next, at);
    if (at <= now_ && random_() % ++due == 0) chosen = loop;
  }
  if (chosen != nullptr) {
    chosen->take_turn();
  } else if (due > 0) {
    timers_.extract(timers_.begin()).mapped()();
  } else {
    now_ = std::min(next, limit);
  }
}

}  // namespace millrace::fakes
