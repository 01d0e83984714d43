#include "worker/runtime/preflight.h"

#include <chrono>
#include <thread>

#include "common/kafka/admin.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/group/admission.h"
#include "worker/runtime/leftovers.h"
#include "worker/runtime/topics/matching_topics.h"

namespace millrace::runtime {
namespace {

// A running app has records between its sub-topologies only some of the time.
constexpr int kLooksForLeftovers = 10;
constexpr std::chrono::milliseconds kBetweenLooks{100};

void require_finishable(kafka::Admin& admin, const topology::Graph& own, const assignment::AppRecord& record,
                        const api::Change& change, const WorkerOptions& options) {
  if (change.emptied_topics.empty() && change.idle_subtopologies.empty()) return;
  try {
    recorded_graph(own, record, options);
  } catch (const std::invalid_argument& cannot_run) {
    for (int look = 0; look < kLooksForLeftovers; ++look, std::this_thread::sleep_for(kBetweenLooks)) {
      if (const auto left = find_leftover(admin, record.description, change, options)) refuse_loss(*left, cannot_run);
    }
  }
}

}  // namespace

void check_admission(const std::shared_ptr<const topology::Graph>& graph, const WorkerOptions& options) {
  const WorkerOptions settled = with_defaults(options);
  kafka::Admin admin(admin_config(settled), kRequestTimeoutMs);
  try {
    const Past past = read_past(admin, *graph, settled);
    const std::shared_ptr<const topology::Graph> own = graph->continuing(past.keys);
    const api::Change change = judge_change(admin, *with_matching_topics(admin, own), past.record, settled);
    require_finishable(admin, *own, past.record, change, settled);
  } catch (const topology::BuildError& error) {
    throw Fatal("IncompatibleState", error.what());
  } catch (const kafka::Error& error) {
    const WorkerProblem problem = to_problem(error, settled);
    throw TryAgain(problem.reason, problem.message);
  }
}

}  // namespace millrace::runtime
