#pragma once

#include "common/base/loop_thread.h"
#include "worker/runtime/context.h"
#include "worker/runtime/metrics/meter.h"

namespace millrace::runtime {

// The thread that puts the worker's Measurements on the board, once a second. It asks the broker where the inputs end:
// a consumer that is behind stops fetching and so stops hearing of them, and an idle one cannot tell a quiet topic from
// a broker that is away.
class MetricsSampler {
 public:
  explicit MetricsSampler(const Context& context);

 private:
  Millis step();
  [[nodiscard]] Meter::Sample take_sample() const;
  void add_restores(Measurements& measured);

  const Context& context_;
  std::set<std::pair<std::string, std::string>> repartitions_;
  Meter meter_;
  RestoreMeter restores_;
  Wakeup wakeup_;
  LoopThread thread_;
};

}  // namespace millrace::runtime
