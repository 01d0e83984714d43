#pragma once

#include <memory>

#include "worker/plan/graph.h"
#include "worker/runtime/config/options.h"

namespace millrace::runtime {

// Throws the Interruption with which a worker of this version would be refused now. It writes nothing, so the app may
// be running.
void check_admission(const std::shared_ptr<const topology::Graph>& graph, const WorkerOptions& options);

}  // namespace millrace::runtime
