#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/api/compatibility.h"
#include "operator/model/version.h"
#include "operator/model/worker.h"

// What going from one version of an app to another does to its state.
namespace millrace::op {

// An annotation on a StreamApp. Giving it a new value retries a change that was rolled back or refused, and leaves the
// check of its stores to the workers.
inline constexpr std::string_view kRetry = "millrace.dev/retry";

// Empty when the operator cannot tell. The workers check for themselves, and refuse to start.
std::optional<api::Change> change_between(const Version& stored, const Version& next);

// The refusal of that change, if it is known.
std::optional<std::string> why_refused(const Version& stored, const Version& next);

// Whether its version may have processed records, so that the state is now that version's.
bool may_have_run(const Worker& worker);

}  // namespace millrace::op
