#include "worker/runtime/restore/replay_threads.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace millrace::runtime {
namespace {

constexpr Millis kIdleMs = 60'000;
// Against a stream thread that is never idle, a replay still gets a quarter of their core, and so catches up.
constexpr int kNiceness = 5;

// On Linux each thread has a priority of its own. Where this fails, replays merely compete as equals.
void lower_own_priority() {
  const auto self = static_cast<id_t>(gettid());
  errno = 0;
  const int now = getpriority(PRIO_PROCESS, self);
  if (errno == 0) setpriority(PRIO_PROCESS, self, now + kNiceness);
}

}  // namespace

std::exception_ptr ReplayJob::complete() {
  const std::scoped_lock lock(mutex_);
  try {
    if (work_) std::exchange(work_, nullptr)();
  } catch (...) {
    failure_ = std::current_exception();
  }
  done_ = true;
  return failure_;
}

std::shared_ptr<ReplayJob> ReplayThreads::post(std::function<void()> work, bool urgent) {
  auto job = std::make_shared<ReplayJob>(std::move(work));
  posted_ = true;
  const std::size_t wanted = std::min(++unfinished_, urgent ? most_threads_ : 1);
  waiting_.lock()->push_back({job, urgent});
  if (threads_.size() < wanted) add_thread();
  for (Thread& thread : threads_) {
    thread.wakeup.signal();
    if (!urgent) break;
  }
  return job;
}

void ReplayThreads::end_if_unused() {
  if (!std::exchange(posted_, false) && unfinished_ == 0) threads_.clear();
}

void ReplayThreads::add_thread() {
  const auto turn = [this, takes_any = threads_.empty(), starter = gettid(), started = false]() mutable {
    // A scheduler may run its loops on the caller's own thread.
    if (!std::exchange(started, true) && gettid() != starter) lower_own_priority();
    return work_once(takes_any);
  };
  Thread& thread = threads_.emplace_back();
  // A job keeps its own failure.
  thread.loop = scheduler_.start("replay", thread.wakeup, turn, [](const std::exception_ptr& /*none*/) {});
}

Millis ReplayThreads::work_once(bool takes_any) {
  std::shared_ptr<ReplayJob> job;
  {
    const auto waiting = waiting_.lock();
    auto next = std::ranges::find_if(*waiting, &Waiting::urgent);
    if (next == waiting->end() && takes_any) next = waiting->begin();
    if (next == waiting->end()) return kIdleMs;
    job = std::move(next->job);
    waiting->erase(next);
  }
  job->complete();
  --unfinished_;
  on_done_.signal();
  return 0;
}

}  // namespace millrace::runtime
