#include "operator/decide/snapshots/slots.h"

#include <algorithm>
#include <tuple>

namespace millrace::op {

void SnapshotSlots::add(const ObjectName& app, Millis now) {
  if (!started_) started_ = now;
  apps_.try_emplace(app);
}

void SnapshotSlots::remove(const ObjectName& app) {
  apps_.erase(app);
  const auto neighbour = apps_.lower_bound({app.namespace_name, ""});
  if (neighbour == apps_.end() || neighbour->first.namespace_name != app.namespace_name) {
    last_grant_.erase(app.namespace_name);
  }
}

bool SnapshotSlots::update(const ObjectName& app, SnapshotDemand demand, Millis now) {
  Entry& entry = apps_.at(app);
  record(entry, demand, now);
  if (entry.waiting_since && !surveying(now)) {
    while (grant_one(now)) {
    }
  }
  return entry.lease_until > now;
}

void SnapshotSlots::record(Entry& entry, SnapshotDemand demand, Millis now) const {
  entry.surveyed = true;
  // One lease covers one upload, so an app that wants another goes to the back of the queue.
  if (demand == SnapshotDemand::kNone || (demand == SnapshotDemand::kWaiting && entry.uploading)) {
    entry.lease_until = 0;
    entry.uploading = false;
  }
  const bool holds = entry.lease_until > now;
  const bool inherited = now < started_.value_or(now) + kMostSurveyMs;
  if (demand == SnapshotDemand::kUnderWay && !entry.uploading && (holds || inherited)) {
    entry.lease_until = now + kUploadLeaseMs;
    entry.uploading = true;
  }
  if (demand != SnapshotDemand::kWaiting || holds) {
    entry.waiting_since.reset();
  } else if (!entry.waiting_since) {
    entry.waiting_since = now;
  }
}

bool SnapshotSlots::surveying(Millis now) const {
  const Millis elapsed = now - started_.value_or(now);
  const auto unheard = [](const auto& app) { return !app.second.surveyed; };
  return elapsed < kLeastSurveyMs || (elapsed < kMostSurveyMs && std::any_of(apps_.begin(), apps_.end(), unheard));
}

bool SnapshotSlots::grant_one(Millis now) {
  int total = 0;
  std::map<std::string, int> held;
  for (const auto& [app, entry] : apps_) {
    if (entry.lease_until <= now) continue;
    ++total;
    ++held[app.namespace_name];
  }
  if (total >= limit_) return false;

  const auto rank = [&](const auto& app) {
    const std::string& space = app.first.namespace_name;
    return std::tuple(!app.second.waiting_since, held[space], last_grant_[space], app.second.waiting_since);
  };
  auto& [app, entry] =
      *std::min_element(apps_.begin(), apps_.end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  if (!entry.waiting_since) return false;
  entry = {.surveyed = true, .lease_until = now + kAskLeaseMs};
  last_grant_[app.namespace_name] = ++grants_;
  return true;
}

}  // namespace millrace::op
