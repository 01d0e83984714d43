#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "worker/state/engines/memory_account.h"

namespace millrace::state {

// Keeps the packed tables of a process's databases within their account, on a thread of its own.
// The largest goes first, since that makes the largest files. Threads may share it.
class Spiller {
 public:
  class Source {
   public:
    virtual ~Source() = default;
    // What a spill that began now would free.
    [[nodiscard]] virtual std::size_t spillable_bytes() const = 0;
    [[nodiscard]] virtual bool is_bulk_loading() const = 0;
    // Does what it has made a request for, and spills if memory is short. It keeps a failure for its owner.
    virtual void work_in_background(bool short_of_memory) noexcept = 0;
  };

  explicit Spiller(std::shared_ptr<const MemoryAccount> account);
  Spiller(const Spiller&) = delete;
  Spiller& operator=(const Spiller&) = delete;
  ~Spiller();

  void add(Source& source);
  // Waits while the thread works for it.
  void remove(Source& source);

  // Has the thread call the source soon, unless it has been removed.
  void request(Source& source);
  // Whether any source `is_bulk_loading`. When a source has ceased to, it says so, and after the last all are called.
  [[nodiscard]] bool has_bulk_load() const;
  void notice_end_of_bulk_load();
  // Call when a source has grown.
  void notice_growth();
  // Whether a writer whose database holds `held_bytes` must spill it before it goes on, as the thread has fallen
  // behind. Those that hold little need not, and a bulk load must sooner, so that a restore does not pause other tasks.
  [[nodiscard]] bool must_wait(std::size_t held_bytes, bool bulk_loading) const;

 private:
  void run();
  [[nodiscard]] Source* largest_if_over() const;
  // The rest of the account is for what is written during a spill.
  [[nodiscard]] std::size_t threshold() const { return account_->limit() / 4 * 3; }

  const std::shared_ptr<const MemoryAccount> account_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Source*> sources_;
  std::deque<Source*> requests_;  // Each source at most once.
  Source* current_ = nullptr;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace millrace::state
