#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <variant>

#include "common/base/wakeup.h"
#include "state-backup/repository.h"
#include "worker/assignment/control_record.h"
#include "worker/engine/task_engine.h"
#include "worker/runtime/board.h"
#include "worker/runtime/config/app_topics.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/restore/local_state.h"
#include "worker/runtime/restore/restore_rules.h"

namespace millrace::runtime {

// A granted task whose state has caught up.
struct Restored {
  assignment::TaskId task;
  assignment::GrantNumber grant = 0;
  std::unique_ptr<Replica> replica;
  StartingPoint start;
};

// A task that has made its last commit.
struct Stopped {
  assignment::TaskId task;
  std::unique_ptr<Replica> replica;
  assignment::OffsetCheckpoint checkpoint;
};

// What a worker instance's other threads tell its main one. A control record is to be written; an exception ends the
// worker instance.
using Event = std::variant<Restored, Stopped, assignment::ControlRecord, std::exception_ptr>;

// What the parts of one worker instance share. Any thread may use any of it.
struct Context {
  const topology::Topology& topology;
  const WorkerOptions& options;
  const MemoryBudget& memory;
  const AppTopics& topics;
  const assignment::InstanceId& instance;
  kafka::Admin& admin;
  backup::Repository* repository;  // Null for an app without snapshots.
  Board& board;
  Wakeup& main_thread;
  Mailbox<Event>& events;

  // The index of the task's sub-topology in the layout.
  [[nodiscard]] std::size_t subtopology_index(const assignment::TaskId& task) const {
    std::size_t index = 0;
    while (topology.layout().subtopologies.at(index).name != task.subtopology) ++index;
    return index;
  }

  [[nodiscard]] const topology::Subtopology& subtopology(const assignment::TaskId& task) const {
    return topology.layout().subtopologies[subtopology_index(task)];
  }

  [[nodiscard]] int partitions(const std::string& topic) const { return topics.identities.at(topic).partitions; }

  [[nodiscard]] std::function<void(std::exception_ptr)> on_failure() const {
    return [&events = events](std::exception_ptr failure) { events.post(std::move(failure)); };
  }
};

}  // namespace millrace::runtime
