#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/chaos/data/host.h"

namespace millrace::chaos {

// Stands in for the group, its leader and the control topic, which have a simulator of their own. It places tasks at
// random, and keeps the one rule that the data depends on: a task gets a new owner only once the last one has released
// it or been fenced.
class Leader {
 public:
  Leader(World& world, std::deque<Host>& hosts);

  // Call often.
  void lead();
  // Says whether there was one to move.
  bool move_a_task();

  // Whether every task has an owner that is in the group.
  [[nodiscard]] bool settled() const;
  [[nodiscard]] bool has_fenced(const std::string& transactional_id) const;
  [[nodiscard]] const assignment::Assignment& assignment() const { return assignment_; }

 private:
  [[nodiscard]] Host* host_of(const assignment::InstanceId& id) const;
  void admit_workers();
  void fence_absent_workers();
  bool fence(const assignment::WorkerInfo& worker);
  void place(const assignment::TaskId& task, assignment::TaskAssignment& entry);

  World& world_;
  std::deque<Host>& hosts_;
  const bool has_standbys_ = world_.one_in(2);
  assignment::Assignment assignment_;
  bool changed_ = false;
  std::map<assignment::InstanceId, Millis> absent_since_;
  std::set<std::string> fenced_ids_;
};

}  // namespace millrace::chaos
