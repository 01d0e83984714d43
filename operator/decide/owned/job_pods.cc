#include "operator/decide/owned/job_pods.h"

#include <algorithm>
#include <string>

#include "operator/decide/owned/warnings.h"
#include "operator/resources/compare.h"

namespace millrace::op {
namespace {

bool has_condition(const Json& job, const char* type) { return text_at(condition(job, type), "status") == "True"; }

// Null until the pod's own container has ended.
const Json& own_exit(const Json& pod) {
  static const Json none;
  for (const Json& container : at(pod, "status.containerStatuses")) {
    if (text_at(container, "name") == "worker") return at(container, "state.terminated");
  }
  return none;
}

// The pod whose own container has failed while another has not ended, or null.
const Json* lingering_pod(const Observed& observed, const Json& job) {
  const auto goes_on = [](const Json& container) { return at(container, "state.terminated").is_null(); };
  for (const Json& pod : observed.pods) {
    const Json& containers = at(pod, "status.containerStatuses");
    if (is_owned_by(pod, job) && !is_being_deleted(pod) && integer_at(own_exit(pod), "exitCode").value_or(0) != 0 &&
        std::any_of(containers.begin(), containers.end(), goes_on)) {
      return &pod;
    }
  }
  return nullptr;
}

bool is_last_try(const Json& job) {
  return integer_at(job, "status.failed").value_or(0) >= integer_at(job, "spec.backoffLimit").value_or(0);
}

}  // namespace

bool has_succeeded(const Observed& observed, const Json& job) {
  return has_condition(job, "Complete") || std::ranges::any_of(observed.pods, [&](const Json& pod) {
           return is_owned_by(pod, job) && integer_at(own_exit(pod), "exitCode") == 0;
         });
}

std::optional<Millis> failed_at(const Observed& observed, const Json& job) {
  if (has_succeeded(observed, job)) return std::nullopt;
  if (has_condition(job, "Failed")) return time_at(condition(job, "Failed"), "lastTransitionTime").value_or(0);
  const Json* pod = lingering_pod(observed, job);
  if (pod == nullptr || !is_last_try(job)) return std::nullopt;
  return time_at(own_exit(*pod), "finishedAt").value_or(0);
}

bool has_given_up(const Json& pod) { return integer_at(own_exit(pod), "exitCode") == 1; }

void end_failed_try(const Observed& observed, const Json& job, Actions& actions) {
  // The last pod stays, since it has the error.
  const Json* pod = is_last_try(job) ? nullptr : lingering_pod(observed, job);
  if (pod != nullptr) actions.writes.push_back({Write::Verb::kDelete, kPods, *pod});
}

std::optional<Fault> why_job_cannot_start(const Observed& observed, const Json& job, Actions& actions) {
  bool has_pod = false;
  for (const Json& pod : observed.pods) {
    if (!is_owned_by(pod, job)) continue;
    has_pod = true;
    if (const std::string why = why_not_set_up(observed, pod, actions); !why.empty()) {
      return Fault{"WorkerCannotStart", why};
    }
  }
  return has_pod ? std::nullopt : creation_fault(observed, job, 0);
}

}  // namespace millrace::op
