#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "common/base/log.h"
#include "common/kafka/diagnosis.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/group/control_editor.h"

// The steps by which a reset, a rewind, a clone and a cleanup take an app over from its workers. They throw Fatal and
// kafka::Error.
namespace millrace::runtime {

inline constexpr Millis kMaintenancePatienceMs = 30'000;
inline constexpr std::chrono::milliseconds kMaintenancePause{200};

// Repeats `work` while the broker is electing a leader or loading a coordinator.
template <typename Work>
auto patiently(const WorkerOptions& options, Work work) {
  for (std::optional<Millis> give_up_at;; std::this_thread::sleep_for(kMaintenancePause)) {
    try {
      return work();
    } catch (const kafka::Error& error) {
      if (error.code() == RD_KAFKA_RESP_ERR__FENCED) {
        throw Fatal("Fenced", "a worker, or another reset or cleanup, changed the app meanwhile; run this again");
      }
      if (!give_up_at) give_up_at = steady_clock_ms() + kMaintenancePatienceMs;
      const WorkerProblem problem = to_problem(error, options);
      if (kafka::diagnose(error) || steady_clock_ms() > *give_up_at) throw Fatal(problem.reason, problem.message);
      log::debug("{}; trying again", problem.message);
    }
  }
}

// `until` is on the steady clock.
void await_no_workers(kafka::Admin& admin, const WorkerOptions& options, Millis until);

// The transactional ids under which a savepoint is written to the app's topics.
inline constexpr int kMaxLoaders = 4;
std::string loader_id(const WorkerOptions& options, int number);

// Writes `record`, which must be marked as unfinished, and returns once nothing of the app can commit any more. A
// worker that joins later reads the mark before any assignment that could give it a task.
assignment::AppRecord shut_out_workers(kafka::Admin& admin, ControlEditor& editor, assignment::AppRecord record,
                                       const WorkerOptions& options);

// Returns once every broker knows.
void delete_topics(kafka::Admin& admin, const std::set<std::string>& topics);

// Returns their names.
std::set<std::string> delete_own_topics(kafka::Admin& admin, const assignment::AppRecord& record,
                                        const WorkerOptions& options);

// Leaves the control topic as that of an app that has never run, but for its savepoints.
std::vector<assignment::ControlRecord> fresh_control(const assignment::ControlState& control);

}  // namespace millrace::runtime
