#include "operator/reconcile/status.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "operator/reconcile/children.h"

namespace millrace::op {
namespace {

constexpr std::size_t kMaxMessageBytes = 8192;

struct Verdict {
  bool holds = false;
  std::string reason;
  std::string message;
};

struct Totals {
  int ready = 0;
  int outdated = 0;
  int reporting = 0;
  std::int64_t tasks = 0;
  std::int64_t active = 0;
  std::int64_t standby = 0;
  std::optional<std::int64_t> lag;  // Known only when every task's is.
};

Totals add_up(const Situation& situation) {
  Totals totals;
  std::int64_t lag = 0;
  bool lag_known = true;
  for (const Worker& worker : situation.workers) {
    if (worker.ready) ++totals.ready;
    if (worker.revision != situation.revision) ++totals.outdated;
    if (!worker.report) continue;
    ++totals.reporting;
    totals.tasks = std::max(totals.tasks, worker.report->total_tasks);
    totals.active += worker.report->active_tasks;
    totals.standby += worker.report->standby_tasks;
    lag += worker.report->lag.value_or(0);
    lag_known = lag_known && (worker.report->lag || worker.report->active_tasks == 0);
  }
  if (lag_known && totals.tasks > 0 && totals.active == totals.tasks) totals.lag = lag;
  return totals;
}

Verdict validity(const Situation& situation) {
  if (!situation.problems.empty()) return {false, "InvalidManifest", situation.problems};
  return {true, "Accepted", ""};
}

Verdict progress(const Situation& situation, const Totals& totals) {
  const auto pods = std::ssize(situation.workers);
  const int wanted = situation.replicas;
  const auto noted = [&](const std::string& text) {
    return situation.note.empty() ? text : text + "; " + situation.note;
  };
  if (situation.activity && !situation.refusal) return {true, situation.activity->reason, situation.activity->message};
  if (situation.version.empty() || situation.refusal) return {false, "Blocked", "see the Ready condition"};
  if (situation.restarting && !situation.suspended) {
    return {true, "Restarting", "tasks or stores changed, so all workers stop before any starts"};
  }
  if (wanted > 0 && (totals.outdated > 0 || situation.has_spare)) {
    return {true, "Updating", noted(fmt::format("{} of {} workers are still to be replaced", totals.outdated, wanted))};
  }
  if (pods > wanted) return {true, "Scaling", noted(fmt::format("going from {} workers to {}", pods, wanted))};
  for (const Worker& worker : situation.workers) {
    if (!worker.waits_for_others.empty()) return {true, "Starting", worker.waits_for_others};
  }
  if (pods < wanted) {
    return {true, "Starting",
            fmt::format("{} of {} pods exist; if this lasts, see kubectl describe statefulset", pods, wanted)};
  }
  if (totals.ready < wanted) return {true, "Starting", fmt::format("{} of {} workers are ready", totals.ready, wanted)};
  // Workers that the operator cannot reach are judged by their pods' readiness alone.
  if (totals.reporting == wanted && totals.active < totals.tasks) {
    return {true, "Starting", fmt::format("{} of {} tasks are running", totals.active, totals.tasks)};
  }
  return {false, "Settled", ""};
}

Verdict readiness(const Situation& situation, const Totals& totals, const Verdict& progressing) {
  if (!situation.problems.empty()) {
    const bool running = !situation.workers.empty();
    return {false, "InvalidManifest", situation.problems + (running ? "\nWorkers keep the last valid manifest." : "")};
  }
  if (situation.refusal) return {false, situation.refusal->reason, situation.refusal->message};
  if (situation.obstacle) return {false, situation.obstacle->reason, situation.obstacle->message};
  for (const Worker& worker : situation.workers) {
    // An outdated worker's fault says nothing of the manifest that is replacing it.
    if (worker.fault && worker.revision == situation.revision) {
      return {false, worker.fault->reason, worker.name + ": " + worker.fault->message};
    }
  }
  if (progressing.holds) return {false, progressing.reason, progressing.message};
  if (situation.suspended) return {false, "Suspended", "spec.suspend is true"};
  if (situation.rest) return {situation.rest->reason == "Asleep", situation.rest->reason, situation.rest->message};
  if (situation.replicas == 0) return {false, "ScaledToZero", "spec.replicas is 0"};
  const std::string_view caveat = totals.reporting < situation.replicas ? "; not all answer the operator" : "";
  const std::string quota = situation.quota_note.empty() ? "" : "; " + situation.quota_note;
  const auto is_throttled = [](const Worker& worker) { return worker.report && worker.report->throttled; };
  const std::string_view throttled =
      std::ranges::any_of(situation.workers, is_throttled) ? "; a quota on the broker is throttling their writes" : "";
  return {true, "Running",
          fmt::format("{0} of {0} workers are ready{1}{2}{3}", situation.replicas, caveat, quota, throttled)};
}

Json make_condition(const Json& app, std::string_view type, const Verdict& verdict, Millis now) {
  const Json& before = condition(app, type);
  const std::string status = verdict.holds ? "True" : "False";
  const bool unchanged = text_at(before, "status") == status;
  return {{"type", type},
          {"status", status},
          {"reason", verdict.reason},
          {"message", clip(verdict.message, kMaxMessageBytes)},
          {"observedGeneration", at(app, "metadata.generation")},
          {"lastTransitionTime", unchanged ? text_at(before, "lastTransitionTime") : format_time(now)}};
}

// A busy app's figures are never the same twice, and each write wakes every watcher of the resource.
std::int64_t steadied(std::int64_t value, std::optional<std::int64_t> shown) {
  return shown && *shown >= value - (value / 10) && *shown <= value + (value / 10) ? *shown : value;
}

std::string words_without_digits(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, std::min(text.find(' '), text.size() - 1) + 1);
    if (word.find_first_of("0123456789") == std::string_view::npos) kept += word;
    text.remove_prefix(word.size());
  }
  return kept;
}

