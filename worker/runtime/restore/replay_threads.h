#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "common/base/guarded.h"
#include "common/base/scheduler.h"
#include "common/base/wakeup.h"

namespace millrace::runtime {

// Work that is done once, by the first thread that gets to it.
class ReplayJob {
 public:
  explicit ReplayJob(std::function<void()> work) : work_(std::move(work)) {}

  // Does the work, or waits for the thread that is doing it. Returns what the work threw, if anything.
  std::exception_ptr complete();
  [[nodiscard]] bool done() const { return done_; }

 private:
  std::mutex mutex_;  // Guards the next two, and is held throughout the work.
  std::function<void()> work_;
  std::exception_ptr failure_;
  std::atomic<bool> done_ = false;
};

// The threads on which long replays write to their stores. So a restore uses several cores, and the restorer's own
// thread is always free for a hand-over. They yield to the stream threads, and exist only while there is such work.
//
// Its calls are for one thread, which bounds the queue by posting one job at a time for each replay.
class ReplayThreads {
 public:
  // `on_done` is signalled after each job.
  ReplayThreads(Scheduler& scheduler, Wakeup& on_done, std::size_t most_threads)
      : scheduler_(scheduler), on_done_(on_done), most_threads_(most_threads) {}

  // Jobs that are not `urgent` come last, and take turns on one thread.
  [[nodiscard]] std::shared_ptr<ReplayJob> post(std::function<void()> work, bool urgent);

  // Call now and then. It ends the threads if they have had nothing to do since the last call.
  void end_if_unused();

 private:
  struct Waiting {
    std::shared_ptr<ReplayJob> job;
    bool urgent = false;
  };
  struct Thread {
    Wakeup wakeup;
    std::unique_ptr<Loop> loop;
  };

  void add_thread();
  Millis work_once(bool takes_any);

  Scheduler& scheduler_;
  Wakeup& on_done_;
  std::size_t most_threads_;
  bool posted_ = false;
  Guarded<std::deque<Waiting>> waiting_;
  std::atomic<std::size_t> unfinished_ = 0;  // Jobs that are waiting or under way.
  std::list<Thread> threads_;
};

}  // namespace millrace::runtime
