#include "worker/engine/executable.h"

namespace millrace::topology {

std::shared_ptr<const Topology> executable(std::shared_ptr<const Graph> graph) { return graph; }

}  // namespace millrace::topology
