#pragma once

#include <optional>
#include <string>

#include "operator/decide/rollout/choice.h"
#include "operator/decide/rollout/state_request.h"
#include "operator/model/actions.h"
#include "operator/model/observed.h"
#include "operator/resources/children.h"

// Resets, clones and clean-ups. Each is a Job with the app's own credentials, which runs while the app has no workers.
namespace millrace::op {

inline constexpr std::string_view kCleanupFinalizer = "millrace.dev/cleanup";
inline constexpr Millis kCleanupMs = 600'000;     // From the deletion until the finalizer is removed regardless.
inline constexpr Millis kResetRetryMs = 300'000;  // From a Job's failure to the next Job.

// Why the workers must be stopped, for the status.
struct Maintenance {
  Explanation activity;
  std::optional<Fault> fault;
};

JobRequest reset_request(const StateRequest& request, const Choice& choice);

// Runs `millrace reset` or `clone` for `request` once the workers are gone, and removes the Jobs that are done with.
// Records in `rollout` when it has succeeded. Returns nothing when workers may run. With a request there must be a
// `choice`.
std::optional<Maintenance> decide_reprocessing(const Observed& observed, const std::optional<StateRequest>& request,
                                               const Choice* choice, RolloutStatus& rollout, Actions& actions);

// The app's finalizers, if they must change for its deletionPolicy. `runs` is whether any version of it may.
std::optional<std::vector<std::string>> changed_finalizers(const Json& app, bool runs);

// For an app that is being deleted: stops its workers, runs `millrace cleanup` and removes the finalizer, which it also
// does when that fails or takes too long. Returns nothing when the operator is done with the app.
std::optional<Maintenance> decide_deletion(const Observed& observed, Actions& actions);

}  // namespace millrace::op
