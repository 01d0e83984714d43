#include "operator/decide/reconcile.h"

#include <set>
#include <utility>

#include "operator/decide/disruption/lost_nodes.h"
#include "operator/decide/fleet.h"
#include "operator/decide/manifest/check.h"
#include "operator/decide/owned/children.h"
#include "operator/decide/owned/network_policy.h"
#include "operator/decide/owned/volumes.h"
#include "operator/decide/owned/workers.h"
#include "operator/decide/pod_faults.h"
#include "operator/decide/rollout/choice.h"
#include "operator/decide/rollout/jobs.h"
#include "operator/decide/rollout/preflight.h"
#include "operator/decide/rollout/safeguards.h"
#include "operator/decide/skips.h"
#include "operator/decide/snapshots/stream_snapshots.h"
#include "operator/decide/snapshots/wait.h"
#include "operator/decide/status/status.h"
#include "operator/decide/storage.h"
#include "operator/resources/children.h"
#include "operator/resources/compare.h"
#include "operator/resources/labels.h"

namespace millrace::op {
namespace {

// A StreamSnapshot's changes reach only the app that it names.
constexpr Millis kSavepointRecheckMs = 3000;

// What must exist before the pods do.
void write_prerequisites(const Observed& observed, const Choice& choice, Actions& actions) {
  const Json& app = observed.app;
  create_once(actions, app, kSecrets, observed.secrets, token_secret(app, choice.inputs.token));
  create_once(actions, app, kConfigMaps, observed.config_maps, manifest_config_map(app, choice.version));
  keep_up_to_date(actions, app, kServices, observed.services, service(app));
}

void delete_unused_manifests(const Observed& observed, const Situation& situation, Actions& actions) {
  std::set<std::string> in_use = {situation.version, version_in_use(observed)};
  // The stored status counts too, since the new one may never be stored.
  for (const RolloutStatus* rollout : {&situation.rollout, &observed.status.rollout}) {
    if (rollout->stable) in_use.insert(rollout->stable->release.version);
    if (rollout->previous) in_use.insert(rollout->previous->version);
  }
  for (const Worker& worker : situation.workers) in_use.insert(worker.version);
  for (const Json& job : observed.jobs) in_use.insert(annotation(job, kVersion));
  for (const Json& config_map : observed.config_maps) {
    if (is_owned_by(config_map, observed.app) && !is_being_deleted(config_map) &&
        !in_use.contains(annotation(config_map, kVersion))) {
      actions.writes.push_back({Write::Verb::kDelete, kConfigMaps, config_map});
    }
  }
}

// `serving` is the version that the workers run, or null.
void decide_snapshots(const Observed& observed, const Version* serving, Situation& situation, Actions& actions) {
  SnapshotFacts facts{.report = observed.snapshot_report, .now = observed.now};
  if (serving == nullptr) {
    facts.obstacle = "the app has no valid manifest";
  } else if (!serving->app.snapshots) {
    facts.obstacle = "the app takes no snapshots; set its spec.snapshots";
  } else {
    situation.takes_snapshots = true;
    facts.application_id = serving->app.application_id;
    actions.desired_snapshots = desired_snapshots(observed.snapshots, serving->app.recovery_target_ms);
    actions.desired_snapshots->ahead = awaited_request(observed.status.rollout);
    if (facts.report)
      actions.desired_snapshots->abandoned = abandoned_savepoints(*facts.report, observed.namespace_snapshots);
    if (situation.workers.empty()) facts.obstacle = "the app has no workers";
  }
  actions.snapshots = updated_snapshots(observed.snapshots, facts);
}

bool may_go_ahead(const Observed& observed, const StateRequest& request, const Version& version, Situation& situation,
                  Actions& actions) {
  if (request.obstacle) {
    situation.obstacle = request.obstacle;
    actions.recheck_within(kSavepointRecheckMs);
    return false;
  }
  if (request.snapshot.empty()) return true;
  const Preflight check = check_savepoint(observed, request, version, actions);
  situation.preflight_job = check.job;
  if (check.refusal) situation.obstacle = check.refusal;
  if (check.pending) situation.activity = {"Reprocessing", "checking savepoint " + request.snapshot + " first"};
  return check.passed();
}

void reconcile_live_app(const Observed& observed, Situation& situation, Actions& actions) {
  CheckedApp checked = check_app(observed.app, observed.inspect_topology);
  situation.problems = checked.problems;
  situation.obstacle = observed.admission.refusal;
  if (observed.admission.refusal) checked.version.reset();
  std::optional<spec::Storage> asked_storage;
  bool awaits_claims = false;
  if (checked.version) {
    checked.version = without_needless_restart(observed, *std::move(checked.version));
    asked_storage = checked.version->app.storage;
    awaits_claims = Volumes(observed, *asked_storage).await_replacements();
    if (awaits_claims) checked.version = fallback_to(observed, version_in_use(observed), *checked.version).version;
  }
  std::optional<StateRequest> reprocess;
  if (checked.version && !awaits_claims)
    reprocess = pending_state_request(observed, *checked.version, situation.rollout);
  if (reprocess && !may_go_ahead(observed, *reprocess, *checked.version, situation, actions)) {
    // The manifest is meant for the savepoint's state, so it must not meet the present one.
    reprocess.reset();
    checked.version.reset();
  }
  const bool accepted = checked.version && !awaits_claims;
  const std::optional<Choice> choice =
      choose_version(observed, std::move(checked.version), reprocess.has_value(), situation.rollout);
  if (choice) {
    situation.version = choice->version.id;
    situation.application_id = choice->version.app.application_id;
    situation.revision = annotation(choice->pod, kRevision);
    write_prerequisites(observed, *choice, actions);
  }

  const std::optional<Maintenance> maintenance =
      decide_reprocessing(observed, reprocess, choice ? &*choice : nullptr, situation.rollout, actions);
  if (maintenance) situation.activity = maintenance->activity;
  if (choice) {
    if (!situation.obstacle) situation.obstacle = maintenance ? maintenance->fault : choice->held_back;
    const std::optional<Version> outgoing = outgoing_version(observed, *choice);
    decide_fleet(observed, {*choice, outgoing, maintenance.has_value()}, situation, actions);
    decide_snapshots(observed, outgoing ? &*outgoing : &choice->version, situation, actions);
  } else {
    decide_fleet_without_version(observed, situation, actions);
    decide_snapshots(observed, nullptr, situation, actions);
  }
  remove_preflights(observed, situation.preflight_job, actions);
  decide_skip(observed, choice && !maintenance ? &*choice : nullptr, situation, actions);
  decide_storage(observed, asked_storage, choice ? std::optional(choice->version.app.storage) : std::nullopt, situation,
                 actions);
  explain_pod_faults(observed, situation, actions);
  // Only for an accepted manifest: a stale StatefulSet could otherwise cost us the only copy of the last valid one.
  if (accepted) delete_unused_manifests(observed, situation, actions);

  if (!observed.finalizers_refused) actions.finalizers = changed_finalizers(observed.app, choice.has_value());
  if (actions.finalizers) {
    actions.events.clear();
  } else {
    decide_status(observed, situation, actions);
  }
}

void reconcile_deleted_app(const Observed& observed, Situation& situation, Actions& actions) {
  const std::optional<Maintenance> cleanup = observed.finalizers_refused
                                                 ? Maintenance{{"Deleting", "removing the finalizer"}}
                                                 : decide_deletion(observed, actions);
  actions.orders.emplace();  // So that a lone worker waits for no successor.
  if (!cleanup) return;
  situation.activity = cleanup->activity;
  situation.obstacle = cleanup->fault;
  situation.version = version_in_use(observed);
  situation.application_id = observed.status.application_id;
  decide_status(observed, situation, actions);
}

}  // namespace

Actions reconcile(const Observed& observed) {
  Situation situation{.write_failure = observed.write_failure,
                      .suspended = at(observed.app, "spec.suspend") == true,
                      .workers = find_workers(app_name(observed.app), observed.pods, observed.reports),
                      .scaling = observed.status.scaling,
                      .rollout = observed.status.rollout,
                      .last_skip = observed.status.last_skip};
  Actions actions;
  NodeLoss loss = follow_nodes(observed, situation.workers, situation.rollout, actions);
  situation.node_loss = std::move(loss.fault);
  situation.stranded = std::move(loss.stranded);
  if (is_being_deleted(observed.app)) {
    reconcile_deleted_app(observed, situation, actions);
  } else {
    reconcile_live_app(observed, situation, actions);
  }
  if (observed.write_failure || actions.finalizers) actions.writes.clear();
  if (!observed.write_failure) add_network_policy(observed, actions.writes);
  return actions;
}

}  // namespace millrace::op
