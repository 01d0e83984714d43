#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/api/compatibility.h"
#include "common/kafka/admin.h"
#include "worker/assignment/app_record.h"
#include "worker/plan/graph.h"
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

// Finishing moves event time on to where the furthest task has got, so the others must first read up to that time, or
// the rest of their backlog would be late.
struct Levelling {
  kafka::Offsets committed;                               // What it was worked out from.
  std::map<std::string, std::vector<std::int64_t>> ends;  // For AppRecord::finishing_ends.
};

// It reads those backlogs, unless `earlier` still holds: workers that start together fence each other's edits of the
// record, and a second try must be quick. `before_each_record` may throw.
Levelling plan_levelling(kafka::Admin& admin, const topology::Graph& stored, const std::set<std::string>& finishing,
                         const Levelling& earlier, const std::function<void()>& before_each_record,
                         const WorkerOptions& options);

// Whether the workers that are finishing the record's version have committed all there is to do.
bool is_finished(kafka::Admin& admin, const assignment::AppRecord& record, const WorkerOptions& options);

// The plan of the version that the record has. Null if `own` can run side by side with that, and so serves for it.
// Throws std::invalid_argument with the reason why a worker of `own` cannot run it.
std::shared_ptr<const topology::Graph> recorded_graph(const topology::Graph& own, const assignment::AppRecord& record,
                                                      const WorkerOptions& options);

// Throws Fatal, for what `find_leftover` has found and `recorded_graph` has thrown.
[[noreturn]] void refuse_loss(const std::string& leftover, const std::invalid_argument& cannot_run);

}  // namespace millrace::runtime
