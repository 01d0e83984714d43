#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "worker/engine/probes.h"
#include "worker/runtime/config/status.h"

// The figures of an app's steps, as its routes show them. Nothing here does I/O.
namespace millrace::server {

using Steps = std::vector<topology::StepReport>;

// A JSON list.
std::string steps_json(const Steps& steps);

// Adds another worker's list. A field stays missing only if it is so on every worker whose step has had records. Throws
// nlohmann::json::exception.
void add_steps(Steps& totals, std::string_view list);

// They belong to no task.
runtime::DropCounts drops_of_global_tables(const Steps& steps);

// The picture of `describe` with each step's figures.
std::string describe_steps(const topology::Graph& graph, const Steps& steps, bool as_mermaid);

}  // namespace millrace::server
