#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "operator/kube/api.h"
#include "operator/kube/watcher.h"
#include "operator/model/observed.h"

namespace millrace::op {

struct StoredApp {
  Json object;  // Without its status.
  Status status;
};

// Copies of the objects that decisions depend on, kept up to date by watches. Statuses are decoded here. The copies may
// lag behind the API server. Threads may share one instance.
class ClusterCache {
 public:
  // Each is called on a thread of `start`, after the change shows.
  struct Listeners {
    std::function<void(const ObjectName& app)> on_app;
    std::function<void(const ObjectName& app)> on_child;  // Also for a StreamSnapshot that names the app.
    // Another policy may now apply in this namespace, or, if the name is empty, in any.
    std::function<void(const std::string& namespace_name)> on_policy;
  };

  // With no `namespaces`, the whole cluster is watched.
  ClusterCache(std::vector<std::string> namespaces, Listeners listeners)
      : watched_(std::move(namespaces)), listeners_(std::move(listeners)) {}

  // Adds threads that follow the server until `stop`.
  void start(Api& api, const std::stop_token& stop, std::vector<std::jthread>& threads);

  // Returns when every first list is complete or forbidden, or on `stop`.
  void wait_until_settled(const std::stop_token& stop);

  // Whether every first list of that namespace is complete. Until then, objects that exist may seem to be missing.
  [[nodiscard]] bool synced(const std::string& namespace_name);

  [[nodiscard]] std::optional<StoredApp> app(const ObjectName& name) const;

  // Fills in the objects that have the app's label, and its StreamSnapshots, storage classes and warnings.
  void read_children(const ObjectName& app, Observed& observed) const;

  [[nodiscard]] std::vector<StreamSnapshot> snapshots(const ObjectName& app) const;
  [[nodiscard]] std::vector<StreamSnapshot> snapshots_in(const std::string& namespace_name) const;
  [[nodiscard]] bool has_pods(const ObjectName& app) const;
  [[nodiscard]] int replicas(const ObjectName& app) const;  // Of its StatefulSet; 0 without one.

  [[nodiscard]] std::shared_ptr<const std::vector<Json>> policies() const;
  [[nodiscard]] std::optional<Json> find_namespace(const std::string& name) const;

 private:
  Watcher::Options watch_apps();
  Watcher::Options watch_policies();
  Watcher::Options watch_namespaces();
  Watcher::Options watch_snapshots();
  Watcher::Options watch_children(const Resource& resource);
  Watcher::Options watch_storage_classes();
  Watcher::Options watch_warnings();
  std::vector<Watcher*> watchers();

  std::vector<std::string> watched_;
  Listeners listeners_;

  Watcher apps_{watch_apps()};
  Watcher policies_{watch_policies()};
  Watcher namespaces_{watch_namespaces()};
  Watcher snapshots_{watch_snapshots()};
  Watcher tokens_{watch_children(kSecrets)};
  Watcher config_maps_{watch_children(kConfigMaps)};
  Watcher services_{watch_children(kServices)};
  Watcher disruption_budgets_{watch_children(kDisruptionBudgets)};
  Watcher stateful_sets_{watch_children(kStatefulSets)};
  Watcher jobs_{watch_children(kJobs)};
  Watcher pods_{watch_children(kPods)};
  Watcher network_policies_{watch_children(kNetworkPolicies)};
  Watcher volume_claims_{watch_children(kVolumeClaims)};
  Watcher storage_classes_{watch_storage_classes()};
  Watcher warnings_{watch_warnings()};

  // Every reconcile reads all policies, so they are parsed once for each change.
  mutable std::mutex policies_mutex_;
  std::shared_ptr<const std::vector<Json>> parsed_policies_ = std::make_shared<const std::vector<Json>>();
};

}  // namespace millrace::op
