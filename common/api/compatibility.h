#pragma once

#include <optional>
#include <string>

#include "common/api/topology_description.h"

// What a change from one version of an app to another takes.
namespace millrace::api {

// Why `next` would misread the state that `stored` has written, with the remedy; or nothing. Stores may come and go.
// Partition counts are compared where both sides know them.
std::optional<std::string> why_incompatible(const TopologyDescription& stored, const TopologyDescription& next);

// How the tasks differ, or nothing if workers of the two may run side by side. Partition counts do not matter here.
std::optional<std::string> why_other_tasks(const TopologyDescription& running, const TopologyDescription& next);

}  // namespace millrace::api
