#pragma once

#include <gmock/gmock.h>

#include "operator/decide/reconcile.h"
#include "operator/decide/rollout/preflight.h"
#include "operator/observe/reports.h"
#include "operator/observe/topology.h"
#include "operator/resources/children.h"
#include "operator/resources/compare.h"

namespace millrace::op {

inline constexpr const char* kApp = R"({
  "apiVersion": "millrace.dev/v1alpha1", "kind": "StreamApp",
  "metadata": {"namespace": "shop", "name": "app", "uid": "u1", "generation": 1, "resourceVersion": "1"},
  "spec": {"kafka": {"bootstrapServers": "kafka.test:9092"}, "replicas": 2, "topology": [
    {"name": "counts", "stream": {"topic": "in"},
     "steps": [{"filter": "value.n > 0"}, {"count": {"store": "counts"}}, {"to": {"topic": "out"}}]}]}})";
inline constexpr const char* kFilter = "/topology/0/steps/0/filter";
inline constexpr const char* kStore = "/topology/0/steps/1/count/store";

// Feeds the actions back in as observations. The tests say what pods do.
class Reconcile : public ::testing::Test {
 protected:
  Reconcile() {
    seen_.app = Json::parse(kApp);
    seen_.default_image = "millrace:1";
    seen_.has_rollout_slot = true;
    step();
    start_pod(0);
    start_pod(1);
    step();
  }

  // Returns the writes, as "delete Pod app-1", but for those that change what the disruption budget allows.
  std::vector<std::string> step() {
    seen_.now += 1000;
    std::vector<std::string> writes = reconcile_once();
    if (!checks_pass_) return writes;
    for (Json& job : seen_.jobs) {
      if (!is_preflight(job) || !job["status"].is_null()) continue;
      job["status"]["conditions"][0] = {{"type", "Complete"}, {"status", "True"}};
      std::erase(writes, "write Job " + text_at(job, "metadata.name"));
      std::ranges::copy(reconcile_once(), std::back_inserter(writes));
      std::erase_if(seen_.jobs, is_preflight);
      break;
    }
    return writes;
  }

  std::vector<std::string> reconcile_once() {
    seen_.fresh_token = std::to_string(seen_.now);
    // As the controller does it: the status goes through its stored form, and decisions see only the typed one.
    Observed observed = seen_;
    observed.status = api::read_status(observed.app);
    observed.app.erase("status");
    observed.inspect_topology = inspect_topology;
    actions_ = reconcile(observed);
    std::vector<std::string> writes;
    for (const Write& write : actions_.writes) {
      const std::string name = text_at(write.object, "metadata.name");
      const bool forces = write.verb == Write::Verb::kForceDelete;
      const bool deletes = forces || write.verb == Write::Verb::kDelete;
      std::vector<Json>& objects = objects_of(write.resource);
      const bool changes_budget = write.resource == kDisruptionBudgets && !objects.empty() &&
                                  at(objects.front(), "spec") != at(write.object, "spec");
      std::erase_if(objects, [&](const Json& object) { return text_at(object, "metadata.name") == name; });
      if (!deletes) objects.push_back(write.object);
      if (changes_budget) continue;
      writes.push_back((forces    ? "remove "
                        : deletes ? "delete "
                                  : "write ") +
                       std::string(write.resource.kind) + " " + name);
    }
    if (actions_.status) {
      seen_.app["status"] = Json::parse(to_text(api::to_json(*actions_.status)));
      EXPECT_TRUE(api::read_status(seen_.app) == *actions_.status)
          << "it would be written for ever: " << seen_.app["status"];
    }
    if (actions_.finalizers) seen_.app["metadata"]["finalizers"] = *actions_.finalizers;
    return writes;
  }

  std::vector<Json>& objects_of(const Resource& resource) {
    if (resource == kSecrets) return seen_.secrets;
    if (resource == kConfigMaps) return seen_.config_maps;
    if (resource == kServices) return seen_.services;
    if (resource == kDisruptionBudgets) return seen_.disruption_budgets;
    if (resource == kNetworkPolicies) return seen_.network_policies;
    if (resource == kVolumeClaims) return seen_.volume_claims;
    if (resource == kJobs) return seen_.jobs;
    return resource == kPods ? seen_.pods : seen_.stateful_sets;
  }

  Json& start_pod(int ordinal, bool ready = true) {
    Json pod = at(set(), "spec.template");
    const std::string uid = "pod" + std::to_string(++pods_started_);
    pod["metadata"].update({{"name", "app-" + std::to_string(ordinal)}, {"uid", uid}});
    pod["status"] = Json::parse(R"({"podIP": "192.0.2.1", "conditions": [{"type": "Ready", "status": "False"}],
                                    "containerStatuses": [{"name": "worker", "state": {"running": {}}}]})");
    if (ready) pod["status"]["conditions"][0]["status"] = "True";
    seen_.reports[uid] =
        WorkerReport{.running = true, .lag = 50, .total_tasks = 4, .active_tasks = 2, .owned_tasks = 2};
    return seen_.pods.emplace_back(std::move(pod));
  }

  // The worker that was told to drain has done so.
  void drain() {
    ASSERT_EQ(actions_.orders->drain.size(), 1U);
    seen_.reports.at(*actions_.orders->drain.begin()) = WorkerReport{.total_tasks = 4};
  }

  static void stop_container(Json& pod, const char* status) {
    pod["status"]["conditions"][0]["status"] = "False";
    pod["status"]["containerStatuses"][0] = Json::parse(status);
    pod["status"]["containerStatuses"][0]["name"] = "worker";
  }

  void edit(const char* pointer, Json value) {
    seen_.app["spec"][Json::json_pointer(pointer)] = std::move(value);
    seen_.app["metadata"]["generation"] = *integer_at(seen_.app, "metadata.generation") + 1;
  }

  Json& set() { return seen_.stateful_sets.at(0); }
  std::string ready(std::string_view field = "reason") { return text_at(condition(seen_.app, "Ready"), field); }

  Observed seen_;
  Actions actions_;
  int pods_started_ = 0;
  bool checks_pass_ = true;  // Then a preflight Job comes, succeeds and goes within a step.
};

inline constexpr const char* kCrashed = R"({"state": {"waiting": {"reason": "CrashLoopBackOff"}},
  "lastState": {"terminated": {"exitCode": 1, "message": "topic in, partition 2, offset 7\n"}}})";

}  // namespace millrace::op
