#include "worker/cli/kubectl/resources.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace millrace::cli::kubectl {
namespace {

using kube::at;
using kube::text_at;
using Stage = RequestState::Stage;

constexpr const char* kUnseen = "the operator has yet to see it; if this lasts, check that it runs and watches here";

// Null if the list has none of that name.
Json named(const Json& list, const std::string& name) {
  for (const Json& item : list) {
    if (text_at(item, "name") == name) return item;
  }
  return {};
}

std::string name_of(const Json& object) { return text_at(object, "metadata.name"); }
bool is_being_deleted(const Json& object) { return !at(object, "metadata.deletionTimestamp").is_null(); }
Json worker_container(const Json& pod) { return named(at(pod, "status.containerStatuses"), "worker"); }

struct Verdict {
  std::string reason;
  std::string message;
};

Verdict verdict_on(const App& app) {
  const api::Condition& ready = app.status.condition(api::kReady);
  if (ready.type.empty() || app.status.observed_generation != kube::integer_at(app.object, "metadata.generation")) {
    return {"Pending", kUnseen};
  }
  return {ready.reason, ready.message};
}

// Empty unless the app has no workers on purpose.
std::optional<std::string> why_at_rest(const App& app) {
  const std::string name = name_of(app.object);
  const std::string reason = verdict_on(app).reason;
  if (at(app.object, "spec.suspend") == true)
    return name + " is suspended, so it has no workers; set spec.suspend to false";
  if (reason == "Asleep") {
    return name + " is asleep, so it has no workers; its next record wakes it, as does spec.autoscaling.minReplicas: 1";
  }
  if (reason == "ScaledToZero") return name + " has no workers; raise spec.replicas from 0";
  return std::nullopt;
}

Json outsider(const Json& pod) {
  std::string reason = text_at(worker_container(pod), "state.waiting.reason");
  if (reason.empty()) reason = is_being_deleted(pod) ? "Terminating" : text_at(pod, "status.phase");
  const std::string message = "this pod has no share in the tasks; if that lasts, see its log and its Events";
  return {{"name", name_of(pod)}, {"state", "unknown"}, {"problem", {{"reason", reason}, {"message", message}}}};
}

bool was_reset(const App& app, const std::string& id) {
  const std::vector<std::string>& done = app.status.rollout.reprocessed;
  return std::ranges::find(done, id) != done.end();
}

// Workers forget a task's drops when it moves or the app sleeps, and the operator does not.
void add_earlier_drops(Json& view, const std::vector<api::DroppedRecords>& kept) {
  for (const api::DroppedRecords& drop : kept) {
    const auto same_cause = [&](const Json& other) {
      return drop.flow == text_at(other, "flow") && drop.step == text_at(other, "step") &&
             drop.reason == text_at(other, "reason");
    };
    Json& shown = view["dropped"];
    if (std::none_of(shown.begin(), shown.end(), same_cause)) shown.push_back(api::to_json(drop));
  }
}

}  // namespace

std::vector<std::string> running_workers(const Json& pods) {
  std::vector<std::string> names;
  std::vector<std::string> doubtful;
  for (const Json& pod : at(pods, "items")) {
    const Json container = worker_container(pod);
    if (at(container, "state.running").is_null()) continue;
    (at(container, "ready") == true && !is_being_deleted(pod) ? names : doubtful).push_back(name_of(pod));
  }
  names.insert(names.end(), doubtful.begin(), doubtful.end());
  return names;
}

std::string why_no_workers(const App& app) {
  const Verdict verdict = verdict_on(app);
  return why_at_rest(app).value_or(
      fmt::format("{} has no running worker; {}: {}", name_of(app.object), verdict.reason, verdict.message));
}

std::string with_cluster_view(const std::string& status, const App& app, const Json& pods) {
  Json view = {{"applicationId", app.status.application_id}, {"workers", Json::array()}, {"tasks", Json::array()}};
  if (!status.empty()) view = Json::parse(status);
  add_earlier_drops(view, app.status.dropped);
  const Verdict verdict = verdict_on(app);
  view["streamApp"] = {{"name", name_of(app.object)},
                       {"namespace", text_at(app.object, "metadata.namespace")},
                       {"reason", verdict.reason},
                       {"message", verdict.message}};
  for (const Json& pod : at(pods, "items")) {
    if (named(view["workers"], name_of(pod)).is_null()) view["workers"].push_back(outsider(pod));
  }
  return view.dump();
}

