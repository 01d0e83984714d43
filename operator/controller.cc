#include "operator/controller.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <thread>

#include "common/base/log.h"
#include "operator/autoscale/waker.h"
#include "operator/kube/api.h"
#include "operator/kube/encoding.h"
#include "operator/kube/watcher.h"
#include "operator/kube/work_queue.h"
#include "operator/prober.h"
#include "operator/reconcile/children.h"
#include "operator/reconcile/reconcile.h"
#include "operator/rollout/turns.h"
#include "operator/snapshots/pacer.h"
#include "operator/snapshots/resources.h"
#include "operator/tenancy/cluster_ids.h"
#include "operator/tenancy/ledger.h"
#include "operator/tenancy/network.h"
#include "operator/tenancy/secret_reader.h"
#include "operator/writer.h"

namespace millrace::op {
namespace {

constexpr int kReconcileThreads = 8;
constexpr std::size_t kTokenBytes = 32;
constexpr Millis kRecheckMs = 1000;

ObjectName app_of(const Json& child) { return {text_at(child, "metadata.namespace"), label(child, kAppLabel)}; }

ObjectName app_named_by(const Json& snapshot) {
  return {text_at(snapshot, "metadata.namespace"), text_at(snapshot, "spec.appName")};
}

ObjectName one_group(const Json&) { return {}; }

std::vector<Prober::Target> probe_targets(const Observed& observed) {
  std::vector<Prober::Target> targets;
  const std::string token = app_token(observed.app, observed.secrets).value_or("");
  for (const Worker& worker : find_workers(name_of(observed.app).name, observed.pods, {})) {
    if (worker.address.empty()) continue;
    targets.push_back({worker.uid, fmt::format("{}:{}", worker.address, kWorkerPort), token, worker.ready});
  }
  return targets;
}

// Those of earlier versions too, which may still run, or run again.
std::set<std::string> needed_secrets(const Observed& observed) {
  std::set<std::string> names = secrets_named_by(observed.app);
  for (const Json& config_map : observed.config_maps) {
    if (is_owned_by(config_map, observed.app)) names.merge(secrets_named_by(manifest_in(config_map)));
  }
  return names;
}

// A Secret that has gone keeps its last digest: the pods that have it must not be replaced by ones that cannot start.
std::map<std::string, std::string> secret_digests(const Observed& observed, const SecretCopies& secrets) {
  std::map<std::string, std::string> digests;
  for (const Json& stateful_set : observed.stateful_sets) {
    digests.merge(secret_digests_in(at(stateful_set, "spec.template")));
  }
  for (const auto& [name, secret] : secrets) digests[name] = secret->digest;
  return digests;
}

}  // namespace

class Controller::Loop {
 public:
  Loop(const Credentials& credentials, ControllerOptions options, Counters& counters)
      : options_(std::move(options)),
        own_namespace_(credentials.namespace_name),
        counters_(counters),
        api_(credentials, stop_.get_token()) {
    for (Watcher* watcher : watchers()) watcher->start(api_, stop_.get_token(), threads_);
    secret_reader_.start(options_.namespaces, stop_.get_token(), threads_);
    for (int i = 0; i < kReconcileThreads; ++i) threads_.emplace_back([this] { work(stop_.get_token()); });
  }

  ~Loop() {
    stop_.request_stop();
    threads_.clear();
    const std::scoped_lock lock(counters_.mutex);
    counters_.reasons.clear();
  }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

 private:
  using Policies = std::shared_ptr<const std::vector<Json>>;

  std::function<void(const ObjectName&)> enqueue() {
    return [this](const ObjectName& app) { queue_.add(app); };
  }

  Watcher::Options children(const Resource& resource) {
    return {{resource, std::string(kAppLabel)}, options_.namespaces, app_of, enqueue()};
  }

  std::array<Watcher*, 12> watchers() {
    return {&apps_,     &policies_,           &namespaces_,    &snapshots_, &tokens_, &config_maps_,
            &services_, &disruption_budgets_, &stateful_sets_, &jobs_,      &pods_,   &network_policies_};
  }

  void on_app_change(const ObjectName& name) {
    for (const Json& app : apps_.objects(name)) ledger_.enter(app);
    queue_.add(name);
  }

  void on_policy_change() {
    Policies parsed = std::make_shared<const std::vector<Json>>(policies_.objects({}));
    {
      const std::scoped_lock lock(policies_mutex_);
      parsed_policies_ = std::move(parsed);
    }
    wake_apps("");
  }

  void wake_apps(const std::string& namespace_name) {
    for (const ObjectName& app : ledger_.apps(namespace_name)) queue_.add(app);
  }

