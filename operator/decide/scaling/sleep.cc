#include "operator/decide/scaling/sleep.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "common/api/topic_pattern.h"
#include "common/base/units.h"

namespace millrace::op {
namespace {

constexpr Millis kSnapshotWaitMs = 600'000;

}  // namespace

std::optional<Millis> quiet_time(const ScalingRound& round) {
  if (round.settings.min_replicas > 0) return std::nullopt;
  Millis quiet = std::numeric_limits<Millis>::max();
  for (const WorkerLoad* worker : round.measured) {
    if (!worker->tasks.empty() && worker->positions.empty()) return std::nullopt;
    for (const TaskLoad& task : worker->tasks) {
      if (task.timer_pending || task.lag > 0 || task.quiet_ms == 0) return std::nullopt;
      quiet = std::min(quiet, task.quiet_ms);
    }
  }
  return quiet;
}

bool try_to_sleep(ScalingRound& round) {
  const ScalingFacts& facts = round.facts;
  const std::optional<Millis> quiet = quiet_time(round);
  if (!quiet || *quiet < round.settings.sleep_after_ms) return false;
  const std::string why = fmt::format("all input is processed, none has come for {}, and no timer is pending",
                                      spec::format_duration(round.settings.sleep_after_ms));
  if (round.settings.recommend_only) {
    round.scale_to(0, why);
    return true;
  }
  TopicOffsets positions;
  for (const WorkerLoad* worker : round.measured) {
    for (const auto& [topic, position] : worker->positions) positions[topic] += position;
  }
  for (const auto& [topic, position] : positions) round.actions.watch.insert(topic);
  const Millis waited = round.held_for(&ScalingStatus::idle_since);
  // An app whose inputs the operator cannot watch would never wake.
  if (facts.input_ends && !facts.input_ends->error.empty()) {
    if (facts.status.reason != "CannotSleep") {
      round.warn("CannotSleep", "the operator could not see new input: " + facts.input_ends->error);
    }
    if (round.count > round.least) round.scale_to(round.least, "there is no input");
    return true;
  }
  round.actions.wants_snapshot = true;
  if (!facts.input_ends || facts.input_ends->ends != positions) {
    round.explain("FallingAsleep", "the operator is checking that no input is left");
  } else if (!facts.snapshot_settled && waited < kSnapshotWaitMs) {
    round.explain("FallingAsleep", "a snapshot is being taken");
  } else {
    round.scale_to(0, why);
    round.actions.status.asleep = {std::move(positions), facts.version};
  }
  return true;
}

void watch_inputs(ScalingRound& round) {
  const ScalingFacts& facts = round.facts;
  const std::optional<ScalingStatus::Sleep>& sleep = facts.status.asleep;
  const auto wake = [&](const std::string& why) { round.scale_to(round.least, why); };
  if (round.settings.min_replicas > 0 && !facts.changing) return wake("minReplicas is above 0");
  if (!sleep || sleep->offsets.empty()) return wake("it is not known how far the inputs were read");
  if (!sleep->version.empty() && sleep->version != facts.version) return wake("the manifest has changed");

  for (const auto& [topic, offset] : sleep->offsets) round.actions.watch.insert(topic);
  if (!facts.input_ends) {
    if (facts.status.reason.empty()) round.explain("Watching", "asleep; the broker has yet to be asked for new input");
    return;
  }
  if (facts.input_ends->refused) return wake(facts.input_ends->error);
  const bool has_pattern =
      std::ranges::any_of(sleep->offsets, [](const auto& input) { return api::TopicPattern::is_name(input.first); });
  std::string problem = facts.input_ends->error;
  for (const auto& [topic, offset] : sleep->offsets) {
    const auto end = facts.input_ends->ends.find(topic);
    if (end == facts.input_ends->ends.end()) {
      if (has_pattern && facts.input_ends->error.empty()) return wake(fmt::format("topic {} was deleted", topic));
      if (problem.empty()) problem = fmt::format("topic {} does not exist", topic);
    } else if (end->second != offset) {
      if (api::TopicPattern::is_name(topic)) return wake(fmt::format("a new topic that matches {} has records", topic));
      return wake(fmt::format("topic {} has gone from {} offsets to {}", topic, offset, end->second));
    }
  }
  if (problem.empty()) return round.explain("Asleep", "there is no input; the next record wakes the app");
  // The first message is kept, since each attempt words the same outage differently.
  if (facts.status.reason != "InputsUnknown") {
    round.warn("InputsUnknown", "asleep, and new input cannot be seen: " + problem);
  }
}

}  // namespace millrace::op
