#include "operator/decide/status/status.h"

#include <algorithm>
#include <utility>

#include "operator/decide/owned/children.h"
#include "operator/decide/status/conditions.h"
#include "operator/decide/status/drops.h"
#include "operator/decide/status/gitops.h"
#include "operator/decide/status/stall.h"
#include "operator/resources/children.h"

namespace millrace::op {
namespace {

Condition make_condition(const Observed& observed, std::string_view type, const Verdict& verdict) {
  const Condition& before = observed.status.condition(type);
  const bool unchanged = before.holds == verdict.holds && before.last_transition;
  return {.type = std::string(type),
          .holds = verdict.holds,
          .reason = verdict.reason,
          .message = clip(verdict.message, kMaxStatusMessageBytes),
          .last_transition = unchanged ? *before.last_transition : whole_seconds(observed.now),
          .observed_generation = integer_at(observed.app, "metadata.generation")};
}

// Keeps the stored figure while it is within a tenth of the new one. A busy app's figures are never the same twice,
// and each write wakes every watcher of the resource.
std::int64_t stable_figure(std::int64_t value, std::optional<std::int64_t> stored) {
  return stored && *stored >= value - (value / 10) && *stored <= value + (value / 10) ? *stored : value;
}

Verdict snapshot_health(const SnapshotReport& report, const Condition& before) {
  if (report.failure.empty()) return {true, report.last_taken_at_ms ? "SnapshotTaken" : "NoSnapshotYet", ""};
  return {false, "SnapshotFailed", stable_message(report.failure, before.message)};
}

void add_snapshots(Status& status, const Observed& observed) {
  const std::optional<SnapshotReport>& report = observed.snapshot_report;
  const std::optional<api::SnapshotSummary>& stored = observed.status.snapshots;
  const Condition& health = observed.status.condition(api::kSnapshotsHealthy);
  // Snapshots outlast the workers, so what was last known is kept while no worker answers.
  if (!report || report->tasks == 0) {
    status.snapshots = stored;
    if (!health.type.empty()) status.conditions.push_back(health);
    return;
  }
  api::SnapshotSummary& summary = status.snapshots.emplace();
  summary.estimated_restore_seconds = stable_figure((report->estimated_restore_ms + 999) / 1000,
                                                    stored ? stored->estimated_restore_seconds : std::nullopt);
  if (report->last_taken_at_ms) {
    summary.last_taken_at = whole_seconds(*report->last_taken_at_ms);
    summary.bytes = report->bytes;
  }
  status.conditions.push_back(make_condition(observed, api::kSnapshotsHealthy, snapshot_health(*report, health)));
}

std::string restore_note(const std::vector<Worker>& workers) {
  for (const Worker& worker : workers) {
    if (!worker.report || worker.report->restore_note.empty()) continue;
    return clip(worker.name + ": " + worker.report->restore_note, kMaxStatusMessageBytes);
  }
  return "";
}

DropCounts count_drops(const std::vector<Worker>& workers) {
  DropCounts counted;
  for (const Worker& worker : workers) {
    if (!worker.report) continue;
    for (const auto& [cause, records] : worker.report->dropped) add_drops(counted, cause, records);
  }
  return counted;
}

Status next_status(const Observed& observed, const Situation& situation) {
  const Status& stored = observed.status;
  const Totals totals = add_up(situation);
  const Verdict progressing = progress(situation, totals);
  Status status{.observed_generation = integer_at(observed.app, "metadata.generation"),
                .application_id = situation.application_id,
                .version = situation.write_failure ? stored.version : situation.version,
                .replicas = std::ssize(situation.workers),
                .ready_replicas = totals.ready,
                .selector = worker_selector(observed.app),
                .dropped = dropped_status(count_drops(situation.workers), stored.dropped, observed.now),
                .last_skip = situation.last_skip,
                .scaling = situation.scaling,
                .rollout = situation.rollout,
                .tenancy = observed.admission.status == TenancyStatus() ? stored.tenancy : observed.admission.status,
                .restore_note = restore_note(situation.workers),
                .conditions = {make_condition(observed, api::kReady, readiness(situation, totals, progressing)),
                               make_condition(observed, api::kValid, validity(situation)),
                               make_condition(observed, api::kProgressing, progressing)}};
  if (totals.lag) status.lag = stable_figure(*totals.lag, stored.lag);
  if (totals.tasks.total > 0) status.tasks = totals.tasks;
  if (situation.takes_snapshots) add_snapshots(status, observed);
  return status;
}

// Whether they differ in what later decisions depend on, and not only in what the workers report.
bool decisions_differ(const Status& one, const Status& other) {
  return one.observed_generation != other.observed_generation || one.scaling != other.scaling ||
         one.rollout != other.rollout || one.tenancy != other.tenancy || one.last_skip != other.last_skip;
}

void add_condition_events(const Observed& observed, const Status& status, Actions& actions) {
  const auto announce = [&](const Condition& condition, bool warning) {
    const std::string cause = text_at(observed.app, "metadata.resourceVersion") + condition.reason;
    add_event(actions, observed, {cause, warning, condition.reason, condition.message});
  };
  const Condition& ready = status.condition(api::kReady);
  const Condition& before = observed.status.condition(api::kReady);
  const bool new_manifest = ready.observed_generation != before.observed_generation;
  if (ready.reason != before.reason || (is_fault(ready.reason) && new_manifest))
    announce(ready, is_fault(ready.reason));

  const Condition& snapshots = status.condition(api::kSnapshotsHealthy);
  if (snapshots.holds == false && observed.status.condition(api::kSnapshotsHealthy).holds != false) {
    announce(snapshots, true);
  }
}

}  // namespace

void decide_status(const Observed& observed, Situation& situation, Actions& actions) {
  situation.stall = follow_headway(progress(situation, add_up(situation)), observed.now, situation, actions);
  Status status = next_status(observed, situation);
  add_gitops_conditions(status, observed.status, observed.now, actions);
  if (status == observed.status) return;
  // A new leader has asked no worker yet. Its probes end soon, and saying less meanwhile would only be noise.
  if (std::ranges::any_of(situation.workers, &Worker::awaits_probe) && !decisions_differ(status, observed.status))
    return;
  add_condition_events(observed, status, actions);
  actions.status = std::move(status);
}

}  // namespace millrace::op
