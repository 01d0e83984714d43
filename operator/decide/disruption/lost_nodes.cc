#include "operator/decide/disruption/lost_nodes.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>

#include "operator/decide/owned/children.h"
#include "operator/decide/owned/workers.h"
#include "operator/resources/labels.h"

namespace millrace::op {
namespace {

using Displaced = RolloutStatus::Displaced;

constexpr Millis kRemovalMs = 15'000;  // A pod that is still there this long after it was given up will not go.
constexpr Millis kBlameMs = 300'000;   // After this, the node is no longer why a replacement that runs is not ready.

std::optional<Millis> node_lost_since(const Observed& observed, const Json& pod) {
  const auto node = observed.nodes.find(text_at(pod, "spec.nodeName"));
  return node == observed.nodes.end() ? std::nullopt : node->second.not_ready_since;
}

void force_delete(const Json& pod, Actions& actions) {
  if (is_being_deleted(pod) && integer_at(pod, "metadata.deletionGracePeriodSeconds") == 0) return;
  actions.writes.push_back({Write::Verb::kForceDelete, kPods, pod, true});
}

// A Job does not end while one of its pods is terminating. Nothing fences a reset, so its pod is removed only once
// Kubernetes has given it up.
std::optional<Fault> follow_job_pods(const Observed& observed, Actions& actions) {
  std::optional<Fault> fault;
  for (const Json& pod : observed.pods) {
    if (label(pod, kRoleLabel) != "job" || !node_lost_since(observed, pod)) continue;
    const std::string phase = text_at(pod, "status.phase");
    if (is_being_deleted(pod)) {
      force_delete(pod, actions);
    } else if (phase != "Succeeded" && phase != "Failed") {
      fault = {"NodeLost", fmt::format("the node {} is not ready; the Job starts another pod once {} is evicted",
                                       text_at(pod, "spec.nodeName"), name_of(pod).name)};
    }
  }
  return fault;
}

class Follower {
 public:
  Follower(const Observed& observed, std::vector<Worker>& workers, RolloutStatus& rollout, Actions& actions)
      : observed_(observed), workers_(workers), displaced_(rollout.displaced), actions_(actions) {
    if (const Json* set = find_stateful_set(observed)) {
      replicas_ = integer_at(*set, "spec.replicas").value_or(0);
      has_volumes_ = !at(*set, "spec.volumeClaimTemplates").empty();
    }
  }

  NodeLoss decide() && {
    for (Worker& worker : workers_) {
      const Json& pod = pod_of(worker);
      if (const std::optional<Millis> since = node_lost_since(observed_, pod)) {
        follow_lost(worker, pod, *since);
      } else if (has_volumes_ && (worker.evicted || is_kept_by_its_volume(worker))) {
        record(worker, true);
      }
    }
    std::erase_if(displaced_, [&](const Displaced& record) { return is_over(record); });
    for (const Displaced& record : displaced_) follow_replacement(record);
    return std::move(loss_);
  }

 private:
  [[nodiscard]] const Json& pod_of(const Worker& worker) const {
    return *std::ranges::find(observed_.pods, worker.name,
                              [](const Json& pod) { return text_at(pod, "metadata.name"); });
  }

  [[nodiscard]] bool has_finalizers(const Worker& worker) const {
    return !at(pod_of(worker), "metadata.finalizers").empty();
  }

  [[nodiscard]] bool is_among_most_lost(const Worker& worker) const {
    const auto node = observed_.nodes.find(worker.node);
    return node != observed_.nodes.end() && node->second.among_most_lost;
  }

  // A Node that has been deleted is not.
  [[nodiscard]] bool is_ready(const std::string& node_name) const {
    const auto node = observed_.nodes.find(node_name);
    return node != observed_.nodes.end() && !node->second.not_ready_since;
  }

  [[nodiscard]] Worker* worker_named(const std::string& name) const {
    const auto found = std::ranges::find(workers_, name, &Worker::name);
    return found == workers_.end() ? nullptr : &*found;
  }

  [[nodiscard]] std::optional<int> ordinal(const Displaced& record) const {
    return ordinal_of(record.pod, app_name(observed_.app));
  }

  // As after its node was lost or cordoned while the app was stopped. The scheduler's words vary with its version.
  [[nodiscard]] bool is_kept_by_its_volume(const Worker& worker) const {
    if (!worker.fault || worker.fault->reason != "Unschedulable") return false;
    const auto says = [&](const char* words) { return worker.fault->message.find(words) != std::string::npos; };
    return (says("PersistentVolume's node affinity") || says("volume node affinity conflict")) &&
           std::ranges::find(displaced_, worker.name, &Displaced::pod) == displaced_.end();
  }

  Displaced record(const Worker& worker, bool evicted) {
    const Displaced fresh{worker.name, worker.uid, worker.node, evicted, observed_.now};
    const auto found = std::ranges::find(displaced_, worker.name, &Displaced::pod);
    if (found == displaced_.end()) return displaced_.emplace_back(fresh);
    if (found->uid != worker.uid || found->evicted != evicted) *found = fresh;
    return *found;
  }

