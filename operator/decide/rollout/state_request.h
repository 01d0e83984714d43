#pragma once

#include <optional>
#include <string>

#include "operator/model/observed.h"
#include "operator/model/version.h"

// What spec.reprocess and spec.cloneFrom ask to be done to an app's state before its workers may run.
namespace millrace::op {

struct StateRequest {
  std::string id;  // Of spec.reprocess. Empty for a clone.
  std::optional<Millis> from_ms;
  // Of the savepoint, if there is one: its StreamSnapshot, and what the object store knows it by.
  std::string snapshot;
  std::string savepoint;
  std::string application_id;
  std::optional<Fault> obstacle;  // Why that cannot be used, or not yet.

  [[nodiscard]] bool is_clone() const { return id.empty(); }
};

// The request in the manifest, unless it has been carried out. A clone comes first.
std::optional<StateRequest> pending_state_request(const Observed& observed, const Version& version,
                                                  const RolloutStatus& rollout);

bool was_reprocessed(const RolloutStatus& rollout, const std::string& id);

// Whether the app's decisions need Observed::namespace_snapshots.
bool needs_namespace_snapshots(const Observed& observed);

}  // namespace millrace::op
