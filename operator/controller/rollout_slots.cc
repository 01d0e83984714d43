#include "operator/controller/rollout_slots.h"

#include <algorithm>
#include <tuple>

namespace millrace::op {

void RolloutSlots::update(const ObjectName& app, RolloutDemand demand, Millis now) {
  const std::scoped_lock lock(mutex_);
  if (!started_) started_ = now;
  if (demand == RolloutDemand::kNone) {
    if (apps_.erase(app) == 0) return;
    const auto neighbour = apps_.lower_bound({app.namespace_name, ""});
    if (neighbour == apps_.end() || neighbour->first.namespace_name != app.namespace_name) {
      last_grant_.erase(app.namespace_name);
    }
  } else {
    Entry& entry = apps_.try_emplace(app, Entry{.since = now}).first->second;
    entry.holds = entry.holds || demand == RolloutDemand::kUnderWay;
  }
  if (const Millis survey_left = *started_ + kSurveyMs - now; survey_left > 0) {
    if (demand == RolloutDemand::kWaiting) wake_(app, survey_left);
    return;
  }
  while (grant_one()) {
  }
}

bool RolloutSlots::holds(const ObjectName& app) const {
  const std::scoped_lock lock(mutex_);
  const auto found = apps_.find(app);
  return found != apps_.end() && found->second.holds;
}

bool RolloutSlots::grant_one() {
  int total = 0;
  std::map<std::string, int> held;
  for (const auto& [app, entry] : apps_) {
    if (!entry.holds) continue;
    ++total;
    ++held[app.namespace_name];
  }
  if (total >= limit_ || total == std::ssize(apps_)) return false;

  const auto rank = [&](const auto& app) {
    const std::string& space = app.first.namespace_name;
    return std::tuple(app.second.holds, held[space], last_grant_[space], app.second.since);
  };
  auto& [app, entry] =
      *std::min_element(apps_.begin(), apps_.end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  entry.holds = true;
  last_grant_[app.namespace_name] = ++grants_;
  wake_(app, 0);
  return true;
}

}  // namespace millrace::op
