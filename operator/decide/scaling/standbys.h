#pragma once

#include <optional>
#include <span>

#include "common/api/stream_app.h"
#include "operator/model/load.h"
#include "operator/model/status.h"

namespace millrace::op {

struct StandbyFacts {
  const spec::StreamApp& app;
  const std::optional<ScalingStatus::Standbys>& before;
  std::span<const WorkerLoad* const> measured;  // Empty unless every task is measured.
  int most_workers = 0;                         // The most that the app can have.
  Millis now = 0;
};

// As many standbys, within the app's bounds, as its recoveryTarget takes. Empty for an app without one. A second
// standby would not make a failover faster, so only `standby.minReplicas` gives more than one.
std::optional<ScalingStatus::Standbys> choose_standbys(const StandbyFacts& facts);

}  // namespace millrace::op
