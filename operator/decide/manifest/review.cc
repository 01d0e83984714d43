#include "operator/decide/manifest/review.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <sstream>
#include <utility>

#include "common/api/status.h"
#include "operator/decide/manifest/change.h"
#include "operator/decide/manifest/check.h"
#include "operator/decide/tenancy/admission.h"
#include "operator/decide/tenancy/defaults.h"
#include "operator/model/as_written.h"
#include "operator/model/encoding.h"
#include "operator/model/message.h"
#include "operator/model/resource.h"

namespace millrace::op {
namespace {

constexpr std::size_t kMaxWarnings = 10;

struct Findings {
  std::string refusal;
  std::string audit;
  std::optional<Version> version;
};

Findings examine(Json app, const Selection& policies, bool policy_required, InspectTopology inspect,
                 const std::vector<std::string>& api_audiences) {
  drop_default_replicas(app);
  // None of this is checked, and it would count towards a manifest's size.
  app.erase("status");
  for (const char* field : {"managedFields", "annotations"}) app["metadata"].erase(field);

  const Json full = policies.governing ? with_defaults(app, *policies.governing) : app;
  Screening screening = screen(full, policies.governing, policy_required, inspect, api_audiences);
  add_trials(screening, app, policies.trials, inspect);
  CheckedApp checked = check_app(full, inspect);
  std::string refusal = std::move(checked.problems);
  if (screening.refusal) refusal += (refusal.empty() ? "" : "\n") + screening.refusal->message;
  return {std::move(refusal), audit_findings(screening), std::move(checked.version)};
}

Json without_size(Json spec) {
  for (const char* field : {"replicas", "suspend", "autoscaling", "recoveryTarget", "deletionPolicy"})
    spec.erase(field);
  return spec;
}

// The API server drops a warning that has a line break.
void warn(ReviewVerdict& verdict, const std::string& start, const std::string& lines) {
  std::istringstream stream(lines);
  for (std::string line; verdict.warnings.size() < kMaxWarnings && std::getline(stream, line);) {
    verdict.warnings.push_back(clip(start + line, 1024));
  }
}

// Whether the controller would compare `next` with the manifest of `before`. That must be the one that runs, and
// neither a reset nor a retry may be asked for.
bool goes_on_from(const Json& before, const Json& app, const Version& stored, const Version& next) {
  const api::Status status = api::read_status(before);
  const api::RolloutStatus& rollout = status.rollout;
  if (!rollout.stable || rollout.stable->release.version != stored.id || status.version != stored.id) return false;
  const auto is_pending = [&](const Version& version) {
    return version.app.reprocess && std::ranges::count(rollout.reprocessed, version.app.reprocess->id) == 0;
  };
  return !is_pending(stored) && !is_pending(next) && short_hash(annotation(app, kRetry)) == rollout.stable->retry;
}

void review_change(const api::Change& change, ReviewVerdict& verdict) {
  if (const std::optional<std::string> why = change.refusal()) {
    verdict.refusal = clip("spec.topology: " + *why, kMaxStatusMessageBytes);
    return;
  }
  for (const auto& [name, store] : change.stores) {
    using Outcome = api::StoreChange::Outcome;
    if (store.outcome == Outcome::kStartsEmpty) warn(verdict, "", "store " + name + " starts empty");
    if (store.outcome == Outcome::kRemoved) warn(verdict, "", "store " + name + " is removed");
  }
}

}  // namespace

bool needs_review(const Json& request) {
  const Json& app = at(request, "object");
  // The API server still asks about the update that adds the label, since the old object lacks it.
  if (label(app, "millrace.dev/webhook") == "skip") return false;
  return text_at(request, "resource.resource") == kStreamApps.plural && text_at(request, "subResource").empty() &&
         at(app, "metadata").is_object() && at(app, "spec").is_object() && !is_being_deleted(app) &&
         at(app, "spec") != at(request, "oldObject.spec");
}

ReviewVerdict review(const Json& request, const Selection& policies, bool policy_required, InspectTopology inspect,
                     const std::vector<std::string>& api_audiences) {
  const Json& app = at(request, "object");
  const Json& before = at(request, "oldObject");
  const Findings found = examine(app, policies, policy_required, inspect, api_audiences);
  ReviewVerdict verdict;
  const bool is_update = at(before, "metadata").is_object() && at(before, "spec").is_object();
  const bool only_resized = is_update && without_size(at(app, "spec")) == without_size(at(before, "spec"));
  if (!found.refusal.empty() && only_resized &&
      examine(before, policies, policy_required, inspect, api_audiences).refusal == found.refusal) {
    warn(verdict, "", found.refusal);
  } else {
    verdict.refusal = clip(found.refusal, kMaxStatusMessageBytes);
  }
  if (found.refusal.empty() && found.version && is_update && !only_resized) {
    const std::optional<Version> stored = examine(before, policies, policy_required, inspect, api_audiences).version;
    if (stored && goes_on_from(before, app, *stored, *found.version)) {
      if (const auto change = change_between(*stored, *found.version)) review_change(*change, verdict);
    }
  }
  warn(verdict, "audit: ", found.audit);
  return verdict;
}

Json review_response(const Json& request, const ReviewVerdict& verdict) {
  Json response = {{"uid", text_at(request, "uid")}, {"allowed", verdict.refusal.empty()}};
  if (!verdict.refusal.empty()) response["status"] = {{"code", 400}, {"message", verdict.refusal}};
  if (!verdict.warnings.empty()) response["warnings"] = verdict.warnings;
  return {{"apiVersion", "admission.k8s.io/v1"}, {"kind", "AdmissionReview"}, {"response", std::move(response)}};
}

}  // namespace millrace::op
