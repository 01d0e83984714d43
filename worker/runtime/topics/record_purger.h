#pragma once

#include "common/kafka/types.h"
#include "worker/runtime/config/context.h"

namespace millrace::runtime {

// Deletes the repartition and changelog records that this worker's tasks no longer need.
class RecordPurger {
 public:
  explicit RecordPurger(const Context& context) : context_(context) {}

  // Asks the broker only about partitions that have moved on since the last call. A failure is logged, not thrown.
  void purge(const kafka::Offsets& unneeded_before);

 private:
  const Context& context_;
  kafka::Offsets purged_before_;
};

}  // namespace millrace::runtime
