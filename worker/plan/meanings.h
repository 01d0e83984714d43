#pragma once

#include "common/api/topology_description.h"
#include "worker/plan/logical_plan.h"

namespace millrace::topology {

// Gives each store of `description` its meaning, and each repartition topic its passage. `plan` is the one for workers.
// No checksum depends on the order of flows, on the names of flows and stores, or on the applicationId.
void add_meanings(const LogicalPlan& plan, api::TopologyDescription& description);

}  // namespace millrace::topology
