#include "operator/decide/scaling/autoscaler.h"

#include <fmt/format.h>

#include <algorithm>

#include "operator/decide/scaling/round.h"
#include "operator/decide/scaling/sizing.h"
#include "operator/decide/scaling/sleep.h"

namespace millrace::op {

void autoscale(const ScalingFacts& facts, std::span<const WorkerLoad* const> measured,
               const std::string& why_unmeasured, int least, ScalingActions& actions) {
  const spec::Autoscaling& settings = *facts.app.autoscaling;
  const int count = settings.recommend_only ? facts.asked : *actions.status.workers;
  ScalingRound round{facts, settings, measured, least, count, whole_seconds(facts.now), actions};
  round.reset_timers();
  if (!settings.recommend_only && count == 0) {
    watch_inputs(round);
  } else if (facts.changing) {
    round.explain("Holding", "the workers are being replaced");
  } else if (count < least || count > settings.max_replicas) {
    round.scale_to(
        std::clamp(count, least, settings.max_replicas),
        fmt::format("the bounds and standbys call for {} to {}", least, workers_text(settings.max_replicas)));
  } else if (measured.empty()) {
    round.explain("Holding", why_unmeasured);
  } else if (!try_to_sleep(round)) {
    fit_to_load(round);
  }
}

}  // namespace millrace::op
