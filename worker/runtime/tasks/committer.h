#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/loop_thread.h"
#include "worker/runtime/commit/commit_timer.h"
#include "worker/runtime/commit/transaction_size.h"
#include "worker/runtime/tasks/active_task.h"
#include "worker/runtime/tasks/watermark_poller.h"

namespace millrace::runtime {

using ActiveTasks = std::vector<std::unique_ptr<ActiveTask>>;

// A stream thread's producers and transactions. One commit may be under way while the tasks fill the next transaction.
// After an exception both are lost, or the first may have committed, and this is fit only to be destroyed.
class Committer {
 public:
  // All must outlive it.
  struct Links {
    const ActiveTasks& tasks;  // None may come or go while a commit is under way.
    Wakeup& wakeup;            // Signalled when `poll` has something to do.
    WatermarkPoller& poller;
    Published<StreamThreadReport>& report;
    std::optional<Millis> throttled_at;  // When an earlier instance last met a quota.
  };

  // Initialises `transactional_id`, which nothing may have used before. Throws kafka::Error.
  Committer(const Context& context, const std::string& transactional_id, const Links& links);
  // A store without a changelog outlives a rejoin, and cannot replay a commit that it has missed. So for the sake of
  // those it sees a commit through that the broker is working on.
  ~Committer();
  Committer(const Committer&) = delete;
  Committer& operator=(const Committer&) = delete;

  [[nodiscard]] kafka::Sink& results() const { return plain_ ? *plain_ : *transactional_; }
  [[nodiscard]] kafka::Sink& transactional() const { return *transactional_; }

  // What the tasks may add before the write buffers or the open transaction are full.
  [[nodiscard]] std::size_t room() const;
  // On the steady clock. It means nothing while a commit is under way.
  [[nodiscard]] Millis due_at(bool busy) const { return timer_.due_at(busy); }
  [[nodiscard]] bool is_under_way() const { return commit_.has_value(); }

  // Starts to commit all that the tasks have done, with no commit under way. `then` is called once the stores have that
  // commit, from within this call or one of the next two.
  void begin(std::function<void()> then = {});
  // Moves the commit on, if there is one, as far as it can without waiting.
  void poll() { advance(false); }
  // Waits for it to end.
  void finish() { advance(true); }

 private:
  static constexpr Millis kPublishingMs = 250;

  struct Commit {
    Millis started = 0;
    std::function<void()> then;
    kafka::CommittedOffsets offsets;  // Empty if there is nothing for the broker.
    bool has_begun = false;           // In the transactional producer.
    bool publishes = false;
    std::size_t buffered_bytes = 0;
    std::size_t uncommitted_bytes = 0;
    // For how long it has kept the thread from its records.
    Millis worked_ms = 0;
    Millis waited_ms = 0;
  };

  [[nodiscard]] std::unique_ptr<kafka::Sink> make_sink(const std::string& transactional_id);
  void require_same_matches_read() const;
  void advance(bool wait);
  bool has_committed(bool wait);
  void end();
  void count(const Commit& commit);
  void note_throttling();
  // Whether this worker has met a quota, on this thread or in an earlier instance.
  [[nodiscard]] bool was_throttled() const { return report_.statistics.throttled_at.has_value(); }
  void after(CommitStep step) const;

  const Context& context_;
  Links links_;
  StreamThreadReport report_;
  std::unique_ptr<kafka::Sink> transactional_;
  std::unique_ptr<kafka::Sink> plain_;  // For results, under atLeastOnce.
  std::optional<Commit> commit_;
  CommitTimer timer_{context_.options.commit_interval_ms};
  TransactionSize size_{context_.options.commit_interval_ms};
  Every publishing_{kPublishingMs};
  bool last_was_slow_ = false;
};

}  // namespace millrace::runtime
