#pragma once

#include <optional>

#include "operator/decide/rollout/choice.h"
#include "operator/decide/status/situation.h"
#include "operator/model/actions.h"
#include "operator/model/observed.h"

// Which worker pods an app has. Scaling, rollouts and snapshots each decide alone, and are combined here.
namespace millrace::op {

// The StatefulSet's version while that is not the chosen one. Empty also when its manifest is lost or may not run.
std::optional<Version> outgoing_version(const Observed& observed, const Choice& choice);

struct FleetGoal {
  const Choice& choice;
  const std::optional<Version>& outgoing;
  bool in_maintenance = false;  // A Job needs all workers stopped.
};

void decide_fleet(const Observed& observed, const FleetGoal& goal, Situation& situation, Actions& actions);

// For an app with no version to run. Its workers go on if their manifest is merely lost, and stop if it may not run.
void decide_fleet_without_version(const Observed& observed, Situation& situation, Actions& actions);

}  // namespace millrace::op
