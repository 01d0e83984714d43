#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "worker/assignment/protocol.h"

namespace millrace::state {
class Checkpointer;
}

namespace millrace::runtime {

// Where a task stands after a commit. `state` is of that commit for as long as its thread is held.
struct TaskCut {
  assignment::TaskId task;
  assignment::AssignmentEpoch epoch = 0;
  std::map<std::string, std::int64_t> offsets;  // By input topic.
  std::string progress;
  std::shared_ptr<const state::Checkpointer> state;
};

}  // namespace millrace::runtime
