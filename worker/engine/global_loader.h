#pragma once

#include <cstddef>
#include <memory>

#include "worker/engine/task_engine.h"
#include "worker/plan/logical_plan.h"

namespace millrace::topology {

// `index` is that of one of the plan's globals. `plan` must outlive the loader.
std::unique_ptr<GlobalTableLoader> make_global_loader(const LogicalPlan& plan, std::size_t index,
                                                      Probes* probes = nullptr);

}  // namespace millrace::topology
