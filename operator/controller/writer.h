#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "operator/kube/api.h"
#include "operator/model/actions.h"

namespace millrace::op {

// Carries out the actions that are writes to the API server. Statuses are encoded here. Calls throw as Api's do, when
// trying again may help. Threads may share one instance.
class Writer {
 public:
  Writer(Api& api, std::atomic<std::int64_t>& count) : api_(api), count_(count) {}

  // Stops at the first write that only a person can make possible, and returns why.
  std::optional<Fault> write_children(const Json& app, const std::vector<Write>& writes);

  // The Events, the finalizers, the app's status and its StreamSnapshots'.
  void publish(Json app, const Actions& actions);

  void publish_snapshots(const std::vector<StreamSnapshot>& snapshots);

 private:
  std::optional<Fault> check_name_is_free(const Write& write, const Json& app);
  void carry_out(const Write& write);
  void record(const Json& event);

  Api& api_;
  std::atomic<std::int64_t>& count_;
};

}  // namespace millrace::op
