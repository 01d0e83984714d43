#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "common/base/loop_thread.h"
#include "state-backup/savepoint_store.h"
#include "worker/assignment/savepoint_rules.h"
#include "worker/runtime/savepoint/cut.h"

namespace millrace::runtime {

// The thread that takes this worker's part of each savepoint and, on the leader, begins, completes and erases them. A
// failure is noted and tried again, and never stops the worker.
class Savepointer {
 public:
  // The stream threads must outlive it.
  Savepointer(const Context& context, const Cut::Links& links);
  ~Savepointer() { stopping_ = true; }
  Savepointer(const Savepointer&) = delete;
  Savepointer& operator=(const Savepointer&) = delete;

  // Call when the registry has a new control state.
  void notify() { wakeup_.signal(); }

 private:
  Millis step();
  void lead(const assignment::ControlState& control);
  std::optional<assignment::SavepointState> carry_out(const assignment::SavepointMove& move);
  backup::SavepointStore& store();

  const Context& context_;
  Cut::Links links_;
  std::unique_ptr<backup::SavepointStore> store_;  // Opened when it is first needed.
  std::string last_attempt_;                       // That this worker has had a part in.
  // After a move, the leader makes none until the control topic shows its effect, or this time has come.
  std::optional<std::pair<std::string, std::optional<assignment::SavepointState>>> written_;
  Millis lead_at_ = 0;
  std::atomic<bool> stopping_ = false;
  backup::Cancelled cancelled_ = [this] { return stopping_.load(); };
  Wakeup wakeup_;
  LoopThread thread_;
};

}  // namespace millrace::runtime
