#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "operator/model/load.h"

// What an app's tasks cost, and how many workers they fit on.
//
// The unit is one thread's work, which is the most that one task can use. If its CPU limit leaves a worker fewer cores
// than threads, only as many threads count as there are cores.
namespace millrace::op {

struct Workload {
  struct Task {
    std::string id;
    double steady = 0;   // The threads that its input keeps busy.
    double backlog = 0;  // Its lag, in seconds of one thread's work.
    bool behind = false;
  };

  std::vector<Task> tasks;
  int threads_per_worker = 1;
  double arrival_rate = 0;  // Offsets a second, repartition topics included.
  double lag = 0;
  double worker_capacity = 0;  // Offsets a second that one worker would do if it were never idle.
  bool behind = false;
  bool stalled = false;    // It is behind and processes nothing, so what a record costs is not known.
  bool slow_sink = false;  // Most of the lag is with workers that spend their time waiting for the broker.
};

// `workers` together run each of the app's tasks once. A task behind a repartition topic is charged with what the tasks
// before it would send if they kept up and worked their lag off within `catch_up_ms`.
Workload estimate_workload(std::span<const WorkerLoad* const> workers, Millis catch_up_ms);

// The tasks' needs, `steady / utilization + backlog / catch_up`, laid out as the assignor would: each on one thread.
class Packing {
 public:
  Packing(const Workload& workload, double utilization, Millis catch_up_ms);

  // The load on the busiest thread, which fits up to 1. No task counts for more than 1, since nothing would help it.
  [[nodiscard]] double peak(int workers) const;

  // The fewest workers with no more than that peak. Empty if `most` are too few.
  [[nodiscard]] std::optional<int> fewest(double peak, int most) const;

  [[nodiscard]] double largest() const { return needs_.empty() ? 0 : needs_.front(); }

 private:
  std::vector<double> needs_;  // Largest first.
  int threads_per_worker_;
};

}  // namespace millrace::op
