#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "common/base/guarded.h"
#include "common/base/scheduler.h"
#include "worker/ordering/watermarks.h"
#include "worker/runtime/config/context.h"

namespace millrace::runtime {

// The thread that asks the broker what the app's tasks have committed and where their inputs end. All that a task
// believes about being caught up, or about other tasks, comes from here: a consumer cannot tell a quiet partition from
// a silent broker. An app that has no use for that gets no thread. Any thread may call anything.
class WatermarkPoller {
 public:
  explicit WatermarkPoller(const Context& context);

  // `wakeup` is signalled after each poll, until it is unsubscribed. `tasks` are those that its thread runs, and
  // replace the last.
  void subscribe(Wakeup& wakeup, std::vector<assignment::TaskId> tasks) {
    (*subscribers_.lock())[&wakeup] = std::move(tasks);
  }
  void unsubscribe(Wakeup& wakeup) { subscribers_.lock()->erase(&wakeup); }

  // Asks for a poll soon.
  void hurry();
  // The first poll that has yet to begin.
  [[nodiscard]] std::uint64_t next_poll() const { return begun_ + 1; }
  // Null before the first.
  [[nodiscard]] std::shared_ptr<const ordering::View> view() const { return *view_.lock(); }

 private:
  Millis step();
  [[nodiscard]] Millis interval() const;
  [[nodiscard]] std::set<kafka::Partition> partitions_to_ask_about() const;
  [[nodiscard]] ordering::Findings poll();
  [[nodiscard]] bool passes_checked_input(const ordering::Findings& found) const;
  void require_same_inputs() const;

  const Context& context_;
  const bool acts_on_silence_;
  std::set<kafka::Partition> timed_;  // The inputs of all tasks with watermarks.
  std::set<std::string> sorted_;
  std::set<std::string> users_topics_;  // Among those of `timed_`.
  bool has_patterns_ = false;           // Whether a pattern reads one of them.
  ordering::Watermarks watermarks_;
  ordering::Findings last_;
  decltype(last_.ends) checked_ends_;  // As of the last `require_same_inputs`.
  bool app_moves_ = true;              // The last poll found something new.
  Millis began_at_ = 0;                // On the steady clock.
  Millis took_ms_ = 0;
  std::atomic<std::uint64_t> begun_ = 0;
  std::atomic<bool> hurried_ = false;
  Guarded<std::shared_ptr<const ordering::View>> view_;
  Guarded<std::map<Wakeup*, std::vector<assignment::TaskId>>> subscribers_;
  Wakeup wakeup_;
  std::unique_ptr<Loop> thread_;
};

}  // namespace millrace::runtime
