#pragma once

#include "operator/model/topology.h"

namespace millrace::op {

// Plans the topology as a worker would, without I/O. This is the operator's only call into worker/.
TopologyFacts inspect_topology(const spec::StreamApp& app);

}  // namespace millrace::op