std::optional<std::string> why_no_snapshot(const App& app) {
  // A policy may have them among its defaults, which only the operator can tell.
  if (at(app.object, "spec.snapshots").is_null() && app.status.tenancy.policy.empty()) {
    return name_of(app.object) + " takes no snapshots; set its spec.snapshots";
  }
  return why_at_rest(app);
}

std::optional<std::string> why_no_reset(const App& app) {
  const std::string name = name_of(app.object);
  if (is_being_deleted(app.object)) return name + " is being deleted";
  // Were that request replaced, the next `kubectl apply` of its manifest would bring it back.
  if (const std::string id = text_at(app.object, "spec.reprocess.id"); !id.empty() && !was_reset(app, id)) {
    return fmt::format("{} has yet to finish the reset {}; see `kubectl millrace status {}`", name, id, name);
  }
  const Verdict verdict = verdict_on(app);
  for (const char* refusal : {"Pending", "InvalidManifest", "PolicyViolation", "NoPolicy", "ApplicationIdTaken"}) {
    if (verdict.reason != refusal) continue;
    return fmt::format("{} cannot be reset until the operator accepts its manifest; {}: {}", name, verdict.reason,
                       verdict.message);
  }
  return std::nullopt;
}

std::optional<std::string> why_no_rewind(const App& app, const std::string& name, const Json& snapshot) {
  if (snapshot.is_null()) return fmt::format("there is no StreamSnapshot {}; see `kubectl get streamsnapshots`", name);
  const api::StreamSnapshotStatus status = api::read_stream_snapshot_status(snapshot);
  if (status.phase == "Completed" && status.application_id == app.status.application_id) return std::nullopt;
  return fmt::format("{} is no completed savepoint of {}; take one with `kubectl millrace snapshot --consistent`", name,
                     name_of(app.object));
}

std::string reset_patch(const App& app, const std::string& id, const std::string& from, const std::string& snapshot) {
  const Json same_app = {{"op", "test"}, {"path", "/metadata/uid"}, {"value", text_at(app.object, "metadata.uid")}};
  Json request = {{"op", "add"}, {"path", "/spec/reprocess"}, {"value", {{"id", id}}}};
  request["value"][snapshot.empty() ? "from" : "fromSnapshot"] = snapshot.empty() ? from : snapshot;
  return Json::array({same_app, request}).dump();
}

RequestState snapshot_state(const Json& snapshot) {
  const api::StreamSnapshotStatus status = api::read_stream_snapshot_status(snapshot);
  const std::string& phase = status.phase;
  if (phase == "Completed") return {Stage::kDone};
  if (phase == "Failing" || phase == "Lost") return {Stage::kFailed, status.message};
  return {Stage::kWaiting, phase.empty() ? "waiting for the operator" : status.message};
}

std::optional<std::string> why_no_skip(const App& app) {
  if (is_being_deleted(app.object)) return name_of(app.object) + " is being deleted";
  const std::string asked = kube::annotation(app.object, api::kSkipAnnotation);
  if (asked.empty() || skip_state(app, asked).stage != Stage::kWaiting) return std::nullopt;
  return fmt::format("the operator has yet to answer the request to skip {}; wait, or remove the annotation {}", asked,
                     api::kSkipAnnotation);
}

RequestState skip_state(const App& app, const std::string& request) {
  if (const auto& last = app.status.last_skip; last && last->request == request) {
    return {last->accepted ? Stage::kDone : Stage::kFailed, last->message};
  }
  if (kube::annotation(app.object, api::kSkipAnnotation) != request) {
    return {Stage::kFailed, "someone has replaced the request meanwhile; the app's Events say what became of it"};
  }
  return {Stage::kWaiting, "waiting for the operator's Job"};
}

RequestState reset_state(const App& app, const std::string& id) {
  if (was_reset(app, id)) return {Stage::kDone};
  if (text_at(app.object, "spec.reprocess.id") != id)
    return {Stage::kFailed, "someone has changed spec.reprocess meanwhile"};
  const Verdict verdict = verdict_on(app);
  if (verdict.reason == "Pending") return {Stage::kWaiting, "waiting for the operator"};
  const bool failed = verdict.reason == "ReprocessFailed" || verdict.reason == "SavepointUnusable";
  return {failed ? Stage::kFailed : Stage::kWaiting, verdict.message};
}

}  // namespace millrace::cli::kubectl
