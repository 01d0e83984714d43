#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/assignment/protocol.h"

namespace millrace::state {
class StoreReader;
}

namespace millrace::runtime {

struct StatusRegistry;

// Who can answer for one partition of a store, at this moment.
struct StoreRoute {
  // Set while this worker holds a copy.
  std::shared_ptr<const state::StoreReader> local;
  // Not 0 while that copy is the truth: the task runs here, and the group has lately confirmed this worker. An answer
  // is current only if the route has the same epoch before and after the read.
  assignment::AssignmentEpoch epoch = 0;
  std::optional<std::int64_t> local_lag;  // Changelog offsets that a standby's copy is behind.
  std::string owner_endpoint;             // Empty when there is no owner, or it is this worker.
  std::vector<std::string> standby_endpoints;
};

// `store` indexes the task's stores. `now` is of the steady clock.
StoreRoute route_to(const StatusRegistry& registry, const assignment::TaskId& task, std::size_t store, Millis now);

// `table` indexes the layout's global tables.
StoreRoute route_to_global(const StatusRegistry& registry, std::size_t table);

}  // namespace millrace::runtime
