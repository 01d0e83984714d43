#pragma once

#include "operator/decide/rollout/choice.h"
#include "operator/decide/status/situation.h"
#include "operator/model/actions.h"
#include "operator/model/observed.h"

namespace millrace::op {

// Carries out the request in the app's api::kSkipAnnotation, once: a Job runs `millrace skip` with the app's own
// credentials. Its end gives an Event and `situation.last_skip`, and replaces the pods that wait to be restarted after
// failing on their input. `choice` is null while no version may run, or the app is being reset.
void decide_skip(const Observed& observed, const Choice* choice, Situation& situation, Actions& actions);

}  // namespace millrace::op
