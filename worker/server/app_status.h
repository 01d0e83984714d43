#pragma once

#include <map>
#include <string>

#include "worker/assignment/protocol.h"
#include "worker/server/steps.h"

namespace millrace::server {

// What came of asking a worker for /v1/status.
struct StatusAnswer {
  std::string body;
  std::string failure;  // Why there is no body.
};

// The body of /v1/app: the assignment says who has each task, and the workers' answers how it is doing there. `answers`
// has an entry for each of the assignment's workers, and may have others.
std::string app_status_json(const std::string& application_id, const assignment::Assignment& assignment,
                            const std::map<assignment::InstanceId, StatusAnswer>& answers);

// Added up over the workers that have answered.
Steps app_steps(const std::map<assignment::InstanceId, StatusAnswer>& answers);

}  // namespace millrace::server
