#include "operator/observe/cluster_cache.h"

#include <algorithm>
#include <utility>

#include "operator/kube/work_queue.h"
#include "operator/model/as_written.h"
#include "operator/observe/warnings.h"
#include "operator/resources/labels.h"

namespace millrace::op {
namespace {

ObjectName app_of(const Json& child) { return {text_at(child, "metadata.namespace"), label(child, kAppLabel)}; }

ObjectName app_named_by(const Json& snapshot) {
  return {text_at(snapshot, "metadata.namespace"), text_at(snapshot, "spec.appName")};
}

ObjectName one_group(const Json&) { return {}; }

Json without_status(Json object) {
  object.erase("status");
  return object;
}

std::vector<StreamSnapshot> as_snapshots(std::vector<Json> objects) {
  std::vector<StreamSnapshot> found;
  for (Json& object : objects) {
    StreamSnapshotStatus status = api::read_stream_snapshot_status(object);
    found.push_back({without_status(std::move(object)), std::move(status)});
  }
  return found;
}

}  // namespace

void ClusterCache::start(Api& api, const std::stop_token& stop, std::vector<std::jthread>& threads) {
  for (Watcher* watcher : watchers()) watcher->start(api, stop, threads);
}

void ClusterCache::wait_until_settled(const std::stop_token& stop) {
  for (const Watcher* watcher : watchers()) {
    while (!watcher->settled() && sleep_for(20, stop)) {
    }
  }
}

bool ClusterCache::synced(const std::string& namespace_name) {
  return std::ranges::all_of(watchers(), [&](const Watcher* watcher) { return watcher->synced(namespace_name); });
}

std::optional<StoredApp> ClusterCache::app(const ObjectName& name) const {
  std::vector<Json> found = apps_.objects(name);
  if (found.empty()) return std::nullopt;
  Status status = api::read_status(found.front());
  return StoredApp{without_status(std::move(found.front())), std::move(status)};
}

void ClusterCache::read_children(const ObjectName& app, Observed& observed) const {
  observed.secrets = tokens_.objects(app);
  observed.config_maps = config_maps_.objects(app);
  observed.services = services_.objects(app);
  observed.disruption_budgets = disruption_budgets_.objects(app);
  observed.network_policies = network_policies_.objects(app);
  observed.stateful_sets = stateful_sets_.objects(app);
  observed.jobs = jobs_.objects(app);
  observed.pods = pods_.objects(app);
  observed.volume_claims = volume_claims_.objects(app);
  if (!observed.volume_claims.empty() || !at(observed.app, "spec.storage").is_null()) {
    observed.storage_classes = storage_classes_.objects({});
  }
  observed.warnings = warnings_.objects(app);
  observed.snapshots = snapshots(app);
}

std::vector<StreamSnapshot> ClusterCache::snapshots(const ObjectName& app) const {
  return as_snapshots(snapshots_.objects(app));
}

std::vector<StreamSnapshot> ClusterCache::snapshots_in(const std::string& namespace_name) const {
  return as_snapshots(snapshots_.objects_in(namespace_name));
}

bool ClusterCache::has_pods(const ObjectName& app) const { return !pods_.objects(app).empty(); }

int ClusterCache::replicas(const ObjectName& app) const {
  for (const Json& stateful_set : stateful_sets_.objects(app)) {
    if (name_of(stateful_set) == app) return static_cast<int>(integer_at(stateful_set, "spec.replicas").value_or(0));
  }
  return 0;
}

std::shared_ptr<const std::vector<Json>> ClusterCache::policies() const {
  const std::scoped_lock lock(policies_mutex_);
  return parsed_policies_;
}

std::optional<Json> ClusterCache::find_namespace(const std::string& name) const {
  std::vector<Json> found = namespaces_.objects({"", name});
  if (found.empty()) return std::nullopt;
  return std::make_optional<Json>(std::move(found.front()));
}

Watcher::Options ClusterCache::watch_apps() {
  const auto as_written = [](Json& app) {
    drop_default_replicas(app);
    return true;
  };
  return {{kStreamApps}, watched_, name_of, listeners_.on_app, as_written};
}

Watcher::Options ClusterCache::watch_policies() {
  const auto on_change = [this](const ObjectName&) {
    // Storing a policy's status must not have every app reconciled.
    std::vector<Json> parsed = policies_.objects({});
    for (Json& policy : parsed) {
      policy.erase("status");
      policy["metadata"].erase("resourceVersion");
    }
    {
      const std::scoped_lock lock(policies_mutex_);
      if (parsed == *parsed_policies_) return;
      parsed_policies_ = std::make_shared<const std::vector<Json>>(std::move(parsed));
    }
    listeners_.on_policy("");
  };
  return {{kPolicies}, {}, one_group, on_change};
}

Watcher::Options ClusterCache::watch_namespaces() {
  const auto on_change = [this](const ObjectName& space) { listeners_.on_policy(space.name); };
  return {{.resource = kNamespaces, .metadata_only = true}, {}, name_of, on_change};
}

Watcher::Options ClusterCache::watch_snapshots() {
  return {{kStreamSnapshots}, watched_, app_named_by, listeners_.on_child};
}

Watcher::Options ClusterCache::watch_children(const Resource& resource) {
  return {{resource, std::string(kAppLabel)}, watched_, app_of, listeners_.on_child};
}

// An app that waits for a class looks again by itself.
Watcher::Options ClusterCache::watch_storage_classes() {
  return {{kStorageClasses}, {}, one_group, [](const ObjectName&) {}};
}

Watcher::Options ClusterCache::watch_warnings() {
  const Query query{.resource = kEvents, .field_selector = std::string(kWarningSelector)};
  // Most are about other workloads. They are kept all the same, since their app may have yet to show in the cache.
  const auto on_change = [this](const ObjectName& app) {
    if (apps_.has(app)) listeners_.on_child(app);
  };
  return {query, watched_, app_warned_of, on_change, trim_warning, kWarningLimits};
}

std::vector<Watcher*> ClusterCache::watchers() {
  return {&apps_,        &policies_,         &namespaces_,         &snapshots_,       &tokens_,
          &config_maps_, &services_,         &disruption_budgets_, &stateful_sets_,   &jobs_,
          &pods_,        &network_policies_, &volume_claims_,      &storage_classes_, &warnings_};
}

}  // namespace millrace::op
