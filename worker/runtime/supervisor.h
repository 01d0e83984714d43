#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "common/api/compatibility.h"
#include "common/base/guarded.h"
#include "common/base/published.h"
#include "common/base/wakeup.h"
#include "common/kafka/admin.h"
#include "state-backup/repository.h"
#include "worker/engine/task_engine.h"
#include "worker/runtime/config/data_client.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/leftovers.h"
#include "worker/runtime/orders.h"
#include "worker/runtime/status/worker_status.h"
#include "worker/serde/registry/error.h"
#include "worker/state/task_state.h"

namespace millrace::runtime {

class LocalState;
class WorkerInstance;

// The worker's main thread. It runs one worker instance after another, and decides whether what ended one is waited
// out or stops the worker. It keeps what outlives a rejoin: the local state, the orders and the statistics.
class Supervisor {
 public:
  Supervisor(std::shared_ptr<const topology::Topology> topology, WorkerOptions options);

  // Blocks until it is told to stop, or fails, and then says why it failed. Call it once.
  std::optional<WorkerProblem> run();

  // Any thread may call the rest.

  // Lets `edit` change the orders, and wakes the main thread.
  template <typename Edit>
  void order(Edit edit) {
    edit(*orders_.lock());
    wakeup_.signal();
  }

  [[nodiscard]] std::shared_ptr<const WorkerReport> report() const { return report_.get(); }
  // As it goes on from what the app has stored, once the worker has asked the broker.
  [[nodiscard]] std::shared_ptr<const topology::Topology> topology() const { return *topology_.lock(); }
  // Of that topology.
  [[nodiscard]] std::shared_ptr<topology::Probes> probes() const { return *probes_.lock(); }
  [[nodiscard]] const WorkerOptions& options() const { return options_; }
  [[nodiscard]] const state::Resources& resources() const { return *resources_; }

 private:
  void run_until_stopped();
  void run_instance(kafka::Admin& admin, LocalState& state);
  std::shared_ptr<const topology::Topology> continue_from(const topology::KeyHistory& history);
  std::shared_ptr<const topology::Topology> with_patterns_resolved(kafka::Admin& admin,
                                                                   std::shared_ptr<const topology::Topology> planned);
  void plan_finishing(kafka::Admin& admin, assignment::AppRecord& record, const api::Change& change);
  bool can_help_finish(kafka::Admin& admin, const assignment::AppRecord& record);
  void switch_to(const std::shared_ptr<const topology::Topology>& topology, LocalState& state);
  void run_until_finished(kafka::Admin& admin, WorkerInstance& instance, const assignment::AppRecord& record);
  Orders take_orders();
  [[nodiscard]] bool told_to_stop() const { return orders_.lock()->stop_by.has_value(); }
  void wait_for_registry(const serde::RegistryError& first);
  void wait_out(const WorkerProblem& problem, Millis pause);
  void enter(WorkerState state);

  Guarded<std::shared_ptr<const topology::Topology>> topology_;
  Guarded<std::shared_ptr<topology::Probes>> probes_;
  std::shared_ptr<const topology::Topology> own_;  // The same, unless an earlier version is being finished.
  topology::KeyHistory history_;                   // The one that `own_` was planned on.
  WorkerOptions options_;
  DataClient data_client_;
  MemoryBudget memory_;
  std::shared_ptr<state::Resources> resources_;
  Published<WorkerReport> report_;
  Guarded<Orders> orders_;
  Wakeup wakeup_;
  std::unique_ptr<backup::Repository> repository_;
  std::map<std::string, std::set<std::string>> matches_;  // Of the last instance, by pattern.
  std::set<int> routed_batch_bytes_;                      // For AppTopics.
  Levelling levelling_;
  assignment::TopologyFingerprint fingerprint_;
  Millis fingerprint_since_ms_ = 0;
};

}  // namespace millrace::runtime
