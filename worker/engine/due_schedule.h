#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "worker/engine/processors/due_work.h"
#include "worker/engine/processors/processor.h"

namespace millrace::topology {

// A processor with work that falls due, and the time that it is to reach.
struct DueTarget {
  processors::DueWork* work = nullptr;
  processors::Context* context = nullptr;
  Millis time = processors::kNoTime;
};

// Does what is due, the earliest first, and of equals that of the first target. Returns whether all have reached their
// times. If not, the task `is_busy`: the slice is used up, or a later step has one to finish. Call it again after that.
bool do_due_work(const std::vector<DueTarget>& targets, bool by_record, const std::function<bool()>& is_busy);

}  // namespace millrace::topology
