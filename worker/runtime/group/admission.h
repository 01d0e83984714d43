#pragma once

#include <functional>
#include <set>
#include <string>

#include "common/api/compatibility.h"
#include "common/kafka/admin.h"
#include "worker/assignment/protocol.h"
#include "worker/plan/graph.h"
#include "worker/runtime/config/options.h"

// The checks that come before a worker makes any topic but the control topic, or writes its first report.
namespace millrace::runtime {

// Throws Fatal if the version uses a topic that `options.policies` forbid.
void require_allowed(const topology::Layout& layout, const WorkerOptions& options);

// What the broker knows of an app before a version of it is planned.
struct Past {
  assignment::AppRecord record;
  topology::KeyHistory keys;
};
// `graph` may have been planned on any history. Throws as `admit` does.
Past read_past(kafka::Admin& admin, const topology::Graph& graph, const WorkerOptions& options);

// What admission must know of the work that the recorded version has left.
struct Leftovers {
  // Notes in the record what must be finished before the change, if anything. Throws Fatal if this worker cannot do it.
  std::function<void(assignment::AppRecord&, const api::Change&)> plan;
  // Whether this worker can help those that are finishing it.
  std::function<bool(const assignment::AppRecord&)> can_help;
};

// Lets this version in, and returns the app's record, which then includes it. Throws Fatal where it would misread
// stored state, and TryAgain while it has to wait; in both cases it has written nothing, so running workers notice
// nothing. Also throws kafka::Error. If the result is `finishing`, it is the recorded version that must be run.
assignment::AppRecord admit(kafka::Admin& admin, const topology::Graph& graph, assignment::AppRecord record,
                            const Leftovers& leftovers, const WorkerOptions& options);

// What `admit` would do to the stored state, whoever runs now. It writes nothing, and refuses as `admit` does.
api::Change judge_change(kafka::Admin& admin, const topology::Graph& graph, const assignment::AppRecord& record,
                         const WorkerOptions& options);

// Throws Fatal if another app has recorded one of the version's own topics. Store v2-sums of app `a` and store sums of
// app `a-v2` have the same changelog. A topic that nobody has recorded, such as Kafka Streams', may be taken over.
void require_unclaimed(kafka::Admin& admin, const api::TopologyDescription& version,
                       const assignment::AppRecord& record, const WorkerOptions& options);

// A value for AppRecord::generation.
std::string new_generation();

}  // namespace millrace::runtime
