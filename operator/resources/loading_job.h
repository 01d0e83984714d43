#pragma once

#include <optional>
#include <string>

#include "operator/model/json.h"
#include "operator/model/version.h"

// A Job that loads a savepoint has a disk like a worker's, and tells of its progress at a worker's port.
namespace millrace::op {

// `job` is from `command_job`.
Json as_loading_job(Json job, const Json& app, const Version& version);

// The address of a pod of such a Job, while it runs.
std::optional<std::string> loading_address(const Json& pod);

}  // namespace millrace::op
