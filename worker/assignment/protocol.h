#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "worker/assignment/app_record.h"

// What workers tell each other through the control topic. docs/protocol.md explains how it is used.
namespace millrace::assignment {

struct TaskId {
  std::string subtopology;
  int partition = 0;
  auto operator<=>(const TaskId&) const = default;
};

// As in orders_3.
std::string to_string(const TaskId& task);

// Names one membership of a worker in the app, from initialising its producers until it rejoins. It is never reused.
using InstanceId = std::string;

// The leader numbers its assignments. A task's owner holds it under the epoch of the assignment that gave it the task,
// so a task's epochs only grow. 0 is none.
using AssignmentEpoch = std::int64_t;

struct WorkerInfo {
  std::string name;
  std::string endpoint;  // host:port of its HTTP routes; may be empty.
  std::string node;
  std::string zone;
  std::vector<std::string> transactional_ids;  // One per stream thread.
  bool draining = false;
  bool operator==(const WorkerInfo&) const = default;
};

struct SubtopologyTasks {
  int partitions = 0;
  bool stateful = false;
  bool operator==(const SubtopologyTasks&) const = default;
};

// The tasks that a worker's version of the app has. Workers of different fingerprints never process at the same time.
struct TopologyFingerprint {
  std::string version;  // A digest of all that must agree: inputs, stores and partition counts.
  std::map<std::string, SubtopologyTasks> subtopologies;
  bool operator==(const TopologyFingerprint&) const = default;
};

// The most recently set wins, so that the number can change while the app runs.
struct StandbySetting {
  int count = 0;
  Millis set_at_ms = 0;
  bool operator==(const StandbySetting&) const = default;
};

// The state that a worker holds for a task.
struct Copy {
  std::int64_t offset = 0;  // The sum of its changelog positions.
  bool warm = false;        // It is being kept up to date, and is nearly so.
  bool operator==(const Copy&) const = default;
};

struct Report {
  WorkerInfo worker;
  TopologyFingerprint fingerprint;
  Millis fingerprint_since_ms = 0;  // The app follows the live worker with the newest fingerprint.
  std::map<std::string, std::string> changelog_ids;
  StandbySetting standbys;
  std::map<TaskId, Copy> copies;
  std::map<TaskId, int> load;                  // Thousandths of a thread, for the tasks that it has measured.
  std::map<TaskId, AssignmentEpoch> released;  // It will never again commit under these epochs.
  bool operator==(const Report&) const = default;
};

struct TaskAssignment {
  InstanceId owner;              // Empty when there is none.
  AssignmentEpoch epoch = 0;     // Of the latest owner, also once that has released it.
  AssignmentEpoch previous = 0;  // Of the owner before.
  bool revoked = false;          // The owner must release it. It stays the owner until it has, or has been fenced.
  InstanceId successor;          // Is warming up to take the task over.
  std::set<InstanceId> standbys;
  InstanceId uploader;  // Takes its snapshots: a standby where one is warm.
  int load = 0;         // The last known, for a new owner that has yet to measure it.
  bool operator==(const TaskAssignment&) const = default;
};

struct Assignment {
  AssignmentEpoch epoch = 0;  // 0 until the first is published.
  std::string fingerprint_version;
  std::map<std::string, std::string> changelog_ids;  // By topic. An entry never changes.
  StandbySetting standbys;
  std::map<InstanceId, WorkerInfo> workers;  // Those that can take tasks, and every owner.
  std::map<TaskId, TaskAssignment> tasks;
  std::vector<InstanceId> fenced;  // The latest, oldest first. An idle worker could not otherwise tell.
  bool operator==(const Assignment&) const = default;
};

// Where a task stood when its owner released it. The broker forgets the offsets of an app that sleeps; this does not.
struct OffsetCheckpoint {
  static constexpr AssignmentEpoch kHasRun = -1;  // The epoch of a checkpoint that says only that the task has run.

