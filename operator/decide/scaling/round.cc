#include "operator/decide/scaling/round.h"

#include <fmt/format.h>

#include <algorithm>

namespace millrace::op {
namespace {

constexpr Millis kRecommendEveryMs = 60'000;
constexpr Millis kWarnEveryMs = 600'000;

void record_decision(ScalingRound& round, const std::string& reason, int new_count, const std::string& why) {
  const std::string message = fmt::format("from {} to {}: {}", workers_text(round.count), new_count, why);
  const std::int64_t number = round.facts.status.last ? round.facts.status.last->number + 1 : 1;
  ScalingStatus& status = round.actions.status;
  status.last = {number, round.now, reason, message};
  status.reason = reason;
  status.message = message;
  round.actions.events.push_back({fmt::format("scaling{}{}", number, reason), false, reason, message});
}

void recommend(ScalingRound& round, int new_count, const std::string& why) {
  const ScalingStatus& before = round.facts.status;
  const bool too_soon = before.last && round.now - before.last->at < kRecommendEveryMs &&
                        before.recommended.value_or(round.count) != round.count;
  if (before.recommended == new_count || too_soon) return;
  record_decision(round, "Recommended", new_count, why);
  round.actions.status.recommended = new_count;
}

}  // namespace

std::string workers_text(int count) { return fmt::format("{} worker{}", count, count == 1 ? "" : "s"); }

void ScalingRound::explain(const char* reason, const std::string& message) {
  actions.status.reason = reason;
  actions.status.message = stable_message(message, facts.status.reason == reason ? facts.status.message : "");
}

void ScalingRound::warn(const char* reason, const std::string& message) {
  explain(reason, message);
  if (facts.status.reason == reason) return;
  actions.events.push_back({fmt::format("{}{}", reason, now / kWarnEveryMs), true, reason, message});
}

void ScalingRound::scale_to(int new_count, const std::string& why) {
  if (settings.recommend_only) return recommend(*this, new_count, why);
  const char* reason = new_count == 0      ? "FellAsleep"
                       : count == 0        ? "Woke"
                       : new_count > count ? "ScaledOut"
                                           : "ScaledIn";
  record_decision(*this, reason, new_count, why);
  reset_timers();
  actions.status.workers = new_count;
  actions.status.trial.reset();
  actions.status.asleep.reset();
  actions.wants_snapshot = false;
}

Millis ScalingRound::held_for(std::optional<Millis> ScalingStatus::* since) {
  const Millis start = std::min((facts.status.*since).value_or(now), now);
  actions.status.*since = start;
  return now - start;
}

void ScalingRound::reset_timers() {
  ScalingStatus& status = actions.status;
  status.short_since = status.spare_since = status.idle_since = std::nullopt;
  status.spare_peak = 0;
}

}  // namespace millrace::op
