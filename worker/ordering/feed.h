#pragma once

#include <cstdint>

#include "worker/engine/task_engine.h"

namespace millrace::ordering {

// The records of one partition, as far as they have been fetched.
class Feed {
 public:
  virtual ~Feed() = default;
  // Null if none has been fetched. Valid until `pop`.
  virtual const topology::InputRecord* front() = 0;
  virtual void pop() = 0;
  // Past all that was popped, and past any transaction markers that follow it.
  virtual std::int64_t offset() = 0;
  // Past all that `front` has shown, and perhaps more records that are known to be there.
  [[nodiscard]] virtual std::int64_t fetched_end() const = 0;
};

}  // namespace millrace::ordering
