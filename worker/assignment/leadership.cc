#include "worker/assignment/leadership.h"

#include <algorithm>

#include "worker/assignment/assignor.h"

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
          .assignment = next_assignment(assignment_, {reports, members, fenced_}),
          .forget = reports_to_forget(reports, members, now)};
}

void Leadership::published(const Assignment& assignment) {
  assignment_ = assignment;
  for (const InstanceId& worker : assignment_.fenced) fenced_.erase(worker);
}

std::map<InstanceId, std::vector<std::string>> Leadership::owners_to_fence(const Reports& reports,
                                                                           const std::set<InstanceId>& members,
                                                                           Millis now) {
  std::map<InstanceId, std::vector<std::string>> fence;
  std::map<std::pair<TaskId, AssignmentEpoch>, Millis> revoked;
  for (const auto& [task, entry] : assignment_.tasks) {
    if (entry.owner.empty() || fenced_.contains(entry.owner) || is_released(task, entry, reports)) continue;
    const bool overdue = entry.revoked && age({task, entry.epoch}, revoked_since_, revoked, now) > kReleaseDeadlineMs;
    if (overdue || !members.contains(entry.owner))
      fence[entry.owner] = assignment_.workers.at(entry.owner).transactional_ids;
  }
  revoked_since_ = std::move(revoked);
  return fence;
}

std::vector<InstanceId> Leadership::reports_to_forget(const Reports& reports, const std::set<InstanceId>& members,
                                                      Millis now) {
  std::vector<InstanceId> forget;
  std::map<InstanceId, Millis> absent;
  for (const auto& [worker, report] : reports) {
    if (members.contains(worker) || assignment_.workers.contains(worker)) continue;
    const bool fenced =
        std::find(assignment_.fenced.begin(), assignment_.fenced.end(), worker) != assignment_.fenced.end();
    if (age(worker, absent_since_, absent, now) > kAbsentReportMs || fenced) forget.push_back(worker);
  }
  absent_since_ = std::move(absent);
  return forget;
}

}  // namespace millrace::assignment
