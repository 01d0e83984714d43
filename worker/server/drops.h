#pragma once

#include <string>
#include <string_view>

#include "worker/runtime/config/status.h"

// The list `dropped`, as /v1/status has it for a task and /v1/app for the whole app.
namespace millrace::server {

std::string drops_json(const runtime::DropCounts& drops);

// Adds the counts in such a list to `totals`. Throws nlohmann::json::exception if it is malformed.
void add_drops(runtime::DropCounts& totals, std::string_view list);

}  // namespace millrace::server
