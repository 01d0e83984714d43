#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "common/api/topic_policy.h"
#include "common/base/clock.h"
#include "operator/model/drops.h"
#include "operator/model/message.h"

namespace millrace::op {

// A worker's own state, from its /v1/status.
struct WorkerReport {
  bool running = false;
  std::optional<Fault> problem;
  std::optional<std::int64_t> lag;
  std::int64_t total_tasks = 0;   // Of the whole app.
  std::int64_t active_tasks = 0;  // This worker's active tasks that are processing.
  std::int64_t owned_tasks = 0;   // This worker's active tasks, processing or restoring.
  std::int64_t standby_tasks = 0;
  std::string restore_note;  // Of the first task whose restore skipped a source, such as a damaged snapshot.
  DropCounts dropped;
  bool throttled = false;
  std::int64_t restore_backlog = 0;  // Changelog offsets and snapshot KiB that its tasks and copies still lack.
  api::TopicUse topics;
  std::string call_outage;  // Why one of its `call` steps waits for a service; or empty.

  bool operator==(const WorkerReport&) const = default;
};

// By the pod's uid. A pod that was asked and did not answer has an empty entry; one not yet asked has none.
using Reports = std::map<std::string, std::optional<WorkerReport>>;

// A worker's pod, and the worker's last report.
struct Worker {
  std::string name;
  std::string uid;
  int ordinal = 0;
  std::string address;  // Empty unless its container is running.
  std::string revision;
  std::string version;
  std::string layout;
  bool ready = false;
  bool stopping = false;
  bool awaits_probe = false;
  std::int64_t restarts = 0;
  std::string waits_for_others;  // Its message, if it cannot start until workers with other tasks have left the group.
  std::optional<Fault> fault;
  std::optional<WorkerReport> report;

  std::string node;               // Empty until it is scheduled.
  bool lost = false;              // Its node is not ready.
  bool stranded = false;          // It cannot run anywhere else for now, so another pod stands in for it.
  bool evicted = false;           // It is stopping because Kubernetes wants it off its node.
  bool stopped_by_input = false;  // It is failing, or last failed, for what it found in Kafka.
  std::optional<Millis> unready_since;
  std::optional<Millis> stop_by;  // When its grace period ends.
};

inline bool is_broken(const Worker& worker) { return worker.fault && !worker.ready; }

// What the operator tells an app's workers.
struct WorkerOrders {
  std::set<std::string> drain;  // Pods' uids. Any other worker that drains, and is not stopping, takes tasks again.
  std::optional<int> standbys;
  // By the pod's uid: how long after SIGTERM a worker waits for another to join and take its tasks. Others do not wait.
  std::map<std::string, Millis> successor_wait_ms;

  bool operator==(const WorkerOrders&) const = default;
};

}  // namespace millrace::op
