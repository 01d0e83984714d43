#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "worker/assignment/snapshot_duty.h"
#include "worker/runtime/config/options.h"
#include "worker/runtime/config/status.h"
#include "worker/runtime/status/statistics.h"
#include "worker/runtime/status/store_route.h"
#include "worker/state/engines/usage.h"
#include "worker/state/schema/store_definition.h"

namespace millrace::topology {
class Graph;
class Probes;
class Topology;
}  // namespace millrace::topology

namespace millrace::runtime {

struct StoreInfo {
  state::StoreDefinition definition;
  bool global = false;        // Every worker holds all of it, as partition 0.
  int partitions = 0;         // 0 until the worker has reached the broker.
  bool placed_as_app = true;  // Otherwise a key is wherever its producer put it.
};

// Runs an app's share of tasks, on threads of its own. It waits out a missing topic or broker, and rejoins after being
// fenced; only a bad record, a failing disk or state that would give wrong results stops it. If its threads hang as it
// rejoins or stops, it ends the process. Any thread may call anything.
class Worker {
 public:
  Worker(std::shared_ptr<const topology::Topology> topology, WorkerOptions options);
  ~Worker();  // Stops it, and waits.
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // Returns at once. Call it once.
  void start();

  // Hands its tasks to other workers, warm, and takes no more. It keeps those that nobody else can take.
  void drain();

  // Undoes `drain`, unless the worker is stopping.
  void resume();

  // Drains, for at most `drain_timeout_ms`; then commits, releases what is left and leaves. Returns at once.
  void stop();

  // How long `stop` keeps processing while there is no worker to take its tasks, in case one joins. It is 0 at first,
  // and may be changed during a stop.
  void set_successor_wait(Millis wait_ms);

  // Blocks until the worker has ended, and says why if it failed.
  std::optional<WorkerProblem> wait();

  // Changes the number of standbys for the whole app, until a worker is started with another.
  void set_standbys(int count);

  [[nodiscard]] bool takes_snapshots() const;

  // The whole app's. Empty while the worker has not joined.
  [[nodiscard]] std::optional<assignment::SnapshotSummary> snapshots() const;

  // Asks for a snapshot of every stateful task, unless that name has been asked for. With `keep`, retention leaves them
  // alone until the request is withdrawn. The request shows in `snapshots` soon, or else was lost and can be repeated.
  // Its time is set here. Returns false if there are too many requests, or the worker has not joined.
  [[nodiscard]] bool request_snapshot(const std::string& name, assignment::SnapshotRequest request);
  void withdraw_snapshot_request(const std::string& name);

  [[nodiscard]] WorkerStatus status() const;
  [[nodiscard]] Statistics statistics() const;
  [[nodiscard]] state::Usage state_usage() const;

  // Who has which of the app's tasks, as this worker last read it. Empty while it has not joined.
  [[nodiscard]] assignment::Assignment assignment() const;

  // Of this worker's version of the app. It has partition counts only once the worker has joined.
  [[nodiscard]] api::TopologyDescription description() const;

  // Its plan. Once the worker has joined, that has the forms in which the app's stores hold their keys.
  [[nodiscard]] std::shared_ptr<const topology::Graph> graph() const;

  // Its steps' totals, and its taps. They start afresh if `graph` changes.
  [[nodiscard]] std::shared_ptr<topology::Probes> probes() const;

  // False once it has failed, and while a stream thread is stuck. Waiting and restoring are healthy.
  [[nodiscard]] bool healthy() const;

  // It is in the assignment, and every task that it owns or is to take over is restored.
  [[nodiscard]] bool ready() const;

  [[nodiscard]] std::optional<StoreInfo> store(std::string_view name) const;
  [[nodiscard]] StoreRoute route(std::string_view store, int partition) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::runtime
