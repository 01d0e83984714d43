#pragma once

#include <optional>
#include <string>

#include "operator/decide/rollout/choice.h"
#include "operator/decide/rollout/state_request.h"
#include "operator/model/actions.h"
#include "operator/model/observed.h"

// Some refusals take the broker or the object store to find. So before running workers are disturbed, a Job with the
// app's own credentials runs the new version's command with `--check`. A Job that gives no verdict holds nothing up for
// long, since the real command checks again.
namespace millrace::op {

inline constexpr Millis kPreflightStartMs = 60'000;  // For its pod to start.

struct Preflight {
  std::string job;  // Its name, while it is needed.
  bool pending = false;
  std::optional<Fault> refusal;

  [[nodiscard]] bool passed() const { return !pending && !refusal; }
};

bool is_preflight(const Json& job);

// Whether workers might refuse `next` for what `running` has stored.
bool may_be_refused(const Version& running, const Version& next);

// Of the choice's workers. The Job needs its ConfigMap.
Preflight check_change(const Observed& observed, const Choice& choice, Actions& actions);

// Of a request that names a savepoint. It passes at once for an app that has no workers to disturb. Any error
// is a refusal, since the Job that loads the savepoint would meet it with the workers stopped.
Preflight check_savepoint(const Observed& observed, const StateRequest& request, const Version& version,
                          Actions& actions);

// All but the Job of that name.
void remove_preflights(const Observed& observed, const std::string& needed, Actions& actions);

}  // namespace millrace::op
