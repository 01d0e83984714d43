#pragma once

#include <memory>

#include "worker/engine/task_engine.h"
#include "worker/plan/graph.h"

namespace millrace::topology {

// What a worker runs of `graph`. The result keeps the graph alive. It must outlive the engines that it makes, and the
// states that they have used.
std::shared_ptr<const Topology> executable(std::shared_ptr<const Graph> graph);

}  // namespace millrace::topology
