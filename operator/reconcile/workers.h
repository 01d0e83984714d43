#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "operator/kube/json.h"
#include "operator/reconcile/drops.h"

namespace millrace::op {

// Something that needs a person's attention, as a status condition gives it.
struct Fault {
  std::string reason;
  std::string message;

  bool operator==(const Fault&) const = default;
};

// What a worker says of itself at /v1/status.
struct WorkerReport {
  bool running = false;
  std::optional<Fault> problem;
  std::optional<std::int64_t> lag;
  std::int64_t total_tasks = 0;   // Of the whole app.
  std::int64_t active_tasks = 0;  // Its own that are processing.
  std::int64_t owned_tasks = 0;   // Those, and its own that are restoring.
  std::int64_t standby_tasks = 0;
  std::string restore_note;  // Of the first task whose restore passed something over.
  DropCounts dropped;
  bool throttled = false;

  bool operator==(const WorkerReport&) const = default;
};

// Empty unless `body` is a status. It may come from any program, so nothing in it is trusted.
std::optional<WorkerReport> parse_worker_report(std::string_view body);

// By the pod's uid. A pod that was asked and did not answer has an empty entry; one not yet asked has none.
using Reports = std::map<std::string, std::optional<WorkerReport>>;

// A worker's pod, and the worker's last report.
struct Worker {
  std::string name;
  std::string uid;
  int ordinal = 0;
  std::string address;  // Empty unless its container is running.
  std::string revision;
  std::string version;
  std::string layout;
  bool ready = false;
  bool stopping = false;
  bool awaits_probe = false;
  std::int64_t restarts = 0;
  std::string waits_for_others;  // What it says, if it cannot start until workers with other tasks have left.
  std::optional<Fault> fault;
  std::optional<WorkerReport> report;
};

// Those of `pods` that are the named app's workers, by ordinal.
std::vector<Worker> find_workers(const std::string& app_name, const std::vector<Json>& pods, const Reports& reports);

inline bool is_broken(const Worker& worker) { return worker.fault && !worker.ready; }

// Why the pod of a worker or a Job does not run, unless it only needs time.
std::optional<Fault> pod_fault(const Json& pod);

// Whether a worker that gives this reason has refused its version, so that another try would end the same way.
bool is_refusal(std::string_view reason);

}  // namespace millrace::op
