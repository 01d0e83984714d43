#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "operator/model/message.h"
#include "operator/model/status.h"
#include "operator/model/worker.h"

namespace millrace::op {

// What a reconcile has found out and decided about an app. The status is made from it.
struct Situation {
  std::string problems;                 // Of the current manifest.
  std::optional<Fault> write_failure;   // Why a child could not be written.
  std::optional<Fault> obstacle;        // Why a valid manifest does not run as it is written.
  std::optional<Explanation> activity;  // A reset or a clean-up that is under way.
  std::string preflight_job;            // The one that a change waits for, or was judged by.
  std::string note;                     // What a change is waiting for.

  // What workers should run, which is the last valid manifest. All empty when there is none.
  std::string version;
  std::string application_id;
  std::string revision;

  int replicas = 0;
  bool suspended = false;
  bool restarting = false;
  bool has_spare = false;
  std::optional<Explanation> idle;  // Why it is to have no workers, if the manifest does not say so.
  std::string quota_note;           // Set when the quota leaves it fewer workers than it wants.
  std::vector<Worker> workers;
  bool takes_snapshots = false;
  bool queued = false;      // Its change waits for a rollout slot.
  std::string no_rollback;  // Why a change whose workers fail is not rolled back.
  std::optional<Fault> node_loss;
  std::set<int> stranded;      // Ordinals for which other pods stand in.
  std::optional<Fault> stall;  // What the workers wait for, once they have made no headway for long.

  // These start as they are stored, and the decisions update them.
  ScalingStatus scaling;
  RolloutStatus rollout;
  std::optional<api::SkipStatus> last_skip;
};

// Over all workers.
struct Totals {
  int ready = 0;
  int outdated = 0;
  int reporting = 0;
  api::TaskCounts tasks;
  std::optional<std::int64_t> lag;  // Known only when every task's is.
};

Totals add_up(const Situation& situation);

}  // namespace millrace::op
