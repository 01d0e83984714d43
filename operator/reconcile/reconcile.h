#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/api/stream_app.h"
#include "operator/autoscale/load.h"
#include "operator/kube/json.h"
#include "operator/kube/resource.h"
#include "operator/reconcile/workers.h"
#include "operator/rollout/turns.h"
#include "operator/snapshots/pacing.h"
#include "operator/tenancy/admission.h"

namespace millrace::op {

// A StreamApp, the objects in its namespace that bear its label, and all else that a decision depends on.
struct Observed {
  Json app;  // With its policy's defaults.
  std::vector<Json> secrets;
  std::vector<Json> config_maps;
  std::vector<Json> services;
  std::vector<Json> disruption_budgets;
  std::vector<Json> stateful_sets;
  std::vector<Json> jobs;
  std::vector<Json> pods;       // The workers', and the Jobs'.
  std::vector<Json> snapshots;  // The StreamSnapshots that name it.
  Reports reports;
  Loads loads;
  std::optional<InputEnds> input_ends;
  std::optional<SnapshotReport> snapshot_report;
  std::optional<Fault> refusal;  // Why the writes of the plan just before could not be made.
  Admission admission;
  std::map<std::string, std::string> secret_digests;  // By name, of the Secrets that any of its manifests names.
  bool has_turn = false;                              // Whether it may start to replace its workers.

  std::string default_image;
  Json kept_template;       // If this pod template has the version to run, its image stands in for `default_image`.
  std::string fresh_token;  // For an app that has none.
  Millis now = 0;
};

struct Write {
  enum class Verb : std::uint8_t {
    kCreate,    // An object that never changes.
    kApplyNew,  // One that was not observed, so that another's may hold its name.
    kApply,
    kDelete,
  };

  Verb verb = Verb::kApply;
  Resource resource;
  Json object;
};

// To be carried out in this order, stopping at the first failure.
struct Plan {
  std::vector<Write> writes;
  std::vector<Json> events;
  std::optional<Json> status;
  std::vector<Json> snapshots;  // StreamSnapshots, with their new status.

  std::optional<SnapshotWishes> snapshot_wishes;  // Empty when the app takes no snapshots.
  std::optional<WorkerOrders> orders;             // Empty when no version of the app may run.
  std::set<std::string> watch;                    // The topics that wake a sleeping app.
  spec::Kafka kafka;                              // Where they are.
  TurnDemand turn = TurnDemand::kNone;
  int workers = 0;                   // What it holds of the quota, also while all restart.
  std::optional<Millis> recheck_ms;  // When to look again, should nothing happen before.

  // The app's new finalizers. A plan that has them has neither writes nor a status.
  std::optional<std::vector<std::string>> finalizers;
};

// What brings the app closer to its manifest. It writes nothing when nothing has changed. The observations may be
// stale: carrying out a plan twice does no harm.
Plan reconcile(const Observed& observed);

// The token in the app's own Secret, or nothing.
std::optional<std::string> app_token(const Json& app, const std::vector<Json>& secrets);

}  // namespace millrace::op
