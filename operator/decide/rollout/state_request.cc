#include "operator/decide/rollout/state_request.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/api/reader.h"

namespace millrace::op {
namespace {

constexpr std::size_t kLongestName = 253;

// Empty if the request may go ahead.
std::string why_unusable(const StreamSnapshot* snapshot, const StateRequest& request, const std::string& own_id) {
  if (snapshot == nullptr) return "this namespace has no such StreamSnapshot";
  if (at(snapshot->object, "spec.consistent") != true) return "it is no savepoint, since it lacks `consistent: true`";
  const StreamSnapshotStatus& status = snapshot->status;
  if (status.phase != "Completed") return "it has not been completed yet";
  // They become a program's arguments, and part of a path in the object store.
  if (spec::name_fault(status.request, kLongestName) || spec::name_fault(status.application_id, kLongestName)) {
    return "its status does not say where it is stored";
  }
  if (request.is_clone() && status.application_id == own_id) {
    return "it is of this very applicationId; use reprocess.fromSnapshot to go back to it";
  }
  if (!request.is_clone() && status.application_id != own_id) {
    return fmt::format("it is of the app {}; use cloneFrom in a new StreamApp", status.application_id);
  }
  return "";
}

StateRequest with_savepoint(StateRequest request, const Observed& observed, const Version& version) {
  if (request.snapshot.empty()) return request;
  const auto found = std::ranges::find(observed.namespace_snapshots, request.snapshot, [](const StreamSnapshot& each) {
    return text_at(each.object, "metadata.name");
  });
  const StreamSnapshot* snapshot = found == observed.namespace_snapshots.end() ? nullptr : &*found;
  if (const std::string why = why_unusable(snapshot, request, version.app.application_id); !why.empty()) {
    request.obstacle = {
        "SavepointUnusable",
        fmt::format("spec.{} names {}, but {}. The manifest is not acted on meanwhile.",
                    request.is_clone() ? "cloneFrom.snapshot" : "reprocess.fromSnapshot", request.snapshot, why)};
    return request;
  }
  request.savepoint = snapshot->status.request;
  request.application_id = snapshot->status.application_id;
  return request;
}

}  // namespace

std::optional<StateRequest> pending_state_request(const Observed& observed, const Version& version,
                                                  const RolloutStatus& rollout) {
  const std::optional<spec::Reprocess>& asked = version.app.reprocess;
  const bool is_asked = asked && !was_reprocessed(rollout, asked->id);
  if (const auto& clone = version.app.clone_from; clone && rollout.cloned_from.empty()) {
    StateRequest request = with_savepoint({.snapshot = clone->snapshot}, observed, version);
    // A clone's manifest is mostly a copy of the other app's, in which an old request has long had no effect.
    if (is_asked && asked->from_snapshot.empty()) {
      request.obstacle = {"SavepointUnusable",
                          "spec.reprocess would at once discard the state that spec.cloneFrom gives; remove one of "
                          "them. The manifest is not acted on meanwhile."};
    }
    return request;
  }
  if (!is_asked) return std::nullopt;
  return with_savepoint({asked->id, asked->from_ms, asked->from_snapshot}, observed, version);
}

bool was_reprocessed(const RolloutStatus& rollout, const std::string& id) {
  return std::ranges::find(rollout.reprocessed, id) != rollout.reprocessed.end();
}

bool needs_namespace_snapshots(const Observed& observed) {
  const auto is_savepoint = [](const auto& request) { return request.second.consistent; };
  return !at(observed.app, "spec.cloneFrom").is_null() || !at(observed.app, "spec.reprocess.fromSnapshot").is_null() ||
         (observed.snapshot_report && std::ranges::any_of(observed.snapshot_report->requests, is_savepoint));
}

}  // namespace millrace::op
