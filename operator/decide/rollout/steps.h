#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operator/model/actions.h"
#include "operator/model/status.h"
#include "operator/model/worker.h"

// How an app's pods get from the revisions that they have to the one that they should have.
namespace millrace::op {

inline constexpr Millis kSlotMs = 600'000;   // After this a rollout goes on, but gives its slot up.
inline constexpr Millis kDrainMs = 600'000;  // After this a worker is replaced even if it still has tasks.
inline constexpr Millis kSpareMs = 60'000;   // For a lone worker's second pod to get a node.

// An app's workers and its StatefulSet, compared with what they should be.
struct Fleet {
  std::vector<Worker> workers;
  std::string revision;       // The one that all workers should have.
  bool must_restart = false;  // Some may not run beside workers of that revision.
  int replicas = 0;           // Without the spare, which is a second pod for a lone worker to hand its tasks to.
  bool scaling_in = false;

  bool template_applied = false;  // The StatefulSet has `revision`.
  bool template_noticed = false;  // Until its controller has seen that, a deleted pod would come back as it was.
  bool new_claims = false;        // Its volume claims differ, so it must be made anew.
  bool has_spare = false;
  bool may_have_spare = false;

  bool urgent = false;  // The change waits for neither a rollout slot nor a snapshot.
  bool has_rollout_slot = false;
  bool snapshot_settled = false;
  bool needs_check = false;         // The new version has yet to be checked against the app's state.
  bool old_ones_forbidden = false;  // The outdated workers violate the policy, so all are replaced at once.
  Millis now = 0;
};

struct Steps {
  bool keep_template = false;  // The change has not begun.
  bool wants_snapshot = false;
  bool stop_all = false;
  bool spare = false;
  std::string drain;            // The uid of the worker that is to hand its tasks over.
  std::vector<Worker> replace;  // To be deleted now, so that they come back at the new revision.
  RolloutDemand demand = RolloutDemand::kNone;
  std::string note;  // What the change is waiting for.
};

// Whether it is a lone worker that Kubernetes is evicting, and that can still hand its tasks over.
bool needs_successor(const Fleet& fleet, const Worker& worker);

// Whether a change that will disturb running workers has its turn, and has yet to reach the StatefulSet. That is when
// its snapshot is taken and its check is made.
bool is_about_to_begin(const Fleet& fleet, const RolloutStatus& rollout);

// Updates `rollout.change` and `rollout.drain`.
Steps next_steps(const Fleet& fleet, RolloutStatus& rollout);

}  // namespace millrace::op
