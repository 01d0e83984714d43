#pragma once

#include <string>

#include "common/api/topic_policy.h"
#include "common/api/topology_description.h"
#include "worker/plan/layout.h"

namespace millrace::topology {

class Graph;

// With no partition counts but those that the topology itself asks for.
api::TopologyDescription description_of(const Graph& graph);

// The same without meanings and passages, which is enough to name things but not to judge a change.
api::TopologyDescription description_of(const Layout& layout, const std::string& application_id);

api::TopicUse topic_use(const Layout& layout);

}  // namespace millrace::topology
