#include "tests/chaos/operator/operator.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "operator/decide/disruption/lost_nodes.h"
#include "operator/decide/reconcile.h"
#include "operator/decide/tenancy/admission.h"
#include "operator/decide/tenancy/defaults.h"
#include "operator/decide/tenancy/policy.h"
#include "operator/observe/topology.h"
#include "operator/resources/children.h"

namespace millrace::op::simulation {
namespace {

Admission admit_alone(const Observed& observed, std::optional<Policy> policy) {
  const Screening screening = screen(observed.app, std::move(policy), false, inspect_topology);
  Claim claim{.application_id = "shop.app", .held = observed.status.tenancy.claimed_brokers};
  if (screening.app) claim.wanted = {screening.app->kafka.bootstrap_servers};
  return admit(screening, {.claim = claim});
}

std::string template_version(const std::vector<Json>& sets) {
  return sets.empty() ? "" : annotation(at(sets.front(), "spec.template"), kVersion);
}

// The first safeguard that both `asked` and `before` have, and `after` lacks.
const char* lost_safeguard(const Json& asked, const Json& before, const Json& after) {
  if (stops_at_errors(asked) && stops_at_errors(before) && !stops_at_errors(after)) return "onError";
  if (!asked.contains("guarantee") && !before.contains("guarantee") && after.contains("guarantee")) return "guarantee";
  for (const char* field : {"kafka.tls", "kafka.sasl"}) {
    const Json& wanted = at(asked, field);
    if (!wanted.is_null() && wanted == at(before, field) && wanted != at(after, field)) return field;
  }
  return nullptr;
}

}  // namespace

void Operator::crash(Millis away_ms) {
  back_at_ = world_.now + away_ms;
  orders_.reset();
  due_ = back_at_;
}

void Operator::lag(Millis for_ms) {
  if (reconciles == 0 || world_.now < back_at_) return;
  lagging_ = static_cast<Cache>(world_.below(static_cast<int>(Cache::kCount)));
  lags_until_ = world_.now + for_ms;
}

Observed Operator::observe() {
  Observed observed;
  observed.app = world_.app;
  observed.status = api::read_status(observed.app);
  observed.app.erase("status");
  read_objects(world_, observed);
  // A cache can only stay at what it last showed if that is recent.
  if (world_.now < lags_until_ && last_.now + 20'000 > world_.now) {
    if (lagging_ == Cache::kApp) std::tie(observed.app, observed.status) = std::tie(last_.app, last_.status);
    if (lagging_ == Cache::kPods) observed.pods = last_.pods;
    if (lagging_ == Cache::kSets) observed.stateful_sets = last_.stateful_sets;
    if (lagging_ == Cache::kConfigMaps) observed.config_maps = last_.config_maps;
    if (lagging_ == Cache::kClaims) observed.volume_claims = last_.volume_claims;
    if (lagging_ == Cache::kNodes) observed.nodes = last_.nodes;
  }
  observed.now = world_.now;
  last_ = observed;
  std::erase_if(observed.nodes,
                [read = nodes_to_observe(observed)](const auto& node) { return !read.contains(node.first); });

  for (const Pod& pod : world_.pods) {
    if (world_.now < back_at_ + kTickMs) break;  // A new leader has yet to ask them.
    observed.reports[pod.uid] = pod.report;
    if (!pod.report) continue;
    observed.loads[pod.uid] = {.draining = pod.drains(), .owned_tasks = static_cast<int>(pod.report->owned_tasks)};
  }
  std::optional<Policy> policy;
  if (!world_.policy.is_null()) policy = select_policies({world_.policy}, {{"metadata", {{"name", "shop"}}}}).governing;
  if (policy) observed.app = with_defaults(std::move(observed.app), *policy);
  observed.admission = admit_alone(observed, std::move(policy));
  for (const char* secret : {"login", "other-login"}) {
    observed.secret_digests[secret] = std::to_string(world_.secret_password);
  }
  observed.inspect_topology = inspect_topology;
  observed.has_rollout_slot = has_rollout_slot;
  observed.default_image = default_image;
  observed.fresh_token = world_.new_uid();
  hide_guard(observed);
  return observed;
}

void Operator::hide_guard(Observed& observed) const {
  if (without_ == Without::kNodes) observed.nodes.clear();
  if (without_ == Without::kStalls) observed.status.rollout.headway.reset();
  if (without_ == Without::kInputFailures) {
    for (Json& pod : observed.pods) {
      const Json::json_pointer words("/status/containerStatuses/0/lastState/terminated/message");
      if (pod.contains(words)) pod[words] = pod[words].get<std::string>().substr(1);
    }
  }
  // The manifest that a failed change went back to then seems to be the one that is asked for.
  if (const RolloutStatus& rollout = observed.status.rollout; without_ == Without::kSafeguards && rollout.held) {
    const Json stable = rollout.stable ? spec_of_version(world_, rollout.stable->release.version) : Json();
    if (stable.is_object()) observed.app["spec"] = stable;
  }
}

void Operator::check_write(const Observed& observed, const Write& write) const {
  if (write.resource == kStatefulSets && write.verb != Write::Verb::kDelete) {
    const Json before = spec_of_version(world_, template_version(observed.stateful_sets));
    const Json after = spec_of_version(world_, template_version({write.object}));
    const char* lost =
        before.is_null() || after.is_null() ? nullptr : lost_safeguard(at(last_.app, "spec"), before, after);
    if (lost != nullptr) throw Violation(fmt::format("the workers are taken back to a weaker {}", lost));
  }
  if (write.resource == kVolumeClaims && write.verb == Write::Verb::kDelete &&
      text_at(write.object, "status.phase") == "Bound") {
    const Json running = spec_of_version(world_, template_version(observed.stateful_sets));
    const std::string name = name_of(write.object).name;
    const auto replaces = [&](const auto& entry) {
      return entry.second.bound && !entry.first.starts_with(name.substr(0, name.find('-') + 1));
    };
    if (at(running, "storage.persistent") == true && std::ranges::none_of(world_.volumes, replaces)) {
      throw Violation("the claim " + name + " is deleted before another is bound");
    }
  }
}

bool Operator::write_children(Observed& observed, Actions& actions) {
  for (Write& write : actions.writes) {
    if (without_ == Without::kBudget && write.resource == kDisruptionBudgets) {
      if (write.verb == Write::Verb::kApply) continue;
      write.object = disruption_budget(observed.app, {.evicts_unready = true});
    }
    if (write.resource.kind == refused_kind) {
      troubled_at = world_.now;
      if (write.optional) continue;
      observed.write_failure = {"WriteRefused", "an admission policy denied the request"};
      actions = reconcile(observed);
      return true;
    }
    const bool fails = world_.now < writes_fail_until && world_.one_in(2);
    if (fails && world_.one_in(2)) return false;
    check_write(observed, write);
    if (carry_out(world_, write) || fails) return false;
  }
  return true;
}

bool Operator::write_status(const Observed& observed, const Status& status) {
  if (world_.now < writes_fail_until && world_.one_in(2)) return false;
  if (at(observed.app, "metadata.resourceVersion") != at(world_.app, "metadata.resourceVersion")) return false;
  Status stored = status;
  if (without_ == Without::kStalls) stored.rollout.headway.reset();
  if (stored == observed.status) return true;
  world_.app["status"] = api::to_json(stored);
  world_.app["metadata"]["resourceVersion"] = world_.new_uid();
  const Condition& ready = status.condition(api::kReady);
  const bool is_news = ready.message != observed.status.condition(api::kReady).message;
  world_.note(is_news ? fmt::format("== {}: {}", ready.reason, ready.message) : "");
  return true;
}

void Operator::pass_on(const WorkerOrders& orders) {
  for (Pod& pod : world_.pods) {
    if (!pod.report) continue;
    pod.told_to_drain = orders.drain.contains(pod.uid);
    const auto wait = orders.successor_wait_ms.find(pod.uid);
    pod.successor_wait_ms = wait == orders.successor_wait_ms.end() ? 0 : wait->second;
  }
}

void Operator::reconcile_once() {
  ++reconciles;
  idle_rounds_ = seen_changes_ == world_.changes ? idle_rounds_ + 1 : 0;
  seen_changes_ = world_.changes;
  Observed observed = observe();
  Actions actions = reconcile(observed);
  if (actions.orders) orders_ = actions.orders;
  const std::optional<Millis> recheck_ms = actions.recheck_ms;
  const bool done = write_children(observed, actions) && (!actions.status || write_status(observed, *actions.status));
  const bool is_behind = world_.now < lags_until_ || world_.now < back_at_ + kTickMs;
  due_.reset();
  if (!done || observed.write_failure || is_behind) {
    due_ = world_.now + (kTickMs << std::min(idle_rounds_, 7));
  } else if (recheck_ms) {
    // Polling that finds nothing is slowed down, or most of a run would go into it.
    due_ = world_.now + std::max(*recheck_ms, kTickMs << std::min(idle_rounds_, 6));
  }
}

void Operator::step() {
  if (world_.now < std::max({back_at_ + kTickMs, lags_until_, writes_fail_until})) troubled_at = world_.now;
  if (world_.now < back_at_) return;
  if (seen_changes_ != world_.changes || (due_ && world_.now >= *due_)) reconcile_once();
  if (orders_) pass_on(*orders_);
}

}  // namespace millrace::op::simulation
