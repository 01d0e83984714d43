#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "common/http/client.h"
#include "operator/decide/snapshots/requests.h"
#include "operator/decide/snapshots/slots.h"
#include "operator/kube/work_queue.h"
#include "operator/observe/prober.h"

namespace millrace::op {

// Follows apps' snapshots, and makes and withdraws the operator's requests, on threads of its own. An app takes up one
// thread at most, for a limited time. Threads may share one instance.
class Pacer {
 public:
  // `slots` apps may upload at its request at a time. `on_change` is called when an app's report differs from the last.
  Pacer(int slots, std::function<void(const ObjectName& app)> on_change);

  // Without workers or `desired`, the app is forgotten.
  void track(const ObjectName& app, std::vector<Prober::Target> workers,
             const std::optional<DesiredSnapshots>& desired);

  // Empty unless a worker answered the last time.
  [[nodiscard]] std::optional<SnapshotReport> report(const ObjectName& app) const;

 private:
  struct Tracked {
    std::vector<Prober::Target> workers;
    DesiredSnapshots desired;
    std::size_t silences = 0;  // Picks the worker to ask. One that answers is kept, since their views may differ.
    std::optional<SnapshotReport> report;
  };

  void visit(const ObjectName& app, const std::stop_token& stop);

  // Takes in a report. Returns the calls to make now, and sets which of their requests are for savepoints.
  RequestChanges decide(const ObjectName& app, std::optional<SnapshotReport> report, std::set<std::string>& consistent);

  void carry_out(const ObjectName& app, const RequestChanges& changes, const std::set<std::string>& consistent,
                 const Prober::Target& worker, const std::stop_token& stop);

  std::function<void(const ObjectName&)> on_change_;
  http::Client client_;
  WorkQueue queue_{2, 24};
  mutable std::mutex mutex_;
  std::map<ObjectName, Tracked> apps_;  // Guarded by mutex_.
  SnapshotSlots slots_;                 // Guarded by mutex_.
  std::jthread thread_;
};

}  // namespace millrace::op
