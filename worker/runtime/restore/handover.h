#pragma once

#include <exception>
#include <memory>
#include <variant>

#include "common/base/published.h"
#include "worker/assignment/control_record.h"
#include "worker/runtime/restore/local_state.h"
#include "worker/runtime/restore/restore_rules.h"
#include "worker/runtime/status/reports.h"

// A task's state goes from the restorer to a stream thread and back, by way of the main thread's mailbox.
namespace millrace::runtime {

// An assigned task whose state has caught up.
struct Restored {
  assignment::TaskId task;
  assignment::AssignmentEpoch epoch = 0;
  ReplicaLease replica;
  std::shared_ptr<Published<TaskReport>> report;  // For whoever holds the replica to write.
  StartingPoint start;
};

// A task that has made its last commit.
struct Stopped {
  assignment::TaskId task;
  ReplicaLease replica;
  assignment::OffsetCheckpoint checkpoint;
};

// What a worker instance's other threads tell its main one. A control record is to be written; an exception ends the
// instance.
using Event = std::variant<Restored, Stopped, assignment::ControlRecord, std::exception_ptr>;

}  // namespace millrace::runtime
