#pragma once

#include <map>
#include <memory>
#include <vector>

#include "common/base/guarded.h"
#include "common/kafka/client.h"
#include "worker/assignment/protocol.h"
#include "worker/runtime/metrics/meter.h"
#include "worker/runtime/worker.h"

namespace millrace::state {
class Checkpointer;
}

namespace millrace::runtime {

// Written by whichever thread holds the task's state.
struct TaskEntry {
  TaskStatus status;
  assignment::Copy copy;
  assignment::GrantNumber grant = 0;  // While it runs.
  TaskCounters counters;              // Likewise.
  bool load_measured = false;
  bool listed = false;                                             // It has a role here, so the status shows it.
  std::vector<std::shared_ptr<const state::StoreReader>> readers;  // By store.
  std::shared_ptr<const state::Checkpointer> checkpointer;
  kafka::Offsets unneeded_before;  // Records that the broker may delete.
};

// What one worker instance's threads know, for each other and for whoever asks about the worker. They write to it a few
// times a second, never per record.
struct Progress {
  assignment::InstanceId instance;
  assignment::Shape shape;
  std::shared_ptr<const assignment::ControlState> control;
  std::int64_t control_offset = 0;  // `control` holds every committed record before this.
  std::map<assignment::TaskId, TaskEntry> tasks;
  std::map<assignment::TaskId, std::int64_t> shelved;  // State on disk that is not open, with its offset.
  std::vector<std::shared_ptr<const state::StoreReader>> global_readers;  // Set once the global tables are loaded.
  CommitCounters commits;
  std::optional<Measurements> measured;
  Millis confirmed_until = 0;  // Until then, on the steady clock, no leader will fence this worker.
  bool leader = false;
  bool ready = false;
  bool stuck = false;
};

struct BoardData {
  WorkerState state = WorkerState::kStarting;
  std::optional<Problem> problem;
  std::uint64_t commits = 0;
  std::uint64_t rejoins = 0;
  std::optional<Millis> throttled_at;  // When a quota last held a write back, on the steady clock.
  Statistics statistics;
  Progress progress;

  [[nodiscard]] bool throttled(Millis now) const { return throttled_at && now - *throttled_at < 30'000; }
};

using Board = Guarded<BoardData>;

// All but the worker's name.
WorkerStatus to_status(const BoardData& board);

// `store` indexes the task's stores. `now` is of the steady clock.
StoreRoute route_to(const Progress& progress, const assignment::TaskId& task, std::size_t store, Millis now);

}  // namespace millrace::runtime
