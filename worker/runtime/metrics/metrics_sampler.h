#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>

#include "common/base/loop_thread.h"
#include "worker/runtime/config/context.h"
#include "worker/runtime/metrics/meter.h"
#include "worker/runtime/status/status_registry.h"

namespace millrace::runtime {

// The thread that publishes the worker's Measurements, once a second. It asks the broker where the inputs end: a
// consumer that is behind stops fetching and so stops hearing of them, and an idle one cannot tell a quiet topic from a
// broker that is away.
class MetricsSampler {
 public:
  MetricsSampler(const Context& context, const StatusRegistry& registry,
                 Published<std::optional<Measurements>>& report);

 private:
  Millis step();
  [[nodiscard]] Meter::Sample take_sample() const;
  void add_restores(Measurements& measured);

  const Context& context_;
  const StatusRegistry& registry_;
  Published<std::optional<Measurements>>& report_;
  std::set<std::pair<std::string, std::string>> repartitions_;
  Meter meter_;
  RestoreMeter restores_;
  Wakeup wakeup_;
  LoopThread thread_;
};

}  // namespace millrace::runtime