  AssignmentEpoch epoch = 0;
  std::map<std::string, std::int64_t> offsets;  // By input topic.
  std::string progress;
  std::map<std::string, std::string> topic_ids;  // Of the topics that the offsets are in.
  bool operator==(const OffsetCheckpoint&) const = default;
};

// A snapshot of every stateful task, asked for by name.
struct SnapshotRequest {
  bool keep = false;        // Retention leaves the snapshots alone while the request stands.
  Millis asked_at_ms = 0;   // Tells it from an earlier request of the same name.
  bool consistent = false;  // It asks for a savepoint, which is stored until the request is withdrawn.
};
using SnapshotRequests = std::map<std::string, SnapshotRequest>;

// A task's last snapshot, as its uploader tells it. A restore goes by the object store, not by this.
struct SnapshotNote {
  std::string id;  // Empty if there is none yet.
  Millis taken_at_ms = 0;
  std::int64_t offset = 0;  // As in Copy.
  std::uint64_t bytes = 0;
  std::uint64_t uploaded_bytes = 0;
  Millis duration_ms = 0;
  std::map<std::string, Millis> answered;  // The requests that it or an earlier one answers, with their times.
  std::string error;                       // Of a later attempt.
  Millis failed_at_ms = 0;

  [[nodiscard]] bool answers(const std::string& name, const SnapshotRequest& request) const {
    const auto found = answered.find(name);
    return found != answered.end() && found->second == request.asked_at_ms;
  }
};

// A record that `millrace skip` has told the app to pass over.
struct Skip {
  std::string topic;
  std::string topic_id;  // It says nothing of a later topic with that name.
  int partition = 0;
  std::int64_t offset = 0;
  bool operator==(const Skip&) const = default;
};
using Skips = std::map<std::string, Skip>;  // By TOPIC/PARTITION/OFFSET.

// What the leader has made of a request for a savepoint. savepoint_rules.h has the protocol.
struct SavepointState {
  Millis asked_at_ms = 0;  // The request's.
  std::string attempt;     // The one under way, or that succeeded; otherwise empty.
  // The attempt cuts through the app as it ran under these.
  std::int64_t app_revision = 0;
  std::map<TaskId, AssignmentEpoch> epochs;
  std::set<InstanceId> workers;
  bool done = false;
  std::uint64_t bytes = 0;
  Millis pause_ms = 0;  // The longest of any worker.
  int failures = 0;
  std::string error;  // Of the last failure.
  Millis failed_at_ms = 0;
  bool operator==(const SavepointState&) const = default;
};

// The numbers are stored.
enum class CutStage : std::uint8_t { kFailed, kRunning, kFlushed, kHeld, kStored };

// How far one worker is with its part of an attempt.
struct CutNote {
  std::string attempt;
  CutStage stage = CutStage::kFailed;
  // From kHeld on: the high watermarks of the topics that the app both writes and reads, once this worker had stopped.
  std::map<std::string, std::vector<std::int64_t>> ends;
  Millis pause_ms = 0;
  int stored_tasks = 0;
  std::uint64_t bytes = 0;
  std::string error;
  bool operator==(const CutNote&) const = default;
};

using Reports = std::map<InstanceId, Report>;

// The control topic, read up to some offset.
struct ControlState {
  Assignment assignment;
  Reports reports;
  std::map<TaskId, OffsetCheckpoint> checkpoints;
  std::map<TaskId, SnapshotNote> snapshots;
  SnapshotRequests snapshot_requests;
  std::map<std::string, SavepointState> savepoints;  // By request.
  std::map<InstanceId, CutNote> cut_notes;
  Skips skips;
  Skips failures;  // Records that stopped a worker after their source had passed them on, and so can still be skipped.
  std::shared_ptr<const AppRecord> app = std::make_shared<AppRecord>();  // Never null. Copies of the state share it.
};

}  // namespace millrace::assignment
