#pragma once

#include <atomic>
#include <map>

#include <optional>
#include <set>
#include <string>
#include "common/base/loop_thread.h"
#include "state-backup/repository.h"
#include "worker/runtime/config/context.h"
#include "worker/runtime/restore/handover.h"
#include "worker/runtime/status/status_registry.h"

namespace millrace::runtime {

// The thread that takes snapshots of the tasks for which the assignment names this worker, one at a time. It posts a
// control record about each attempt. A failure is noted and tried again, and never stops the worker.
class Uploader {
 public:
  // Its ties to the rest of the worker instance.
  struct Links {
    LocalState& state;
    backup::Repository& repository;
    const StatusRegistry& registry;
    Published<Statistics>& report;
    Mailbox<Event>& events;
  };

  Uploader(const Context& context, const Links& links);
  // Closes the state that it is making a checkpoint of, since only that cuts a checkpoint short. So the threads that
  // hold state must have ended.
  ~Uploader();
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
  std::vector<state::StorePosition> checkpoint(const assignment::TaskId& task, const state::Checkpointer& source);
  [[nodiscard]] std::set<std::string> present_pins() const;
  void collect(const assignment::TaskId& task, Duty& duty);

  const Context& context_;
  Links links_;
  std::map<assignment::TaskId, Duty> duties_;
  std::atomic<bool> stopping_ = false;
  Published<std::optional<assignment::TaskId>> checkpointing_;
  Wakeup wakeup_;
  LoopThread thread_;
};

}  // namespace millrace::runtime
