#include "operator/decide/rollout/jobs.h"

#include <fmt/format.h>

#include <algorithm>

#include "operator/decide/manifest/check.h"
#include "operator/decide/owned/children.h"
#include "operator/decide/owned/job_pods.h"
#include "operator/decide/owned/pod_inputs.h"
#include "operator/decide/owned/workers.h"
#include "operator/decide/rollout/preflight.h"
#include "operator/resources/children.h"
#include "operator/resources/compare.h"
#include "operator/resources/loading_job.h"

namespace millrace::op {
namespace {

using Verb = Write::Verb;

constexpr std::string_view kReprocessId = "millrace.dev/reprocess-id";  // On a Job.
constexpr std::string_view kSnapshot = "millrace.dev/from-snapshot";  // Likewise. Without an id, the Job is a clone's.
constexpr int kLoadingSeconds = 86'400;
constexpr const char* kGroupWait = "2m";  // A worker that was killed stays in the group for a session time-out.

// A Job fails with "BackoffLimitExceeded", which helps nobody. Its pods know why.
std::string job_trouble(const Observed& observed, const Json& job) {
  for (const Json& pod : observed.pods) {
    if (const std::optional<Fault> fault = is_owned_by(pod, job) ? pod_fault(pod) : std::nullopt) return fault->message;
  }
  return text_at(condition(job, "Failed"), "message");
}

std::string describe_progress(const Observed& observed, const Json& job) {
  std::string trouble = observed.job_progress;
  if (trouble.empty()) trouble = job_trouble(observed, job);
  return fmt::format("the Job {} is running{}{}", text_at(job, "metadata.name"), trouble.empty() ? "" : ": ", trouble);
}

bool is_at_work(const Observed& observed, const Json& job) {
  if (has_succeeded(observed, job) || failed_at(observed, job)) return false;
  return std::any_of(observed.pods.begin(), observed.pods.end(), [&](const Json& pod) {
    const std::string phase = text_at(pod, "status.phase");
    return is_owned_by(pod, job) && (phase == "Running" || phase == "Succeeded");
  });
}

bool has_workers(const Observed& observed) {
  const Json* set = find_stateful_set(observed);
  const bool may_start_one =
      set != nullptr && (integer_at(*set, "spec.replicas") != 0 ||
                         at(*set, "status.observedGeneration") != at(*set, "metadata.generation"));
  return may_start_one || !find_workers(text_at(observed.app, "metadata.name"), observed.pods, {}).empty();
}

Maintenance record_reset(const Observed& observed, const Json& job, RolloutStatus& rollout, Actions& actions) {
  std::vector<std::string> ids = rollout.reprocessed;
  if (ids.size() >= RolloutStatus::kMaxReprocessed) ids.erase(ids.begin());
  ids.push_back(annotation(job, kReprocessId));
  const std::string snapshot = annotation(job, kSnapshot);
  add_event(actions, observed,
            {text_at(job, "metadata.uid"), false, "Reset",
             fmt::format("state and offsets were reset{}{} for spec.reprocess.id {}",
                         snapshot.empty() ? "" : " to savepoint ", snapshot, ids.back())});
  // No earlier version has state to keep or to go back to.
  rollout = {.reprocessed = std::move(ids), .cloned_from = rollout.cloned_from};
  return {{"Reprocessing", "the app has been reset"}};
}

Maintenance record_clone(const Observed& observed, const Json& job, RolloutStatus& rollout, Actions& actions) {
  rollout.cloned_from = annotation(job, kSnapshot);
  add_event(actions, observed,
            {text_at(job, "metadata.uid"), false, "Cloned",
             "the app has the state and offsets of savepoint " + rollout.cloned_from});
  return {{"Reprocessing", "the app has been cloned"}};
}

// Deletes all Jobs but `own` and any that is still running, which it returns. Stopping one would leave the app half
// reset.
const Json* remove_other_jobs(const Observed& observed, const Json* own, Actions& actions) {
  const Json* busy = nullptr;
  for (const Json& job : observed.jobs) {
    const bool runs_beside_workers = is_preflight(job) || !annotation(job, api::kSkipAnnotation).empty();
    if (&job == own || !is_owned_by(job, observed.app) || runs_beside_workers) continue;
    if (is_at_work(observed, job)) {
      busy = &job;
      end_failed_try(observed, job, actions);
    } else if (!is_being_deleted(job)) {
      actions.writes.push_back({Verb::kDelete, kJobs, job});
    }
  }
  return busy;
}

Maintenance follow_reset(const Observed& observed, const Json& job, Actions& actions) {
  const std::optional<Millis> failed = failed_at(observed, job);
  if (!failed) {
    end_failed_try(observed, job, actions);
    return {{"Reprocessing", describe_progress(observed, job)}, why_job_cannot_start(observed, job, actions)};
  }
  const Millis wait = *failed + kResetRetryMs - observed.now;
  if (wait > 0) {
    actions.recheck_within(wait);
  } else if (!is_being_deleted(job)) {
    actions.writes.push_back({Verb::kDelete, kJobs, job});
  }
  return {{"Reprocessing", "the reset is tried again every 5 minutes"},
          Fault{"ReprocessFailed", fmt::format("{}\nWorkers stay stopped. Delete the Job {} to try again now.",
                                               job_trouble(observed, job), text_at(job, "metadata.name"))}};
}

std::vector<std::string> finalizers_of(const Json& app) {
  std::vector<std::string> names;
  for (const Json& name : at(app, "metadata.finalizers")) {
    if (name.is_string()) names.push_back(name.get<std::string>());
  }
  return names;
}

bool has_finalizer(const Json& app, std::string_view name) {
  const std::vector<std::string> names = finalizers_of(app);
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool asks_for_cleanup(const Json& app) { return text_at(app, "spec.deletionPolicy") == "Delete"; }

std::vector<std::string> without_ours(const Json& app) {
  std::vector<std::string> names = finalizers_of(app);
  std::erase(names, kCleanupFinalizer);
  return names;
}

// The version in use says where the app's data is. A foreground deletion removes its ConfigMap first, and the present
// manifest is then used instead.
std::optional<Version> version_to_clean_up(const Observed& observed) {
  if (version_in_use(observed).empty()) return std::nullopt;
  std::optional<Version> version = stored_version(observed, version_in_use(observed));
  if (!version && !observed.admission.refusal) version = check_app(observed.app, observed.inspect_topology).version;
  if (version) version->app.image.clear();  // Cleaning up needs no topology, and the app's own image may not start.
  return version;
}

bool orphans_its_workers(const Observed& observed) {
  const bool disowned = find_stateful_set(observed) == nullptr &&
                        std::any_of(observed.stateful_sets.begin(), observed.stateful_sets.end(), [&](const Json& set) {
                          return at(set, "metadata.name") == at(observed.app, "metadata.name");
                        });
  return disowned || has_finalizer(observed.app, "orphan");
}

}  // namespace

JobRequest reset_request(const StateRequest& request, const Choice& choice) {
  if (!request.snapshot.empty()) {
    return {.command = request.is_clone() ? "clone" : "reset",
            .flags = {request.is_clone() ? "--from-app=" + request.application_id : "--id=" + request.id,
                      "--from-snapshot=" + request.savepoint, "--wait", kGroupWait},
            .key = request.id + "/" + request.savepoint + "/" + choice.attempt,
            .deadline_seconds = kLoadingSeconds};
  }
  const std::string from = request.from_ms ? format_micro_time(*request.from_ms) : "earliest";
  return {.command = "reset",
          .flags = {"--id=" + request.id, "--from", from, "--wait", kGroupWait},
          .key = request.id + "/" + from + "/" + choice.attempt};
}

std::optional<Maintenance> decide_reprocessing(const Observed& observed, const std::optional<StateRequest>& request,
                                               const Choice* choice, RolloutStatus& rollout, Actions& actions) {
  const Json& app = observed.app;
  // The Job stays, and the workers stay stopped, until the stored status has the id.
  for (const Json& job : observed.jobs) {
    const std::string id = annotation(job, kReprocessId);
    if (!is_owned_by(job, app) || !has_succeeded(observed, job)) continue;
    if (!id.empty() && !was_reprocessed(rollout, id)) return record_reset(observed, job, rollout, actions);
    if (id.empty() && !annotation(job, kSnapshot).empty() && rollout.cloned_from.empty()) {
      return record_clone(observed, job, rollout, actions);
    }
  }
  const JobRequest wanted = request ? reset_request(*request, *choice) : JobRequest{};
  const Json* own = request ? find_child(app, observed.jobs, job_name(app, wanted.command, wanted.key)) : nullptr;
  if (const Json* busy = remove_other_jobs(observed, own, actions)) {
    return Maintenance{{"Reprocessing", describe_progress(observed, *busy)}};
  }
  if (!request) return std::nullopt;
  if (own != nullptr) return follow_reset(observed, *own, actions);
  if (has_workers(observed)) return Maintenance{{"Reprocessing", "the workers stop before the app is reset"}};
  Json job = command_job(app, choice->version, choice->inputs, wanted);
  if (!request->is_clone()) job["metadata"]["annotations"][kReprocessId] = request->id;
  if (!request->snapshot.empty()) {
    job["metadata"]["annotations"][kSnapshot] = request->snapshot;
    job = as_loading_job(std::move(job), app, choice->version);
  }
  actions.writes.push_back({Verb::kCreate, kJobs, std::move(job)});
  return Maintenance{{"Reprocessing", request->snapshot.empty()
                                          ? "starting a Job that resets the app"
                                          : "starting a Job that loads savepoint " + request->snapshot}};
}

std::optional<std::vector<std::string>> changed_finalizers(const Json& app, bool runs) {
  const bool has = has_finalizer(app, kCleanupFinalizer);
  if (has && !asks_for_cleanup(app)) return without_ours(app);
  if (has || !runs || !asks_for_cleanup(app)) return std::nullopt;
  std::vector<std::string> names = finalizers_of(app);
  names.emplace_back(kCleanupFinalizer);
  return names;
}

std::optional<Maintenance> decide_deletion(const Observed& observed, Actions& actions) {
  const Json& app = observed.app;
  if (!has_finalizer(app, kCleanupFinalizer)) return std::nullopt;
  const auto remove_finalizer = [&](bool warning, const std::string& reason, const std::string& message) {
    actions.finalizers = without_ours(app);
    add_event(actions, observed, {reason, warning, reason, message});
    return std::optional<Maintenance>();
  };
  const auto give_up = [&](const std::string& why) {
    return remove_finalizer(true, "CleanupFailed",
                            "topics, offsets or snapshots may be left; run millrace cleanup: " + why);
  };
  if (!asks_for_cleanup(app))
    return remove_finalizer(false, "CleanupSkipped", "spec.deletionPolicy is no longer Delete");
  if (orphans_its_workers(observed)) return remove_finalizer(false, "CleanupSkipped", "the workers are left running");
  const std::optional<Version> version = version_to_clean_up(observed);
  if (!version)
    return remove_finalizer(true, "CleanupSkipped",
                            "the app has no version that may reach Kafka, so any data of its own is left");

  const JobRequest request{
      .command = "cleanup", .flags = {"--wait", kGroupWait}, .key = version->id, .deadline_seconds = 480, .retries = 3};
  const Json* job = find_child(app, observed.jobs, job_name(app, request.command, request.key));
  if (job != nullptr && has_succeeded(observed, *job)) {
    return remove_finalizer(false, "CleanedUp", "the app's own topics, offsets and snapshots are deleted");
  }
  if (job != nullptr && failed_at(observed, *job)) return give_up(job_trouble(observed, *job));
  if (observed.write_failure && observed.write_failure->message.find("being terminated") != std::string::npos) {
    return give_up("no Job can run in a namespace that is being deleted");
  }
  const Millis left = time_at(app, "metadata.deletionTimestamp").value_or(0) + kCleanupMs - observed.now;
  if (left <= 0) return give_up("it was not done within 10 minutes");
  actions.recheck_within(left);

  // The garbage collector would remove whatever was made meanwhile.
  if (has_finalizer(app, "foregroundDeletion"))
    return Maintenance{{"Deleting", "the app's children are being deleted"}};
  const Json* set = find_stateful_set(observed);
  if (set != nullptr && !is_being_deleted(*set)) actions.writes.push_back({Verb::kDelete, kStatefulSets, *set});
  const bool resetting = remove_other_jobs(observed, job, actions) != nullptr;
  if (has_workers(observed) || resetting) return Maintenance{{"Deleting", "the workers stop before the clean-up"}};

  create_once(actions, app, kConfigMaps, observed.config_maps, manifest_config_map(app, *version));
  if (job != nullptr) {
    end_failed_try(observed, *job, actions);
    return Maintenance{{"Deleting", describe_progress(observed, *job)}, why_job_cannot_start(observed, *job, actions)};
  }
  const PodInputs inputs = with_platform_inputs({.default_image = observed.default_image}, observed, *version);
  actions.writes.push_back({Verb::kCreate, kJobs, command_job(app, *version, inputs, request)});
  return Maintenance{{"Deleting", "starting a Job that cleans up"}};
}

}  // namespace millrace::op
