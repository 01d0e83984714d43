#include "operator/decide/scaling/standbys.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/base/units.h"
#include "operator/model/message.h"

namespace millrace::op {
namespace {

// A standby goes only once a restore takes under this share of the time allowed. The margin is wide, since the restore
// time rises and falls with each snapshot, and halves with the second worker that a standby may bring.
constexpr double kSpareShare = 0.4;
constexpr Millis kSpareForMs = 1'800'000;

std::string seconds(Millis time) { return fmt::format("{:.1f} s", static_cast<double>(time) / 1000); }

// Workers come and go, so what they measured is remembered.
Millis restore_time(const StandbyFacts& facts, ScalingStatus::Standbys& standbys) {
  Millis nominal = 0;
  std::optional<double> slowdown;
  for (const WorkerLoad* worker : facts.measured) {
    nominal = std::max(nominal, worker->restore_ms);
    slowdown = std::max(slowdown, worker->restore_slowdown);
  }
  if (slowdown) standbys.slowdown_percent = std::llround(*slowdown * 100);
  constexpr std::int64_t kMostPercent = 10'000;
  return nominal * std::clamp<std::int64_t>(standbys.slowdown_percent.value_or(100), 1, kMostPercent) / 100;
}

void choose_count(const StandbyFacts& facts, Millis restore_ms, ScalingStatus::Standbys& standbys) {
  const Millis target = *facts.app.recovery_target_ms;
  const Millis allowed = std::max<Millis>(0, target - facts.app.session_timeout_ms);
  const bool new_target = std::exchange(standbys.target_ms, target) != target;
  const std::optional<Millis> spare_since = std::exchange(standbys.spare_since, std::nullopt);
  if (restore_ms > allowed) {
    standbys.count = std::clamp(1, facts.app.standby.min_replicas, facts.app.standby.max_replicas);
  } else if (standbys.count > facts.app.standby.min_replicas) {
    const bool spare = static_cast<double>(restore_ms) <= kSpareShare * static_cast<double>(allowed);
    if (new_target || (spare && spare_since && facts.now - *spare_since >= kSpareForMs)) {
      standbys.count = facts.app.standby.min_replicas;
    } else if (spare) {
      standbys.spare_since = spare_since.value_or(facts.now);
    }
  }
}

// Empty when the target is met.
std::string obstacle(const StandbyFacts& facts, Millis restore_ms, int count) {
  const Millis target = *facts.app.recovery_target_ms;
  if (facts.app.session_timeout_ms > target) return "lower spec.sessionTimeout, or raise the target";
  if (facts.app.session_timeout_ms + restore_ms <= target) return "";
  if (count == 0) {
    return facts.app.snapshots ? "allow a standby with spec.standby.maxReplicas"
                               : "set spec.snapshots, or allow a standby with spec.standby.maxReplicas";
  }
  return facts.most_workers < 2 ? "a standby needs a second worker" : "";
}

}  // namespace

std::optional<ScalingStatus::Standbys> choose_standbys(const StandbyFacts& facts) {
  const spec::StreamApp& app = facts.app;
  if (!app.recovery_target_ms || (facts.measured.empty() && !facts.before)) return std::nullopt;
  ScalingStatus::Standbys standbys = facts.before.value_or(ScalingStatus::Standbys());
  standbys.count = std::clamp(standbys.count, app.standby.min_replicas, app.standby.max_replicas);
  if (facts.measured.empty()) return standbys;

  const Millis restore_ms = restore_time(facts, standbys);
  choose_count(facts, restore_ms, standbys);
  const std::string remedy = obstacle(facts, restore_ms, standbys.count);
  standbys.target_met = remedy.empty();
  const std::string message =
      fmt::format("a lost worker takes {} to notice and about {} to restore, so the recoveryTarget of {} {}{}",
                  seconds(app.session_timeout_ms), seconds(restore_ms), spec::format_duration(standbys.target_ms),
                  !remedy.empty()      ? "cannot be met; "
                  : standbys.count > 0 ? "is met with a standby"
                                       : "is met without a standby",
                  remedy);
  const bool same_target = facts.before && facts.before->target_ms == standbys.target_ms;
  standbys.message = stable_message(message, same_target ? standbys.message : "");
  return standbys;
}

}  // namespace millrace::op
