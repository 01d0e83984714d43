#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "worker/engine/task_engine.h"
#include "worker/plan/logical_plan.h"

namespace millrace::topology {

// Gives a record's place in event time. Empty unless the topic is sorted.
using OrderTimeOf = std::function<Millis(const Record&)>;

// The processor of either kind of sink node. It throws expr::ValueError for a record that cannot be produced. A table's
// changes take their origins through a repartition topic only if the plan `keeps_all_origins`.
std::unique_ptr<processors::Processor> make_sink_writer(const Node& node, processors::Context& context, Output& output,
                                                        std::size_t index, OrderTimeOf order_time,
                                                        const LogicalPlan& plan);

}  // namespace millrace::topology
