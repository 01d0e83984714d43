#pragma once

#include <optional>
#include <set>
#include <string>

#include "common/api/compatibility.h"
#include "common/kafka/admin.h"
#include "worker/plan/layout.h"
#include "worker/runtime/config/options.h"

// The work that a version of an app leaves behind when its workers stop: records in repartition topics, and tasks in
// the middle of something. Where the next version could not do that work, the earlier one finishes it first, with its
// inputs held. The functions that take an Admin throw kafka::Error.
namespace millrace::runtime {

// In words, some work that `change` would lose; or nothing. None of the app's workers may be able to commit.
std::optional<std::string> find_leftover(kafka::Admin& admin, const api::TopologyDescription& stored,
                                         const api::Change& change, const WorkerOptions& options);

// Those of the stored version that have that work, and all that write their inputs: a sorted topic's records wait for
// its writers.
std::set<std::string> subtopologies_to_finish(const topology::Layout& stored, const api::Change& change);

// Whether workers that run those sub-topologies have committed all there is to do.
bool is_finished(kafka::Admin& admin, const api::TopologyDescription& stored, const std::set<std::string>& finishing,
                 const WorkerOptions& options);

}  // namespace millrace::runtime