  Policies policies() {
    const std::scoped_lock lock(policies_mutex_);
    return parsed_policies_;
  }

  int replicas_of(const ObjectName& app) const {
    for (const Json& stateful_set : stateful_sets_.objects(app)) {
      if (name_of(stateful_set) == app) return static_cast<int>(integer_at(stateful_set, "spec.replicas").value_or(0));
    }
    return 0;
  }

  void work(const std::stop_token& stop) {
    // Until every list is complete, children and claims that exist would seem to be missing.
    for (const Watcher* watcher : watchers()) {
      while (!watcher->settled() && sleep_for(20, stop)) {
      }
    }
    while (const std::optional<ObjectName> app = queue_.take(stop)) {
      const Millis started = steady_clock_ms();
      const bool succeeded = is_synced(app->namespace_name) && try_reconcile(*app);
      queue_.finish(*app, succeeded);
      ++counters_.reconciles;
      counters_.failed_reconciles += succeeded ? 0 : 1;
      counters_.reconcile_ms += steady_clock_ms() - started;
    }
  }

  bool is_synced(const std::string& namespace_name) {
    const auto all = watchers();
    return std::all_of(all.begin(), all.end(), [&](const Watcher* watcher) { return watcher->synced(namespace_name); });
  }

  bool try_reconcile(const ObjectName& name) {
    const log::Scope scope({.app = name.to_string()});
    try {
      std::vector<Json> apps = apps_.objects(name);
      if (!apps.empty()) return reconcile_app(name, std::move(apps.front()));
      forget(name);
      return true;
    } catch (const std::exception& error) {
      const auto* refusal = dynamic_cast<const ApiError*>(&error);
      if (refusal != nullptr && refusal->status() == ApiError::kConflict) {
        queue_.add(name, kRecheckMs);  // The cache was behind. The change that it lacked usually wakes the app sooner.
        return true;
      }
      if (!stop_.stop_requested()) log::warn("{}", error.what());
      return false;
    }
  }

  void forget(const ObjectName& name) {
    prober_.track(name, {});
    pacer_.track(name, {}, std::nullopt);
    waker_.track(name, {});
    turns_.update(name, TurnDemand::kNone, steady_clock_ms());
    cluster_ids_.track(name, std::nullopt);
    secret_reader_.read(name, {});
    if (pods_.objects(name).empty()) ledger_.strike(name);  // Its workers outlive it by their drain.
    {
      const std::scoped_lock lock(counters_.mutex);
      counters_.reasons.erase(name);
    }
    const SnapshotOutlook outlook{.obstacle = "this namespace has no StreamApp " + name.name};
    writer_.publish_snapshots(updated_snapshots(snapshots_.objects(name), outlook));
  }

  // Where it returns early, what it lacks wakes the app on arriving.
  bool reconcile_app(const ObjectName& name, Json app) {
    std::optional<Policy> policy;
    if (const Policies all = policies(); !all->empty()) {
      const std::vector<Json> spaces = namespaces_.objects({"", name.namespace_name});
      if (spaces.empty()) return true;
      policy = governing_policy(*all, spaces.front());
    }
    Observed observed = observe(name, policy ? with_defaults(app, *policy) : app);
    const std::optional<SecretCopies> secrets = secret_reader_.read(name, needed_secrets(observed));
    if (!secrets) return true;
    observed.secret_digests = secret_digests(observed, *secrets);
    std::optional<Admission> admission = admit_app(observed.app, std::move(policy), *secrets);
    if (!admission) return true;
    observed.admission = std::move(*admission);

    Plan plan = reconcile(observed);
    direct_edges(observed, plan, *secrets);
    const std::vector<Write> writes =
        with_network_policy(std::move(plan.writes), observed, network_policies_.objects(name), own_namespace_);
    observed.refusal = writer_.write_children(app, writes);
    if (observed.refusal) plan = reconcile(observed);
    note_reason(name, plan.status ? Json{{"status", *plan.status}} : app);
    writer_.publish(std::move(app), plan);
    return !observed.refusal;
  }

  Observed observe(const ObjectName& name, Json app) const {
    Observed observed;
    observed.app = std::move(app);
    observed.secrets = tokens_.objects(name);
    observed.config_maps = config_maps_.objects(name);
    observed.services = services_.objects(name);
    observed.disruption_budgets = disruption_budgets_.objects(name);
    observed.stateful_sets = stateful_sets_.objects(name);
    observed.jobs = jobs_.objects(name);
    observed.pods = pods_.objects(name);
    observed.snapshots = snapshots_.objects(name);
    observed.reports = prober_.reports(name);
    observed.loads = prober_.loads(name);
    observed.input_ends = waker_.ends(name);
    observed.snapshot_report = pacer_.report(name);
    observed.has_turn = turns_.holds(name);
    observed.default_image = options_.worker_image;
    for (const Json& stateful_set : observed.stateful_sets) {
      if (options_.keep_worker_images && name_of(stateful_set) == name) {
        observed.kept_template = at(stateful_set, "spec.template");
      }
    }
    observed.fresh_token = random_hex(kTokenBytes);
    observed.now = wall_clock_ms();
    return observed;
  }

