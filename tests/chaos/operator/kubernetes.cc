// Kubernetes' controllers, scheduler and kubelets, as far as an app's pods meet them.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "operator/decide/rollout/preflight.h"
#include "operator/resources/compare.h"
#include "operator/resources/labels.h"
#include "tests/chaos/operator/world.h"

namespace millrace::op::simulation {
namespace {

constexpr Millis kNodeGraceMs = 50'000;
constexpr Millis kTolerationMs = 300'000;
constexpr Millis kForceDetachMs = 360'000;
constexpr Millis kStartMs = 4000;
constexpr Millis kProvisionMs = 4000;
constexpr Millis kJobMs = 10'000;
constexpr Millis kStaleMs = 30'000;  // The operator cannot know of a pod that is made within this long of its write.

void set_ready(World& world, Pod& pod, bool ready) {
  if (std::exchange(pod.ready, ready) == ready) return;
  pod.ready_changed = world.now;
  world.note(pod.name + (ready ? " is ready" : " is not ready"));
}

void terminate(World& world, Pod& pod, const char* why) {
  if (pod.deleted_at) return;
  pod.deleted_at = world.now;
  world.note(pod.name + why);
}

void control_nodes(World& world) {
  for (int number = 0; number < kNodeCount; ++number) {
    SimulatedNode& node = world.nodes.at(number);
    const bool is_lost = !node.kubelet_runs && world.now >= node.silent_since + kNodeGraceMs;
    if (is_lost != node.not_ready_since.has_value()) {
      node.not_ready_since = is_lost ? std::optional(world.now) : std::nullopt;
      world.note(fmt::format("node-{} is {}", number, is_lost ? "not ready" : "ready"));
    }
    for (Pod& pod : world.pods) {
      if (!is_lost || pod.node != number) continue;
      set_ready(world, pod, false);
      if (pod.deleted_at || world.now < *node.not_ready_since + kTolerationMs) continue;
      pod.evicted = true;
      terminate(world, pod, " tolerates its node no longer");
    }
  }
}

Pod new_pod(World& world, const std::string& name, const Json& pod_template) {
  Pod pod{.name = name,
          .uid = world.new_uid(),
          .object = pod_template,
          .spec = spec_of_version(world, annotation(pod_template, kVersion)),
          .layout = annotation(pod_template, kLayout),
          .created = world.now,
          .ready_changed = world.now};
  pod.object["metadata"].update(
      {{"name", name}, {"namespace", "shop"}, {"uid", pod.uid}, {"creationTimestamp", format_time(world.now)}});
  world.note(fmt::format("{} is made, with version {}", name, annotation(pod_template, kVersion)));
  return pod;
}

void check_company(const World& world, const Pod& pod) {
  for (const Pod& other : world.pods) {
    const bool is_known = other.created + kStaleMs < world.template_written_at;
    if (other.ordinal < 0 || !other.member || !world.nodes.at(other.node).kubelet_runs || !is_known) continue;
    if (other.layout != pod.layout) throw Violation(pod.name + " starts beside a worker with other tasks");
    if (pod.stops_at_errors && !other.stops_at_errors)
      throw Violation(pod.name + " starts beside one that skips errors");
  }
}

void refuse_pod(World& world, const Json& set) {
  if (!world.warnings.empty() && world.now < *time_at(world.warnings.back(), "lastTimestamp") + 120'000) return;
  world.warnings = {{{"reason", "FailedCreate"},
                     {"message", "pods is forbidden: exceeded quota: pods"},
                     {"lastTimestamp", format_time(world.now)},
                     {"involvedObject", {{"name", "app"}, {"uid", at(set, "metadata.uid")}}}}};
  world.note("a quota refuses a pod");
}

void make_worker(World& world, const Json& set, int ordinal) {
  world.broken_at = world.refuses_pods ? world.now : world.broken_at;
  if (world.refuses_pods) return refuse_pod(world, set);
  const std::string name = fmt::format("app-{}", ordinal);
  std::string claim;
  for (const Json& claim_template : at(set, "spec.volumeClaimTemplates")) {
    claim = text_at(claim_template, "metadata.name") + "-" + name;
    const auto [volume, is_new] = world.volumes.try_emplace(claim, Volume{claim_template});
    if (volume->second.deleted) return;
    if (!is_new) continue;
    volume->second.changed_at = world.now;
    volume->second.claim["metadata"] = {{"name", claim},
                                        {"namespace", "shop"},
                                        {"uid", world.new_uid()},
                                        {"creationTimestamp", format_time(world.now)}};
  }
  Pod pod = new_pod(world, name, at(set, "spec.template"));
  if (pod.spec.is_null()) throw Violation("the manifest of " + name + " has been deleted");
  pod.ordinal = ordinal;
  pod.claim = claim;
  pod.defect = defect_of(pod.spec);
  pod.stops_at_errors = stops_at_errors(pod.spec);
  pod.logs_in = !at(pod.spec, "kafka.sasl").is_null();
  check_company(world, pod);
  world.pods.push_back(std::move(pod));
}

void finish_deletion(World& world) {
  if (std::ranges::any_of(world.pods, [](const Pod& pod) { return pod.ordinal >= 0; })) return;
  for (auto& [name, volume] : world.volumes) {
    if (is_owned_by(volume.claim, world.app)) continue;
    if (volume.bound && !volume.deleted && volume.changed_at + kStaleMs < world.template_written_at) {
      throw Violation("the claim " + name + " goes with its StatefulSet");
    }
    volume.deleted = true;
  }
  world.objects[kStatefulSets.kind].clear();
  world.set_is_going = false;
  world.note("the StatefulSet is gone");
}

void control_stateful_set(World& world) {
  auto& sets = world.objects[kStatefulSets.kind];
  if (sets.empty()) return;
  Json& set = sets.begin()->second;
  if (std::exchange(world.set_changed, false)) {
    world.set_is_going = is_being_deleted(set);
    world.replicas = world.set_is_going ? 0 : static_cast<int>(*integer_at(set, "spec.replicas"));
    set["status"]["observedGeneration"] = at(set, "metadata.generation");
    world.note("");
  }
  for (Pod& pod : world.pods) {
    if (pod.ordinal >= world.replicas) terminate(world, pod, " is one too many");
  }
  if (world.set_is_going) return finish_deletion(world);
  for (int ordinal = 0; ordinal < world.replicas; ++ordinal) {
    if (std::ranges::find(world.pods, ordinal, &Pod::ordinal) == world.pods.end()) make_worker(world, set, ordinal);
  }
}

void control_jobs(World& world) {
  auto& jobs = world.objects[kJobs.kind];
  for (Pod& pod : world.pods) {
    const auto owns = [&](const auto& job) { return text_at(job.second, "metadata.uid") == pod.job_uid; };
    if (pod.ordinal < 0 && std::ranges::none_of(jobs, owns)) terminate(world, pod, " has lost its Job");
  }
  for (auto& [name, job] : jobs) {
    const std::string uid = text_at(job, "metadata.uid");
    const auto is_at_work = [&](const Pod& pod) { return pod.job_uid == uid && (!pod.deleted_at || pod.succeeded); };
    if (std::ranges::any_of(world.pods, is_at_work)) continue;
    if (!is_preflight(job) && std::ranges::any_of(world.pods, [](const Pod& pod) { return pod.member; })) continue;
    Pod& pod = world.pods.emplace_back(new_pod(world, name + "-x" + world.new_uid(), at(job, "spec.template")));
    pod.job_uid = uid;
    pod.object["metadata"]["ownerReferences"] = list_of({{"uid", uid}});
  }
}

const Json* class_of(const World& world, const Volume& volume) {
  const std::string name = text_at(volume.claim, "spec.storageClassName");
  return find_object(world, kStorageClasses, name.empty() ? "growing" : name);
}

bool waits_for_a_pod(const Json& storage_class) { return at(storage_class, "volumeBindingMode") != "Immediate"; }

void provision(World& world) {
  const auto is_free = [&](const auto& entry) {
    return entry.second.deleted && std::ranges::find(world.pods, entry.first, &Pod::claim) == world.pods.end();
  };
  if (std::erase_if(world.volumes, is_free) > 0) world.note("a claim is gone");
  for (auto& [name, volume] : world.volumes) {
    if (volume.settled || world.now < volume.changed_at + kProvisionMs) continue;
    const Json* storage_class = class_of(world, volume);
    volume.settled = true;
    if (storage_class == nullptr || (waits_for_a_pod(*storage_class) && volume.node < 0)) continue;
    const Json size = at(volume.claim, "spec.resources.requests.storage");
    if (volume.bound && size != at(volume.claim, "status.capacity.storage") &&
        at(*storage_class, "allowVolumeExpansion") != true) {
      throw Violation("the claim " + name + " is resized, which its class forbids");
    }
    volume.bound = true;
    volume.claim["spec"]["storageClassName"] = at(*storage_class, "metadata.name");
    volume.claim["status"] = {{"phase", "Bound"}, {"capacity", {{"storage", size}}}};
    world.note(fmt::format("{} is bound, with {}", name, to_text(size)));
  }
}

// Returns why not.
std::string schedule(World& world, Pod& pod) {
  if (pod.defect == Defect::kFitsNoNode) return "Insufficient cpu";
  Volume* volume = pod.claim.empty() ? nullptr : &world.volumes.at(pod.claim);
  if (volume != nullptr && !volume->bound) {
    const Json* storage_class = class_of(world, *volume);
    if (storage_class == nullptr || !waits_for_a_pod(*storage_class)) return "pod has unbound immediate claims";
  }
  const bool is_tied = volume != nullptr && volume->node >= 0 && world.volumes_are_local;
  std::vector<int> open;
  for (int number = 0; number < kNodeCount; ++number) {
    const SimulatedNode& node = world.nodes.at(number);
    if (!node.not_ready_since && !node.cordoned && (!is_tied || volume->node == number)) open.push_back(number);
  }
  if (open.empty()) return "1 node(s) didn't match PersistentVolume's node affinity";
  pod.node = open.at(world.below(static_cast<int>(open.size())));
  pod.starts_at = world.now + kStartMs;
  if (volume != nullptr) {
    if (volume->node >= 0 && !world.nodes.at(volume->node).kubelet_runs) pod.starts_at += kForceDetachMs;
    volume->node = pod.node;
    volume->settled = false;
  }
  world.note(fmt::format("{} is put on node-{}", pod.name, pod.node));
  return "";
}

void run_kubelet(World& world, Pod& pod) {
  const bool may_start = !pod.running && !pod.succeeded && !pod.deleted_at && pod.defect != Defect::kNoImage;
  if (may_start && world.now >= pod.starts_at && (pod.claim.empty() || world.volumes.at(pod.claim).bound)) {
    pod.restarts += pod.last_words.empty() ? 0 : 1;
    pod.running = true;
    pod.starts_at = world.now;
    pod.password = world.secret_password;
    world.note("");
  }
  if (pod.ordinal < 0 && pod.running && world.now >= pod.starts_at + kJobMs) {
    pod.running = false;
    pod.succeeded = true;
    world.note(pod.name + " has succeeded");
  }
  if (pod.running && pod.deleted_at && world.now > *pod.deleted_at + kTickMs && may_exit(world, pod)) {
    pod.running = pod.member = false;
    world.note("");
  }
  set_ready(world, pod, pod.member && !is_warming_up(world, pod));
}

bool is_gone(const World& world, const Pod& pod) {
  if (!pod.deleted_at || pod.has_finalizer) return false;
  return pod.forced || pod.node < 0 || (!pod.running && world.nodes.at(pod.node).kubelet_runs);
}

}  // namespace

void step_kubernetes(World& world) {
  control_nodes(world);
  for (Pod& pod : world.pods) {
    if (pod.node < 0 && !pod.deleted_at) {
      const std::string why_not = schedule(world, pod);
      if (std::exchange(pod.unschedulable, why_not) != why_not)
        world.note(why_not.empty() ? "" : pod.name + ": " + why_not);
    } else if (pod.node >= 0 && world.nodes.at(pod.node).kubelet_runs) {
      run_kubelet(world, pod);
    }
    const bool fails = !pod.last_words.empty() || !pod.unschedulable.empty() || (pod.report && pod.report->problem) ||
                       pod.defect != Defect::kNone || pod.has_finalizer ||
                       (pod.node >= 0 && !world.nodes.at(pod.node).kubelet_runs);
    if (!pod.ready && (fails || world.now > pod.ready_changed + 300'000 || pod.starts_at > world.now + kStartMs)) {
      world.broken_at = world.now;
    }
  }
  if (std::erase_if(world.pods, [&](const Pod& pod) { return is_gone(world, pod); }) > 0) world.note("a pod is gone");
  control_stateful_set(world);
  control_jobs(world);
  provision(world);
}

}  // namespace millrace::op::simulation
