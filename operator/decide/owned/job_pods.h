#pragma once

#include <optional>

#include "operator/model/actions.h"
#include "operator/model/observed.h"

// How a Job has ended, going by its own container. Kubernetes waits for a pod's every container, and a sidecar that a
// webhook has injected may run for ever.
namespace millrace::op {

bool has_succeeded(const Observed& observed, const Json& job);

// When its last try failed. Empty while it may yet succeed, and once it has.
std::optional<Millis> failed_at(const Observed& observed, const Json& job);

// Whether a Job's pod has ended with an error of the command's own, and not by a signal or a flag that it lacks.
bool has_given_up(const Json& pod);

// Deletes a pod that has failed and that only a sidecar keeps running, so that the Job makes its next try.
void end_failed_try(const Observed& observed, const Json& job, Actions& actions);

// The API server refuses its pods, or its pod gets no volume or no sandbox.
std::optional<Fault> why_job_cannot_start(const Observed& observed, const Json& job, Actions& actions);

}  // namespace millrace::op
