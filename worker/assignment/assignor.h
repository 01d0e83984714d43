#pragma once

#include <set>

#include "worker/assignment/protocol.h"

namespace millrace::assignment {

// Warm-ups copy state over the network, so a worker receives only this many tasks at a time.
inline constexpr int kMaxWarmupsPerWorker = 2;

struct Observed {
  const Reports& reports;
  const std::set<InstanceId>& members;  // The group's, seen after `current` was read.
  const std::set<InstanceId>& fenced;   // Every transactional id of these has been initialised anew.
};

// The assignment that should follow `current`, or nothing when `current` will do. Applied again and again to workers
// that do as they are told, it comes to rest.
//
// A task gets a new owner only once the last has released it or been fenced. It stays where it is unless its
// owner drains or carries clearly more than another worker; then a successor warms up first.
std::optional<Assignment> next_assignment(const Assignment& current, const Observed& seen);

// Whether the task's owner has released it.
bool is_released(const TaskId& task, const TaskAssignment& entry, const Reports& reports);

}  // namespace millrace::assignment
