#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/api/stream_app.h"
#include "operator/autoscale/load.h"
#include "operator/autoscale/memory.h"
#include "operator/reconcile/workers.h"

// How many workers and standbys an app gets. docs/scaling.md gives the rules. Nothing here reads a clock or does I/O.
namespace millrace::op {

struct ScalingFacts {
  const spec::StreamApp& app;          // The version that runs, with the present `autoscaling`.
  const std::vector<Worker>& workers;  // Without any that a rollout has added.
  const Loads& loads;
  ScalingStatus status;                 // As the API server has it.
  std::optional<InputEnds> input_ends;  // Of the topics that the last plan named in `watch`, once there is an answer.

  std::string version;  // A sleeping app wakes when this changes.
  int asked = 1;        // spec.replicas.
  int replicas = 0;     // The StatefulSet's; 0 when there is none.
  std::optional<int> worker_limit;
  std::string quota_note;

  bool stopped = false;           // Its workers are stopped for another reason, such as a suspension or a restart.
  bool changing = false;          // A rollout is under way, so the autoscaler holds.
  bool snapshot_settled = false;  // The one that was wanted is done or has failed, or the app takes none.
  Millis snapshot_waited_ms = 0;
  Millis now = 0;
};

struct ScalingEvent {
  std::string cause;  // Equal when the same Event is planned twice.
  bool warning = false;
  std::string reason;
  std::string message;
};

struct ScalingPlan {
  // The autoscaler's decisions reach these two only by way of `status`, once that has been stored. So a plan that is
  // carried out in part, or by a leader that then dies, is never undone by the next.
  int wanted = 0;    // Within the quota. It stands while the app is `stopped`.
  int replicas = 0;  // For the StatefulSet: it follows `wanted` after a drain or a snapshot.

  bool asleep = false;  // `status.message` then says so, and whether the app's topics can be seen.
  bool wants_snapshot = false;
  WorkerOrders orders;
  std::set<std::string> watch;  // The topics for the Waker.
  std::vector<ScalingEvent> events;
  ScalingStatus status;
  std::optional<Millis> recheck_ms;  // When to look again, should nothing happen before.
};

ScalingPlan plan_scaling(const ScalingFacts& facts);

}  // namespace millrace::op
