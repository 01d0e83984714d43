#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "worker/engine/user_context.h"
#include "worker/plan/logical_plan.h"

namespace millrace::topology {

// A plan, and the way to make a processor for each of its nodes. It never changes, so threads may share it. Entries
// that a store has cached point into its aggregations, so it must outlive the states that its processors have used.
struct LoweredPlan {
  using MakeProcessor = std::function<std::unique_ptr<processors::Processor>(UserContext&)>;

  const LogicalPlan& logical;
  // By node. Empty for sources and sinks, which the engine connects to its task's topics.
  std::vector<MakeProcessor> make_processor;
};

// `plan` is one of a Graph's, and must outlive the result.
LoweredPlan lower(const LogicalPlan& plan);

}  // namespace millrace::topology
