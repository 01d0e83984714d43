#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/published.h"
#include "common/kafka/types.h"
#include "worker/assignment/protocol.h"
#include "worker/runtime/config/status.h"
#include "worker/runtime/status/statistics.h"

namespace millrace::state {
class Checkpointer;
class StoreReader;
}  // namespace millrace::state

// The values that a worker instance's threads publish about their own work.
namespace millrace::runtime {

// Since the task started here.
struct TaskCounters {
  struct Input {
    std::string topic;
    bool repartition = false;
    std::int64_t position = 0;  // The next offset to read.
    std::int64_t end = 0;       // Before any open transaction, which nobody could read yet.
  };
  std::vector<Input> inputs;
  std::chrono::nanoseconds busy{0};
  std::chrono::nanoseconds cpu{0};
  bool timer_pending = false;
};

struct CommitCounters {
  std::int64_t count = 0;
  Millis wait_ms = 0;  // For the broker.
};

// By the thread that holds the task's state. The right to publish it passes with that state, between the restorer and
// a stream thread, so a reader never finds a task twice or not at all.
struct TaskReport {
  TaskStatus status;
  assignment::Copy copy;
  assignment::AssignmentEpoch epoch = 0;  // Not 0 while it runs.
  TaskCounters counters;                  // Likewise.
  bool load_measured = false;
  bool has_role = false;  // It is active, a standby or warming up here, and not just waiting to be closed.
  std::vector<std::shared_ptr<const state::StoreReader>> readers;  // By store.
  std::shared_ptr<const state::Checkpointer> checkpointer;
  kafka::Offsets unneeded_before;  // Records that the broker may delete.
};

struct RestorerReport {
  std::map<assignment::TaskId, std::shared_ptr<const Published<TaskReport>>> tasks;  // Also those that it has lent.
  std::map<assignment::TaskId, std::int64_t> unused;  // Other tasks that have state here, with its offset.
  std::vector<std::shared_ptr<const state::StoreReader>> global_readers;  // Set once the global tables are loaded.
  Statistics statistics;
};

struct StreamThreadReport {
  CommitCounters commits;
  Statistics statistics;
};

// By the main thread.
struct MemberReport {
  // Null before the control topic has been read, and once the instance is ending.
  std::shared_ptr<const assignment::ControlState> control;
  std::int64_t control_offset = 0;  // `control` holds every committed record before this.
  bool leader = false;
  bool ready = false;
  bool stuck = false;
};

struct TopicMonitorReport {
  bool checked = false;
  std::optional<WorkerProblem> problem;  // Why the last check failed.
};

}  // namespace millrace::runtime
