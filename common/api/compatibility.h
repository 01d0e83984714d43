#pragma once

#include <optional>
#include <string>

#include "common/api/topology_description.h"

// Compares the topology descriptions of two versions of an app, to tell whether and how it can be upgraded.
namespace millrace::api {

// Why `next` would misread the state that `stored` has written, with the remedy; or nothing. Adding or removing a
// store is compatible. Partition counts are compared only where both descriptions know them.
std::optional<std::string> why_incompatible(const TopologyDescription& stored, const TopologyDescription& next);

// How the tasks differ, or nothing if workers of both versions may run side by side. Ignores partition counts.
std::optional<std::string> why_other_tasks(const TopologyDescription& running, const TopologyDescription& next);

}  // namespace millrace::api
