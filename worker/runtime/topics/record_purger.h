#pragma once

#include "common/base/loop_thread.h"
#include "worker/runtime/context.h"

namespace millrace::runtime {

// The thread that looks after the app's topics: it notices when one changes or the broker is away, corrects their
// settings, and deletes the repartition and changelog records that this worker's tasks no longer need.
class RecordPurger {
 public:
  explicit RecordPurger(const Context& context);

 private:
  Millis step();
  void delete_unneeded_records();

  const Context& context_;
  kafka::Offsets deleted_before_;
  Every deleting_{10'000};
  std::map<std::string, kafka::TopicConfig> configs_;  // As last seen.
  Millis configs_read_at_ms_ = steady_clock_ms();
  Wakeup wakeup_;
  LoopThread thread_;
};

}  // namespace millrace::runtime
