#include "operator/decide/skips.h"

#include <fmt/format.h>

#include <cstddef>
#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "common/api/reader.h"
#include "operator/decide/owned/children.h"
#include "operator/decide/owned/job_pods.h"
#include "operator/decide/owned/workers.h"
#include "operator/resources/children.h"
#include "operator/resources/compare.h"

namespace millrace::op {
namespace {

constexpr std::size_t kMaxRequestBytes = 400;
constexpr std::size_t kMaxMessageBytes = 1000;
constexpr int kDeadlineSeconds = 300;

// The topic, the partition and the offset. They become a program's arguments, so nothing else may pass.
std::optional<std::vector<std::string>> record_in(const std::string& request) {
  std::vector<std::string> parts;
  std::istringstream text(request);
  for (std::string part; parts.size() < 3 && std::getline(text, part, '/');) parts.push_back(part);
  const auto is_number = [](const std::string& part) {
    return !part.empty() && part.find_first_not_of("0123456789") == std::string::npos;
  };
  if (parts.size() < 3 || spec::name_fault(parts[0], spec::kMaxTopicLength) || !is_number(parts[1]) ||
      !is_number(parts[2])) {
    return std::nullopt;
  }
  return parts;
}

Json skip_job(const Json& app, const Choice& choice, const std::string& request,
              const std::vector<std::string>& record) {
  // A refusal would be the same at a second try.
  Json job = command_job(app, choice.version, choice.inputs,
                         {.command = "skip", .key = request, .deadline_seconds = kDeadlineSeconds, .retries = 0});
  job["metadata"]["annotations"][api::kSkipAnnotation] = request;
  Json& arguments = job["spec"]["template"]["spec"]["containers"][0]["args"];
  arguments.insert(arguments.begin() + 1, "--app");
  arguments.push_back("--");
  for (const std::string& part : record) arguments.push_back(part);
  return job;
}

std::string why_failed(const Observed& observed, const Json& job) {
  for (const Json& pod : observed.pods) {
    const std::optional<Fault> fault = is_owned_by(pod, job) ? pod_fault(pod) : std::nullopt;
    if (fault) return fault->message.starts_with("error: ") ? fault->message.substr(7) : fault->message;
  }
  return text_at(condition(job, "Failed"), "message");
}

void conclude(const Observed& observed, api::SkipStatus outcome, Situation& situation, Actions& actions) {
  outcome.message = clip(outcome.message, kMaxMessageBytes);
  add_event(actions, observed,
            {"skip " + outcome.request, !outcome.accepted, outcome.accepted ? "RecordSkipped" : "SkipRefused",
             outcome.message});
  situation.last_skip = std::move(outcome);
}

// The kubelet would let them wait for up to five minutes.
void restart_failed_workers(const Observed& observed, const Situation& situation, Actions& actions) {
  for (const Worker& worker : situation.workers) {
    if (!worker.stopped_by_input || !worker.address.empty() || worker.stopping) continue;
    for (const Json& pod : observed.pods) {
      if (text_at(pod, "metadata.uid") == worker.uid)
        actions.writes.push_back({Write::Verb::kDelete, kPods, pod, true});
    }
  }
}

}  // namespace

void decide_skip(const Observed& observed, const Choice* choice, Situation& situation, Actions& actions) {
  const std::string request = clip(annotation(observed.app, api::kSkipAnnotation), kMaxRequestBytes);
  const std::optional<api::SkipStatus>& last = observed.status.last_skip;
  bool busy = false;
  // A Job goes by its own request, so one that is under way leaves its Event even if the annotation has changed.
  for (const Json& job : observed.jobs) {
    const std::string asked = annotation(job, api::kSkipAnnotation);
    if (asked.empty() || !is_owned_by(job, observed.app) || is_being_deleted(job)) continue;
    if (last && last->request == asked) {
      actions.writes.push_back({Write::Verb::kDelete, kJobs, job});
    } else if (const auto record = record_in(asked); record && has_succeeded(observed, job)) {
      const std::string message = fmt::format("the app skips topic {} partition {} offset {}, on request",
                                              record->at(0), record->at(1), record->at(2));
      conclude(observed, {asked, true, message}, situation, actions);
      restart_failed_workers(observed, situation, actions);
    } else if (failed_at(observed, job)) {
      conclude(observed, {asked, false, why_failed(observed, job)}, situation, actions);
    }
    busy = true;
  }
  if (busy || request.empty() || (last && last->request == request)) return;
  const auto record = record_in(request);
  if (!record) {
    const std::string message =
        fmt::format("{} must be TOPIC/PARTITION/OFFSET, as in orders/0/42", api::kSkipAnnotation);
    conclude(observed, {request, false, message}, situation, actions);
  } else if (choice == nullptr) {
    // Were it to wait, it would strike at some unknown later time.
    conclude(observed, {request, false, "the app is being reset, or has no version that may run; ask again later"},
             situation, actions);
  } else {
    actions.writes.push_back({Write::Verb::kCreate, kJobs, skip_job(observed.app, *choice, request, *record)});
  }
}

}  // namespace millrace::op
