#include "operator/decide/rollout/preflight.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "operator/decide/owned/children.h"
#include "operator/decide/owned/job_pods.h"
#include "operator/decide/owned/refusals.h"
#include "operator/decide/owned/workers.h"
#include "operator/decide/rollout/jobs.h"
#include "operator/decide/rollout/stateful_set.h"
#include "operator/resources/children.h"
#include "operator/resources/compare.h"

namespace millrace::op {
namespace {

constexpr std::string_view kPreflight = "millrace.dev/preflight";  // On a Job.
constexpr int kChangeSeconds = 120;

// Null before there is one.
const Json* pod_of(const Observed& observed, const Json& job) {
  const auto pod = std::ranges::find_if(observed.pods, [&](const Json& each) { return is_owned_by(each, job); });
  return pod == observed.pods.end() ? nullptr : &*pod;
}

bool is_awaited(const Observed& observed, const Json& job, Actions& actions) {
  if (has_succeeded(observed, job) || failed_at(observed, job)) return false;
  const Json* pod = pod_of(observed, job);
  if (pod != nullptr && is_being_deleted(*pod)) return false;
  if (pod != nullptr && text_at(*pod, "status.phase") == "Running") return true;
  const std::optional<Fault> fault = pod != nullptr ? pod_fault(*pod) : std::nullopt;
  if (fault && fault->reason != "Unschedulable") return false;
  const Millis created = time_at(job, "metadata.creationTimestamp").value_or(observed.now);
  const Millis left = created + kPreflightStartMs - observed.now;
  if (left > 0) actions.recheck_within(left);
  return left > 0;
}

// The refusal is whatever error the command has ended with.
Preflight follow(const Observed& observed, const Choice& choice, JobRequest request, Actions& actions) {
  const Json& app = observed.app;
  request.flags.emplace_back("--check");
  request.key = "check/" + request.key;
  request.retries = 0;
  Preflight check{.job = job_name(app, request.command, request.key)};
  const Json* job = find_child(app, observed.jobs, check.job);
  if (job == nullptr) {
    Json made = command_job(app, choice.version, choice.inputs, request);
    made["metadata"]["annotations"][kPreflight] = "true";
    actions.writes.push_back({Write::Verb::kCreate, kJobs, std::move(made)});
  }
  check.pending = job == nullptr || is_being_deleted(*job);
  if (check.pending) return check;
  if (const Json* pod = pod_of(observed, *job); pod != nullptr && has_given_up(*pod)) check.refusal = pod_fault(*pod);
  check.pending = !check.refusal && is_awaited(observed, *job, actions);
  return check;
}

}  // namespace

bool is_preflight(const Json& job) { return !annotation(job, kPreflight).empty(); }

bool may_be_refused(const Version& running, const Version& next) {
  // A program's topology is in its image, and may depend on its params.
  if (!running.description || !next.description) {
    const auto params = [](const Version& version) { return Json(at(Json::parse(version.manifest), "spec.params")); };
    return running.app.image != next.app.image || params(running) != params(next);
  }
  return running.description != next.description;
}

Preflight check_change(const Observed& observed, const Choice& choice, Actions& actions) {
  // The namespace may allow no Jobs.
  const std::optional<RolloutStatus::Change>& change = observed.status.rollout.change;
  if (is_write_failure(observed.status.condition(api::kReady).reason) && change &&
      observed.now >= change->since + kPreflightStartMs) {
    return {};
  }
  Preflight check = follow(observed, choice,
                           {.command = "worker", .key = choice.attempt, .deadline_seconds = kChangeSeconds}, actions);
  if (check.refusal && !is_refusal(check.refusal->reason)) check.refusal.reset();
  return check;
}

Preflight check_savepoint(const Observed& observed, const StateRequest& request, const Version& version,
                          Actions& actions) {
  if (WorkerSet(observed).replicas() == 0) return {};
  RolloutStatus unchanged = observed.status.rollout;
  const Choice choice = choose_version(observed, version, /*discards_state=*/true, unchanged).value();
  create_once(actions, observed.app, kConfigMaps, observed.config_maps, manifest_config_map(observed.app, version));
  Preflight check = follow(observed, choice, reset_request(request, choice), actions);
  if (!check.refusal) return check;

  const Json& job = *find_child(observed.app, observed.jobs, check.job);
  const Millis wait = failed_at(observed, job).value_or(observed.now) + kResetRetryMs - observed.now;
  if (wait > 0) {
    actions.recheck_within(wait);
  } else {
    actions.writes.push_back({Write::Verb::kDelete, kJobs, job});
  }
  std::string why = check.refusal->message;
  if (why.starts_with("error: ")) why.erase(0, std::string_view("error: ").size());
  check.refusal = {"SavepointUnusable",
                   fmt::format("{}\nThe manifest is not acted on meanwhile. It is checked every 5 minutes; delete the "
                               "Job {} to check it now.",
                               why, check.job)};
  return check;
}

void remove_preflights(const Observed& observed, const std::string& needed, Actions& actions) {
  for (const Json& job : observed.jobs) {
    if (is_preflight(job) && is_owned_by(job, observed.app) && !is_being_deleted(job) &&
        text_at(job, "metadata.name") != needed) {
      actions.writes.push_back({Write::Verb::kDelete, kJobs, job});
    }
  }
}

}  // namespace millrace::op
