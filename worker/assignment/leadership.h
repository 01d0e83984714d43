#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "worker/assignment/protocol.h"

namespace millrace::assignment {

// A hung worker still heartbeats, so an owner that takes longer than this over a release is fenced.
inline constexpr Millis kReleaseDeadlineMs = 15'000;
// A report may come before its worker has joined the group, so it is removed only after this long.
inline constexpr Millis kAbsentReportMs = 60'000;

// What a leader decides during one term: from initialising the leader's transactional id and reading the control topic
// to its end, until a write fails. It does no I/O; the caller carries the decisions out.
class Leadership {
 public:
  struct Decision {
    // Initialise all these workers' transactional ids, and call `fenced` for each where that succeeded.
    std::map<InstanceId, std::vector<std::string>> fence;
    // Write these in one transaction. Then call `published`; if the write fails, the term is over.
    std::optional<Assignment> assignment;
    std::vector<InstanceId> forget;  // Reports to remove.
  };

  // `assignment` is the last in the control topic.
  explicit Leadership(Assignment assignment) : assignment_(std::move(assignment)) {}

  // `members` must have been asked for during this term. `now` is of a steady clock.
  Decision decide(const Reports& reports, const std::set<InstanceId>& members, Millis now);

  void fenced(const InstanceId& worker) { fenced_.insert(worker); }
  void published(const Assignment& assignment);

  [[nodiscard]] const Assignment& assignment() const { return assignment_; }

 private:
  std::map<InstanceId, std::vector<std::string>> owners_to_fence(const Reports& reports,
                                                                 const std::set<InstanceId>& members, Millis now);
  std::vector<InstanceId> reports_to_forget(const Reports& reports, const std::set<InstanceId>& members, Millis now);

  Assignment assignment_;
  std::set<InstanceId> fenced_;  // Not yet in a published assignment.
  std::map<std::pair<TaskId, AssignmentEpoch>, Millis> revoked_since_;
  std::map<InstanceId, Millis> absent_since_;
};

}  // namespace millrace::assignment
