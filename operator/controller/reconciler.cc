#include "operator/controller/reconciler.h"

#include <utility>

#include "operator/decide/disruption/lost_nodes.h"
#include "operator/decide/owned/workers.h"
#include "operator/decide/owned/zones.h"
#include "operator/decide/reconcile.h"
#include "operator/decide/rollout/state_request.h"
#include "operator/decide/snapshots/stream_snapshots.h"
#include "operator/decide/tenancy/defaults.h"
#include "operator/model/encoding.h"
#include "operator/observe/topology.h"
#include "operator/resources/children.h"
#include "operator/resources/credentials.h"
#include "operator/resources/loading_job.h"
#include "operator/resources/placement.h"
#include "operator/resources/pods.h"

namespace millrace::op {
namespace {

constexpr std::size_t kTokenBytes = 32;

std::vector<Prober::Target> probe_targets(const Observed& observed) {
  std::vector<Prober::Target> targets;
  const std::string token = app_token(observed.app, observed.secrets).value_or("");
  for (const Worker& worker : find_workers(name_of(observed.app).name, observed.pods, {})) {
    if (worker.address.empty()) continue;
    targets.push_back({worker.uid, worker_endpoint(worker.address), token, worker.ready});
  }
  return targets;
}

// While a savepoint is loaded there are no workers, and its Job is asked in their place.
std::vector<Prober::Target> loading_targets(const Observed& observed) {
  std::vector<Prober::Target> targets;
  for (const Json& pod : observed.pods) {
    const std::optional<std::string> address = loading_address(pod);
    if (!address) continue;
    targets.push_back({text_at(pod, "metadata.uid"), worker_endpoint(*address),
                       app_token(observed.app, observed.secrets).value_or("")});
  }
  return targets;
}

}  // namespace

Reconciler::Reconciler(Api& api, WorkQueue& queue, Counters& counters, ControllerOptions options,
                       std::string own_namespace)
    : api_(api),
      queue_(queue),
      counters_(counters),
      options_(std::move(options)),
      own_namespace_(std::move(own_namespace)),
      writer_(api, queue, counters.writes),
      cache_(options_.namespaces, listeners()),
      nodes_(options_.zone_label, enqueue()),
      secret_reader_(api, enqueue()),
      ledger_(enqueue(), [this](const ObjectName& app) { return cache_.replicas(app); }),
      cluster_ids_(enqueue()),
      rollout_slots_(options_.rollout_slots,
                     [this](const ObjectName& app, Millis delay_ms) { queue_.add(app, delay_ms); }),
      prober_([this](const ObjectName& app, Priority priority) { queue_.add(app, 0, priority); }),
      pacer_(options_.snapshot_slots, enqueue()),
      waker_(enqueue()) {}

void Reconciler::start(const std::stop_token& stop, std::vector<std::jthread>& threads) {
  cache_.start(api_, stop, threads);
  nodes_.start(api_, stop, threads);
  secret_reader_.start(options_.namespaces, stop, threads);
  threads.emplace_back([this, stop] {
    cache_.wait_until_settled(stop);
    recheck_policies("");
    policy_reporter_.run(api_, counters_.writes, stop);
  });
}

void Reconciler::wait_until_ready(const std::stop_token& stop) {
  cache_.wait_until_settled(stop);
  priority_ = Priority::kNormal;
}

bool Reconciler::run(const ObjectName& name) {
  if (!cache_.synced(name.namespace_name)) return false;
  if (std::optional<StoredApp> app = cache_.app(name)) return reconcile_app(name, *std::move(app));
  forget(name);
  return true;
}

std::function<void(const ObjectName&)> Reconciler::enqueue() {
  return [this](const ObjectName& app) { queue_.add(app, 0, priority_); };
}

ClusterCache::Listeners Reconciler::listeners() {
  const auto on_app = [this](const ObjectName& name) {
    const std::optional<StoredApp> app = cache_.app(name);
    if (app) {
      ledger_.enter(app->object, app->status.tenancy);
      counters_.apps.observe(app->object, app->status);
    } else {
      counters_.apps.forget(name);
    }
    const bool edited = app && app->status.observed_generation != integer_at(app->object, "metadata.generation");
    queue_.add(name, 0, edited ? Priority::kNormal : priority_.load());
  };
  const auto on_policy = [this](const std::string& namespace_name) { recheck_policies(namespace_name); };
  return {.on_app = on_app, .on_child = enqueue(), .on_policy = on_policy};
}

void Reconciler::recheck_policies(const std::string& namespace_name) {
  const std::vector<ObjectName> apps = ledger_.apps(namespace_name);
  if (namespace_name.empty()) policy_reporter_.expect(cache_.policies(), apps, steady_clock_ms());
  const Priority priority = namespace_name.empty() ? Priority::kBackground : priority_.load();
  for (const ObjectName& app : apps) queue_.add(app, 0, priority);
}

// It returns early when something has yet to be looked up. The app is queued again when that arrives.
bool Reconciler::reconcile_app(const ObjectName& name, StoredApp app) {
  const PolicyReporter::Policies policies = cache_.policies();
  const std::optional<Json> space = cache_.find_namespace(name.namespace_name);
  if (!space && !policies->empty()) return true;
  Selection selection = space ? select_policies(*policies, *space) : Selection();
  const std::optional<Policy>& policy = selection.governing;
  Observed observed = observe(name, policy ? with_defaults(app.object, *policy) : app.object, std::move(app.status));
  observed.platform_picks_user = space && platform_picks_user(*space);
  observed.nodes = nodes_.read(name, nodes_to_observe(observed));
  observed.fresh_token = fresh_token(name, !app_token(observed.app, observed.secrets));
  writer_.patch_pods(name, zone_patches(observed));
  const std::optional<SecretCopies> secrets = secret_reader_.read(name, needed_secrets(observed));
  if (!secrets) return true;
  observed.secret_digests = secret_digests(observed, *secrets);
  std::optional<Admission> admission = admit(observed, app.object, std::move(selection), *secrets);
  if (!admission) return true;
  observed.admission = std::move(*admission);
  policy_reporter_.record(name, policies, observed.admission.breaches, steady_clock_ms());

  Actions actions = reconcile(observed);
  direct_background_work(observed, actions, *secrets);
  write(app.object, observed, actions);
  writer_.publish(std::move(app.object), actions);
  return !observed.write_failure;
}

Observed Reconciler::observe(const ObjectName& name, Json app, Status status) const {
  Observed observed;
  observed.app = std::move(app);
  observed.status = std::move(status);
  cache_.read_children(name, observed);
  observed.reports = prober_.reports(name);
  observed.loads = prober_.loads(name);
  observed.input_ends = waker_.ends(name);
  observed.snapshot_report = pacer_.report(name);
  if (observed.snapshot_report && !observed.snapshot_report->loading.empty()) {
    observed.job_progress = std::exchange(observed.snapshot_report, std::nullopt)->loading;
  }
  if (needs_namespace_snapshots(observed)) observed.namespace_snapshots = cache_.snapshots_in(name.namespace_name);
  observed.has_rollout_slot = rollout_slots_.holds(name);
  observed.inspect_topology = inspect_topology;
  observed.operator_namespace = own_namespace_;
  observed.zone_label = options_.zone_label;
  observed.default_image = options_.worker_image;
  for (const Json& stateful_set : observed.stateful_sets) {
    if (options_.keep_worker_images && name_of(stateful_set) == name) {
      observed.kept_template = template_as_written(stateful_set, observed.status);
    }
  }
  observed.now = wall_clock_ms();
  return observed;
}

// It stays the same until its Secret shows. While that is refused, each try would otherwise be a new revision of the
// pods, whose status would bring the next try at once.
std::string Reconciler::fresh_token(const ObjectName& app, bool needed) {
  const std::scoped_lock lock(tokens_mutex_);
  if (needed) return fresh_tokens_.try_emplace(app, random_hex(kTokenBytes)).first->second;
  fresh_tokens_.erase(app);
  return "";
}

std::optional<Admission> Reconciler::admit(const Observed& observed, const Json& as_written, Selection policies,
                                           const SecretCopies& secrets) {
  const ObjectName name = name_of(observed.app);
  Screening screening = screen(observed.app, std::move(policies.governing), options_.require_policy, inspect_topology,
                               options_.api_audiences);
  add_trials(screening, as_written, std::move(policies.trials), inspect_topology);
  if (screening.policy) add_workers_findings(screening, find_workers(name.name, observed.pods, observed.reports));
  const std::string cluster_id = screening.app ? cluster_ids_.id(name, screening.app->kafka.bootstrap_servers) : "";
  std::optional<Admission> admission = ledger_.admit(observed.app, observed.status.tenancy, screening, cluster_id);
  std::optional<ClusterIds::Brokers> to_ask;
  if (screening.app && ledger_.needs_cluster_id(name)) {
    to_ask = ClusterIds::Brokers{
        screening.app->kafka.bootstrap_servers,
        kafka_security(screening.app->kafka, secrets, service_account(*screening.app, own_namespace_))};
  }
  cluster_ids_.track(name, to_ask);
  return admission;
}

void Reconciler::direct_background_work(const Observed& observed, const Actions& actions, const SecretCopies& secrets) {
  const ObjectName name = name_of(observed.app);
  const std::vector<Prober::Target> workers = probe_targets(observed);
  const bool sized_by_load =
      !at(observed.app, "spec.autoscaling").is_null() || !at(observed.app, "spec.recoveryTarget").is_null();
  prober_.track(name, workers, sized_by_load);
  if (actions.orders) prober_.order(name, *actions.orders);
  pacer_.track(name, workers.empty() ? loading_targets(observed) : workers, actions.desired_snapshots);
  waker_.track(name, {.bootstrap_servers = actions.kafka.bootstrap_servers,
                      .security = kafka_security(actions.kafka, secrets, actions.service_account),
                      .topics = actions.watch,
                      .obstacle = missing_secret(actions.kafka, secrets),
                      .application_id = observed.status.application_id});
  rollout_slots_.update(name, actions.rollout_demand, steady_clock_ms());
  ledger_.set_workers(name, actions.workers);
  if (actions.recheck_ms) queue_.add(name, *actions.recheck_ms);
}

// After a failure it decides again, for a status that shows the cause.
void Reconciler::write(const Json& app, Observed& observed, Actions& actions) {
  const auto report = [&](Fault failure) {
    // Each change to the status brings another attempt at once.
    failure.message = stable_message(failure.message, observed.status.condition(api::kReady).message);
    observed.write_failure = std::move(failure);
    actions = reconcile(observed);
  };
  if (std::optional<Fault> failure = writer_.write_children(app, actions.writes)) report(*std::move(failure));
  if (!actions.finalizers) return;
  if (std::optional<Fault> failure = writer_.write_finalizers(app, actions)) {
    observed.finalizers_refused = true;
    report(*std::move(failure));
  }
}

void Reconciler::forget(const ObjectName& name) {
  fresh_token(name, false);
  prober_.track(name, {});
  pacer_.track(name, {}, std::nullopt);
  waker_.track(name, {});
  rollout_slots_.update(name, RolloutDemand::kNone, steady_clock_ms());
  cluster_ids_.track(name, std::nullopt);
  secret_reader_.read(name, {});
  nodes_.read(name, {});
  // A deleted app's workers run on until they have drained, and keep its claim meanwhile.
  if (!cache_.has_pods(name)) ledger_.release(name);
  policy_reporter_.forget(name);
  const SnapshotFacts facts{.obstacle = "this namespace has no StreamApp " + name.name};
  writer_.publish_snapshots(updated_snapshots(cache_.snapshots(name), facts));
}

}  // namespace millrace::op
