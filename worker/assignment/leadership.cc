#include "worker/assignment/leadership.h"

#include <algorithm>

#include "worker/assignment/planner.h"

namespace millrace::assignment {
namespace {

// Carries over when `key` was first seen, and says how long ago that was.
template <typename Key>
Millis age(const Key& key, const std::map<Key, Millis>& before, std::map<Key, Millis>& after, Millis now) {
  const auto known = before.find(key);
  return now - (after[key] = known == before.end() ? now : known->second);
}

}  // namespace

Leadership::Decision Leadership::decide(const Reports& reports, const std::set<InstanceId>& members, Millis now) {
  return {.fence = owners_to_fence(reports, members, now),
          .plan = next_plan(plan_, {reports, members, fenced_}),
          .forget = reports_to_forget(reports, members, now)};
}

void Leadership::published(const Plan& plan) {
  plan_ = plan;
  for (const InstanceId& worker : plan_.fenced) fenced_.erase(worker);
}

std::map<InstanceId, std::vector<std::string>> Leadership::owners_to_fence(const Reports& reports,
                                                                           const std::set<InstanceId>& members,
                                                                           Millis now) {
  std::map<InstanceId, std::vector<std::string>> fence;
  std::map<std::pair<TaskId, GrantNumber>, Millis> revoked;
  for (const auto& [task, entry] : plan_.tasks) {
    if (entry.owner.empty() || fenced_.contains(entry.owner) || is_released(task, entry, reports)) continue;
    const bool overdue = entry.revoked && age({task, entry.grant}, revoked_since_, revoked, now) > kReleaseDeadlineMs;
    if (overdue || !members.contains(entry.owner)) fence[entry.owner] = plan_.workers.at(entry.owner).transactional_ids;
  }
  revoked_since_ = std::move(revoked);
  return fence;
}

std::vector<InstanceId> Leadership::reports_to_forget(const Reports& reports, const std::set<InstanceId>& members,
                                                      Millis now) {
  std::vector<InstanceId> forget;
  std::map<InstanceId, Millis> absent;
  for (const auto& [worker, report] : reports) {
    if (members.contains(worker) || plan_.workers.contains(worker)) continue;
    const bool fenced = std::find(plan_.fenced.begin(), plan_.fenced.end(), worker) != plan_.fenced.end();
    if (age(worker, absent_since_, absent, now) > kAbsentReportMs || fenced) forget.push_back(worker);
  }
  absent_since_ = std::move(absent);
  return forget;
}

}  // namespace millrace::assignment
