#pragma once

#include <atomic>
#include <map>

#include "common/base/loop_thread.h"
#include "worker/runtime/context.h"

namespace millrace::runtime {

// The thread that takes snapshots of the tasks for which the plan names this worker, one at a time. It posts a control
// record about each attempt. A failure is noted and tried again, and never stops the worker.
class Uploader {
 public:
  // The context must have a repository.
  Uploader(const Context& context, const StateFolder& folder);
  ~Uploader() { stopping_ = true; }
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;

 private:
  struct Duty {
    Millis since_ms = 0;
    assignment::SnapshotNote note;  // The control topic's, or this worker's own until that shows there.
    std::set<std::string> pinned;   // As of the last collection.
  };

  Millis step();
  void serve(const assignment::TaskId& task, Duty& duty, const assignment::ControlState& control);
  assignment::SnapshotNote upload(const assignment::TaskId& task, const state::Checkpointer& source,
                                  const assignment::SnapshotNote& last, const assignment::SnapshotRequests& requests);
  [[nodiscard]] std::set<std::string> present_pins() const;
  void collect(const assignment::TaskId& task, Duty& duty);

  const Context& context_;
  const StateFolder& folder_;
  std::map<assignment::TaskId, Duty> duties_;
  std::atomic<bool> stopping_ = false;
  Wakeup wakeup_;
  LoopThread thread_;
};

}  // namespace millrace::runtime
