#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "operator/model/json.h"
#include "operator/model/load.h"
#include "operator/model/node.h"
#include "operator/model/snapshots.h"
#include "operator/model/status.h"
#include "operator/model/tenancy.h"
#include "operator/model/topology.h"
#include "operator/model/worker.h"

namespace millrace::op {

// Everything that the decisions about one StreamApp depend on. Any of it may be stale.
struct Observed {
  Json app;       // With its policy's defaults, and without its status.
  Status status;  // As it is stored.

  // The objects in the app's namespace that have its label. They need not be its own.
  std::vector<Json> secrets;
  std::vector<Json> config_maps;
  std::vector<Json> services;
  std::vector<Json> disruption_budgets;
  std::vector<Json> network_policies;
  std::vector<Json> stateful_sets;
  std::vector<Json> jobs;
  std::vector<Json> pods;  // The workers', and the Jobs'.
  std::vector<Json> volume_claims;

  std::vector<Json> storage_classes;  // Empty for an app that has neither `storage` nor a claim.
  // Events on objects that are named like its own: their involvedObject, reason, message and lastTimestamp.
  std::vector<Json> warnings;

  Nodes nodes;                            // Those that nodes_to_observe names, as far as they are known.
  std::vector<StreamSnapshot> snapshots;  // Those that name the app.
  // All in the namespace, but only for an app that names a savepoint, or whose workers report one.
  std::vector<StreamSnapshot> namespace_snapshots;
  std::map<std::string, std::string> secret_digests;  // By name, of the Secrets that any of its manifests names.

  // From its workers and its brokers.
  Reports reports;
  Loads loads;
  std::optional<InputEnds> input_ends;
  std::optional<SnapshotReport> snapshot_report;
  std::string job_progress;  // From a Job that loads a savepoint.

  // From the controller.
  std::optional<Fault> write_failure;  // Why the writes that were just decided could not be made.
  bool finalizers_refused = false;     // It was the write of the app's finalizers that failed.
  Admission admission;
  InspectTopology inspect_topology = nullptr;  // Required.
  bool has_rollout_slot = false;               // Whether it may start to replace its workers.
  std::string operator_namespace;
  std::string zone_label;            // The label of a node that names its zone.
  bool platform_picks_user = false;  // The namespace has a range of user ids, as on OpenShift.
  std::string default_image;
  Json kept_template;       // If this pod template has the version to run, its image is used, not `default_image`.
  std::string fresh_token;  // For an app that has none.
  Millis now = 0;
};

}  // namespace millrace::op