Verdict snapshot_health(const Json& app, const SnapshotReport& report) {
  if (report.failure.empty()) return {true, report.last_taken_at_ms ? "SnapshotTaken" : "NoSnapshotYet", ""};
  return {false, "SnapshotFailed",
          steadied_error(report.failure, text_at(condition(app, "SnapshotsHealthy"), "message"))};
}

void add_snapshots(Json& status, const Json& app, const std::optional<SnapshotReport>& report, Millis now) {
  // Snapshots outlast the workers, so what was last known of them stands while none answers.
  if (!report || report->tasks == 0) {
    if (const Json& shown = at(app, "status.snapshots"); !shown.is_null()) status["snapshots"] = shown;
    if (const Json& shown = condition(app, "SnapshotsHealthy"); !shown.is_null()) status["conditions"].push_back(shown);
    return;
  }
  Json& snapshots = status["snapshots"];
  snapshots["estimatedRestoreSeconds"] = steadied((report->estimated_restore_ms + 999) / 1000,
                                                  integer_at(app, "status.snapshots.estimatedRestoreSeconds"));
  if (report->last_taken_at_ms) {
    snapshots.update({{"lastTime", format_time(*report->last_taken_at_ms)}, {"bytes", report->bytes}});
  }
  status["conditions"].push_back(make_condition(app, "SnapshotsHealthy", snapshot_health(app, *report), now));
}

void add_restore_note(Json& status, const std::vector<Worker>& workers) {
  for (const Worker& worker : workers) {
    if (!worker.report || worker.report->restore_note.empty()) continue;
    status["restoreNote"] = clip(worker.name + ": " + worker.report->restore_note, kMaxMessageBytes);
    return;
  }
}

void add_dropped(Json& status, const Json& app, const std::vector<Worker>& workers, Millis now) {
  DropCounts counted;
  for (const Worker& worker : workers) {
    if (!worker.report) continue;
    for (const auto& [cause, records] : worker.report->dropped) add_drops(counted, cause, records);
  }
  Json dropped = dropped_status(counted, at(app, "status.dropped"), now);
  if (!dropped.empty()) status["dropped"] = std::move(dropped);
}

}  // namespace

Json app_status(const Json& app, const Situation& situation, Millis now) {
  const Totals totals = add_up(situation);
  const Verdict progressing = progress(situation, totals);
  Json status = {
      {"observedGeneration", at(app, "metadata.generation")},
      {"replicas", situation.workers.size()},
      {"readyReplicas", totals.ready},
      {"selector", worker_selector(app)},
      {"conditions", Json::array({make_condition(app, "Ready", readiness(situation, totals, progressing), now),
                                  make_condition(app, "Valid", validity(situation), now),
                                  make_condition(app, "Progressing", progressing, now)})}};
  const std::string version = situation.refusal ? text_at(app, "status.version") : situation.version;
  if (!version.empty()) status["version"] = version;
  if (!situation.application_id.empty()) status["applicationId"] = situation.application_id;
  if (totals.lag) status["lag"] = steadied(*totals.lag, integer_at(app, "status.lag"));
  if (totals.tasks > 0)
    status["tasks"] = {{"total", totals.tasks}, {"active", totals.active}, {"standby", totals.standby}};
  if (situation.takes_snapshots) add_snapshots(status, app, situation.snapshots, now);
  add_restore_note(status, situation.workers);
  add_dropped(status, app, situation.workers, now);
  for (const auto& field : situation.memory.items()) {
    if (!field.value().is_null()) status[field.key()] = field.value();
  }
  return status;
}

bool is_fault(std::string_view reason) {
  constexpr std::array kOrdinary = {"Running",   "Starting",     "Scaling", "Updating",     "Restarting",
                                    "Suspended", "ScaledToZero", "Asleep",  "Reprocessing", "Deleting"};
  return std::find(kOrdinary.begin(), kOrdinary.end(), reason) == kOrdinary.end();
}

std::string steadied_error(const std::string& error, const std::string& shown) {
  const std::string fresh = clip(error, kMaxMessageBytes);
  return !shown.empty() && words_without_digits(fresh) == words_without_digits(shown) ? shown : fresh;
}

std::string clip(const std::string& text, std::size_t bytes) {
  // The round trip repairs the text as sending it would, so that what comes back compares equal.
  return Json::parse(to_text(text.size() > bytes ? text.substr(0, bytes) + "..." : text)).get<std::string>();
}

}  // namespace millrace::op