  void follow_lost(Worker& worker, const Json& pod, Millis node_since) {
    // What its pod last showed is out of date, and says nothing of its version.
    worker.lost = true;
    worker.ready = false;
    worker.fault.reset();
    const Displaced entry = record(worker, false);
    // A pod that tolerates such a node may be put there again, and must not be replaced as fast as that can be done.
    const bool came_later = time_at(pod, "metadata.creationTimestamp").value_or(0) > node_since;
    const Millis wait_ms = worker.awaits_probe || came_later ? kNodeReturnMs : 0;
    const auto& stored = observed_.status.rollout.displaced;
    const bool on_record = std::ranges::find(stored, entry) != stored.end();
    // When it is the control plane that has been cut off, workers run on. Kubernetes then evicts nothing.
    const bool may_be_running = worker.report || is_among_most_lost(worker);
    if (is_among_most_lost(worker)) actions_.recheck_within(kRemovalMs);  // Other nodes' return queues no reconcile.
    const bool is_given_up = !may_be_running && on_record && observed_.now >= entry.since + wait_ms;
    if (worker.stopping || is_given_up) force_delete(pod, actions_);

    const Millis stuck_at = entry.since + kNodeReturnMs + kRemovalMs;
    worker.stranded = observed_.now >= stuck_at;
    for (const Millis due : {entry.since + wait_ms, stuck_at}) {
      if (due > observed_.now) actions_.recheck_within(due - observed_.now);
    }
  }

  [[nodiscard]] bool is_over(const Displaced& record) const {
    const Worker* worker = worker_named(record.pod);
    if (worker == nullptr) {
      // A volume is still where it was when a stopped app starts again.
      const std::optional<int> number = ordinal(record);
      return !number || (*number >= replicas_ && !(has_volumes_ && replicas_ == 0));
    }
    if (worker->lost) return false;
    if (worker->stopping) return worker->uid != record.uid && !has_volumes_;
    const bool has_started = !worker->address.empty() || worker->restarts > 0;
    return worker->ready || (has_started && (record.evicted || observed_.now >= record.since + kBlameMs));
  }

  void follow_replacement(const Displaced& record) {
    Worker* worker = worker_named(record.pod);
    if (worker == nullptr && replicas_ == 0) {
      if (!record.evicted) loss_.stranded.insert(*ordinal(record));
      return;
    }
    const bool is_same_pod = worker != nullptr && worker->uid == record.uid && !record.evicted;
    const bool is_held = is_same_pod && (worker->stranded || (worker->stopping && has_finalizers(*worker)));
    const bool unschedulable = worker != nullptr && worker->fault && worker->fault->reason == "Unschedulable";
    // A volume leaves a lost node after minutes, and a local one never does.
    const bool not_started =
        worker == nullptr || (!is_same_pod && !worker->stopping && worker->address.empty() && !worker->fault);
    const bool lacks_volume = has_volumes_ && (unschedulable || (not_started && !record.evicted));
    if (is_held || lacks_volume) loss_.stranded.insert(*ordinal(record));
    if (worker != nullptr) worker->stranded = is_held || lacks_volume;
    if (record.evicted || loss_.fault) return;
    // Once the node is back, what keeps a replacement from running is something else, such as a cordon.
    if (!is_same_pod && (is_ready(record.node) || (worker != nullptr && worker->stopping))) return;

    std::string message =
        worker != nullptr && worker->lost
            ? fmt::format("the node {} is not ready, so {} is being replaced", record.node, record.pod)
            : fmt::format("{} was lost with the node {}", record.pod, record.node);
    if (is_same_pod && worker->report) {
      message += ". It still answers, so it stays until Kubernetes evicts it";
    } else if (is_same_pod && !worker->stopping && is_among_most_lost(*worker)) {
      message += ". Most nodes are not ready, so it stays until Kubernetes evicts it";
    } else if (is_held) {
      message += ". Its pod does not go, so another stands in for it; see its finalizers, and the operator's log";
    } else if (lacks_volume) {
      message +=
          ". Another pod stands in while it waits for its volume; if the node is gone for good, delete the pod and its "
          "volume claim";
    } else if (!is_same_pod) {
      message += unschedulable ? ", and its replacement finds no node" : ", and its replacement is starting";
    }
    if (unschedulable) message += "\n" + worker->fault->message;
    loss_.fault = {"NodeLost", std::move(message)};
  }

  const Observed& observed_;
  std::vector<Worker>& workers_;
  std::vector<Displaced>& displaced_;
  Actions& actions_;
  std::int64_t replicas_ = 0;
  bool has_volumes_ = false;
  NodeLoss loss_;
};

}  // namespace

std::set<std::string> nodes_to_observe(const Observed& observed) {
  std::set<std::string> names;
  for (const Json& pod : observed.pods) names.insert(text_at(pod, "spec.nodeName"));
  for (const Displaced& record : observed.status.rollout.displaced) names.insert(record.node);
  names.erase("");
  return names;
}

NodeLoss follow_nodes(const Observed& observed, std::vector<Worker>& workers, RolloutStatus& rollout,
                      Actions& actions) {
  NodeLoss loss = Follower(observed, workers, rollout, actions).decide();
  if (std::optional<Fault> fault = follow_job_pods(observed, actions)) loss.fault = std::move(fault);
  return loss;
}

}  // namespace millrace::op