  std::optional<Admission> admit_app(const Json& app, std::optional<Policy> policy, const SecretCopies& secrets) {
    const ObjectName name = name_of(app);
    const Screening screening = screen(app, std::move(policy), options_.require_policy);
    const std::string cluster_id = screening.app ? cluster_ids_.id(name, screening.app->kafka.bootstrap_servers) : "";
    std::optional<Admission> admission = ledger_.admit(app, screening, cluster_id);
    std::optional<ClusterIds::Brokers> to_ask;
    if (screening.app && ledger_.needs_cluster_id(name)) {
      to_ask =
          ClusterIds::Brokers{screening.app->kafka.bootstrap_servers, kafka_security(screening.app->kafka, secrets)};
    }
    cluster_ids_.track(name, to_ask);
    return admission;
  }

  // Tells those that work outside reconcile what the plan wants of them.
  void direct_edges(const Observed& observed, const Plan& plan, const SecretCopies& secrets) {
    const ObjectName name = name_of(observed.app);
    const std::vector<Prober::Target> workers = probe_targets(observed);
    prober_.track(name, workers);
    if (plan.orders) prober_.order(name, *plan.orders);
    pacer_.track(name, workers, plan.snapshot_wishes);
    waker_.track(name, {.bootstrap_servers = plan.kafka.bootstrap_servers,
                        .security = kafka_security(plan.kafka, secrets),
                        .topics = plan.watch,
                        .obstacle = missing_secret(plan.kafka, secrets)});
    turns_.update(name, plan.turn, steady_clock_ms());
    ledger_.set_workers(name, plan.workers);
    if (plan.recheck_ms) queue_.add(name, *plan.recheck_ms);
  }

  void note_reason(const ObjectName& name, const Json& app) {
    const std::scoped_lock lock(counters_.mutex);
    counters_.reasons[name] = text_at(condition(app, "Ready"), "reason");
  }

  ControllerOptions options_;
  std::string own_namespace_;
  Counters& counters_;
  std::stop_source stop_;
  Api api_;
  Writer writer_{api_, counters_.writes};
  // One app of a namespace at a time: a tenant then takes up one thread, and its quota is counted in order.
  WorkQueue queue_{1};

  Watcher apps_{{{kStreamApps}, options_.namespaces, name_of, [this](const ObjectName& app) { on_app_change(app); }}};
  Watcher policies_{{{kPolicies}, {}, one_group, [this](const ObjectName&) { on_policy_change(); }}};
  Watcher namespaces_{{{.resource = kNamespaces, .metadata_only = true}, {}, name_of, [this](const ObjectName& space) {
                         wake_apps(space.name);
                       }}};
  Watcher snapshots_{{{kStreamSnapshots}, options_.namespaces, app_named_by, enqueue()}};
  Watcher tokens_{children(kSecrets)};
  Watcher config_maps_{children(kConfigMaps)};
  Watcher services_{children(kServices)};
  Watcher disruption_budgets_{children(kDisruptionBudgets)};
  Watcher stateful_sets_{children(kStatefulSets)};
  Watcher jobs_{children(kJobs)};
  Watcher pods_{children(kPods)};
  Watcher network_policies_{children(kNetworkPolicies)};
  std::mutex policies_mutex_;
  Policies parsed_policies_ = std::make_shared<const std::vector<Json>>();  // Guarded by policies_mutex_.

  SecretReader secret_reader_{api_, enqueue()};
  Ledger ledger_{enqueue(), [this](const ObjectName& app) { return replicas_of(app); }};
  ClusterIds cluster_ids_{enqueue()};
  Turns turns_{options_.rollout_slots, [this](const ObjectName& app, Millis delay_ms) { queue_.add(app, delay_ms); }};
  Prober prober_{enqueue()};
  Pacer pacer_{options_.snapshot_slots, enqueue()};
  Waker waker_{enqueue()};
  std::vector<std::jthread> threads_;
};

Controller::Controller(const Credentials& credentials, ControllerOptions options, Counters& counters)
    : loop_(std::make_unique<Loop>(credentials, std::move(options), counters)) {}

Controller::~Controller() = default;

}  // namespace millrace::op
