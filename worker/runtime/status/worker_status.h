#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "worker/runtime/status/status_registry.h"

// What a worker says of itself, as functions of what its threads have published. `now` is of the steady clock.
namespace millrace::runtime {

// By the main thread. It outlasts worker instances.
struct WorkerReport {
  WorkerState state = WorkerState::kStarting;
  std::optional<WorkerProblem> problem;  // What ended the last instance, or kept one from starting.
  std::uint64_t rejoins = 0;
  DataClientStatus data_client;
  Statistics earlier;  // Of the instances that have ended.
  std::shared_ptr<const StatusRegistry> registry = std::make_shared<StatusRegistry>();  // Never null.
};

// The report of a worker that waits to join. The threads of its instance, if it had one, must have ended.
WorkerReport between_instances(WorkerReport worker, WorkerProblem problem);

Statistics total_statistics(const WorkerReport& worker);

// All but the worker's name.
WorkerStatus to_status(const WorkerReport& worker, Millis now);

}  // namespace millrace::runtime
