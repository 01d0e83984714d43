#include "operator/resources/pods.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/units.h"
#include "operator/model/encoding.h"
#include "operator/resources/credentials.h"
#include "operator/resources/labels.h"
#include "operator/resources/placement.h"
#include "operator/resources/topology_secrets.h"

namespace millrace::op {
namespace {

constexpr std::string_view kPolicy = "millrace.dev/policy";
constexpr std::string_view kSecretDigests = "millrace.dev/secrets";
constexpr std::string_view kManifestPath = "/etc/millrace/app.yaml";
constexpr std::size_t kMaxObjectName = 253;
constexpr int kUser = 65532;
constexpr int kGraceSeconds = 60;
constexpr int kLastCommitSeconds = 10;

// A worker sizes its caches from the memory limit, so it always gets one.
Json resources(spec::Resources given) {
  if (!given.limits.contains("cpu")) given.requests.emplace("cpu", "100m");
  if (!given.limits.contains("memory")) {
    const std::string& request = given.requests.emplace("memory", "256Mi").first->second;
    given.limits["memory"] = spec::parse_bytes(request) > spec::parse_bytes("512Mi") ? request : "512Mi";
  }
  return {{"requests", given.requests}, {"limits", given.limits}};
}

Json variable(std::string_view name, std::string_view source, Json reference) {
  return {{"name", name}, {"valueFrom", {{source, std::move(reference)}}}};
}

Json http_check(std::string_view path, int period_seconds, int failures) {
  return {{"httpGet", {{"path", path}, {"port", "http"}}},
          {"periodSeconds", period_seconds},
          {"timeoutSeconds", 5},
          {"failureThreshold", failures}};
}

// What the containers of workers and of Jobs have in common.
Json container(const Version& version, const std::string& default_image, Json arguments) {
  return {{"name", "worker"},
          {"image", version.app.image.empty() ? default_image : version.app.image},
          {"args", std::move(arguments)},
          {"env", list_of({{"name", "MILLRACE_LOG_FORMAT"}, {"value", "json"}})},
          {"resources", resources(version.app.resources)},
          {"securityContext",
           {{"allowPrivilegeEscalation", false},
            {"readOnlyRootFilesystem", true},
            {"capabilities", {{"drop", list_of("ALL")}}}}}};
}

Json worker_container(const Json& app, const Version& version, const std::string& default_image) {
  Json worker = container(
      version, default_image,
      Json::array({"worker", kManifestPath, "--state-dir", "/var/lib/millrace", "--listen",
                   fmt::format("0.0.0.0:{}", kWorkerPort), "--advertise", fmt::format("$(POD_IP):{}", kWorkerPort),
                   "--name", "$(POD_NAME)", "--node", "$(NODE_NAME)", "--termination-log", "/dev/termination-log"}));
  Json& env = worker["env"];
  env.push_back(variable("POD_IP", "fieldRef", {{"fieldPath", "status.podIP"}}));
  env.push_back(variable("POD_NAME", "fieldRef", {{"fieldPath", "metadata.name"}}));
  env.push_back(variable("NODE_NAME", "fieldRef", {{"fieldPath", "spec.nodeName"}}));
  env.push_back(variable("MILLRACE_TOKEN", "secretKeyRef", {{"name", token_secret_name(app)}, {"key", "token"}}));
  worker["ports"] = list_of({{"name", "http"}, {"containerPort", kWorkerPort}});
  worker["readinessProbe"] = http_check("/readyz", 1, 3);
  worker["livenessProbe"] = http_check("/healthz", 10, 6);
  worker["volumeMounts"] = list_of({{"name", "state"}, {"mountPath", "/var/lib/millrace"}});
  return worker;
}

void mount(Json& pod, const std::string& name, const std::string& path, const std::string& kind, Json source) {
  Json place = {{"name", name}, {"mountPath", path}};
  if (kind != "emptyDir") place["readOnly"] = true;
  pod["containers"][0]["volumeMounts"].push_back(std::move(place));
  pod["volumes"].push_back({{"name", name}, {kind, std::move(source)}});
}

void add_flag(Json& pod, const std::string& flag, const std::string& value) {
  Json& arguments = pod["containers"][0]["args"];
  arguments.push_back(flag);
  arguments.push_back(value);
}

// The drain ends in time for the worker to commit and leave, since one that is killed must be fenced.
void add_drain_timeout(Json& pod) {
  const int grace = pod.at("terminationGracePeriodSeconds").get<int>();
  add_flag(pod, "--drain-timeout", fmt::format("{}s", std::max(grace - kLastCommitSeconds, grace / 2)));
}

// The policy travels in the pod's own annotation, so that it is no part of a version, and a rollback cannot undo it.
void add_policy(Json& pod_template, const std::string& policy) {
  if (policy.empty()) return;
  pod_template["metadata"]["annotations"][kPolicy] = policy;
  const Json field = {{"fieldPath", fmt::format("metadata.annotations['{}']", kPolicy)}};
  const Json items = list_of({{"path", "policy.json"}, {"fieldRef", field}});
  mount(pod_template["spec"], "policy", "/etc/millrace-policy", "downwardAPI", {{"items", items}});
  add_flag(pod_template["spec"], "--policy", "/etc/millrace-policy/policy.json");
}

// Kubernetes 1.35 copies a node's zone to its pods' labels. Elsewhere the worker waits for the operator's annotation.
void add_zone(Json& pod_template, const std::string& zone_label) {
  if (zone_label.empty()) return;
  pod_template["metadata"]["annotations"][kZone] = "";
  Json& pod = pod_template["spec"];
  const Json field = {{"fieldPath", fmt::format("metadata.annotations['{}']", kZone)}};
  mount(pod, "zone", "/etc/millrace-zone", "downwardAPI",
        {{"items", list_of({{"path", "zone"}, {"fieldRef", field}})}});
  Json& env = pod["containers"][0]["env"];
  env.push_back(variable("ZONE", "fieldRef", {{"fieldPath", fmt::format("metadata.labels['{}']", zone_label)}}));
  env.push_back({{"name", "MILLRACE_ZONE_FILE"}, {"value", "/etc/millrace-zone/zone"}});
  add_flag(pod, "--zone", "$(ZONE)");
}

Json pod_spec(const Json& app, const Version& version, Json only_container) {
  Json pod = {{"terminationGracePeriodSeconds", kGraceSeconds}};
  pod.update(Json::parse(version.app.pod_template.spec_json));
  // Last, so that nothing in the user's template can undo these.
  pod.update({{"automountServiceAccountToken", false},
              {"enableServiceLinks", false},
              {"securityContext",
               {{"runAsNonRoot", true},
                {"runAsUser", kUser},
                {"runAsGroup", kUser},
                {"fsGroup", kUser},
                {"fsGroupChangePolicy", "OnRootMismatch"},
                {"seccompProfile", {{"type", "RuntimeDefault"}}}}},
              {"containers", list_of(std::move(only_container))},
              {"volumes", Json::array()}});
  mount(pod, "manifest", "/etc/millrace", "configMap", {{"name", config_map_name(app, version.id)}});
  mount(pod, "tmp", "/tmp", "emptyDir", {{"sizeLimit", "64Mi"}});
  add_credentials(pod, version.app);
  return pod;
}

// Those that only the command `worker` takes.
void add_worker_secrets(Json& pod, const Version& version, const Json& manifest) {
  if (version.app.schema_registry) add_registry_credentials(pod, *version.app.schema_registry);
  add_topology_secrets(pod, at(manifest, "spec"));
}

Json base_template(const Json& app, const Version& version, const std::string& role, Json only_container) {
  Json labels = {{"app.kubernetes.io/name", "millrace-" + role}, {"app.kubernetes.io/instance", app_name(app)}};
  labels.update(Json(version.app.pod_template.labels));
  labels.update({{kAppLabel, app_name(app)}, {kRoleLabel, role}});
  Json pod = {{"metadata", {{"labels", labels}, {"annotations", version.app.pod_template.annotations}}},
              {"spec", pod_spec(app, version, std::move(only_container))}};
  pod["metadata"]["annotations"][kVersion] = version.id;
  return pod;
}

}  // namespace

std::set<std::string> secrets_named_by(const Json& manifest) {
  std::set<std::string> names;
  for (const char* field : {"spec.kafka.tls.secretName", "spec.kafka.tls.caSecretName", "spec.kafka.sasl.secretName",
                            "spec.snapshots.secretName", "spec.schemaRegistry.secretName"}) {
    names.insert(text_at(manifest, field));
  }
  for (const auto& [name, use] : topology_secrets(at(manifest, "spec"))) names.insert(name);
  // The manifest may be invalid, and these go into a URL's path.
  std::erase_if(names, [](const std::string& name) {
    return name.empty() || name.size() > kMaxObjectName || name.front() == '.' ||
           name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") != std::string::npos;
  });
  return names;
}

Json pod_template(const Json& app, const Version& version, const PodInputs& inputs) {
  Json pod = base_template(app, version, "worker", worker_container(app, version, inputs.default_image));
  add_drain_timeout(pod["spec"]);
  add_policy(pod, inputs.worker_policy);
  const Json manifest = Json::parse(version.manifest, nullptr, false);
  add_worker_secrets(pod["spec"], version, manifest);
  if (const spec::Storage& storage = version.app.storage; !storage.persistent) {
    pod["spec"]["volumes"].push_back({{"name", "state"}, {"emptyDir", {{"sizeLimit", storage.size}}}});
  }
  Json& annotations = pod["metadata"]["annotations"];
  annotations[kLayout] = version.layout;
  // Workers read the token and their Secrets only when they start.
  annotations["millrace.dev/token-hash"] = short_hash(inputs.token);
  Json digests;
  for (const std::string& name : secrets_named_by(manifest)) {
    const auto digest = inputs.secret_digests.find(name);
    if (digest != inputs.secret_digests.end()) digests[name] = digest->second;
  }
  if (!digests.is_null()) annotations[kSecretDigests] = to_text(digests);
  add_placement(pod, inputs.placement);
  pod = with_revision(std::move(pod));

  // Running pods can do without what follows, so it is no part of the revision, and replaces none.
  spread_by_default(pod, {{kAppLabel, app_name(app)}, {kRoleLabel, "worker"}});
  add_zone(pod, inputs.zone_label);
  if (inputs.platform_picks_user) leave_user_to_platform(pod);
  return pod;
}

std::string worker_endpoint(const std::string& address) {
  return fmt::format("{}:{}", address.find(':') == std::string::npos ? address : "[" + address + "]", kWorkerPort);
}

std::string worker_policy_in(const Json& pod_template) { return annotation(pod_template, kPolicy); }

std::map<std::string, std::string> secret_digests_in(const Json& pod_template) {
  const Json written = Json::parse(annotation(pod_template, kSecretDigests), nullptr, false);
  std::map<std::string, std::string> digests;
  if (!written.is_object()) return digests;
  for (const auto& [name, digest] : written.items()) {
    if (digest.is_string()) digests[name] = digest.get<std::string>();
  }
  return digests;
}

Json job_template(const Json& app, const Version& version, const PodInputs& inputs, const std::string& command,
                  const std::vector<std::string>& flags) {
  Json arguments = Json::array({command, kManifestPath, "--termination-log", "/dev/termination-log"});
  for (const std::string& flag : flags) arguments.push_back(flag);
  Json runner = container(version, inputs.default_image, std::move(arguments));
  runner["terminationMessagePolicy"] = "FallbackToLogsOnError";
  Json pod = base_template(app, version, "job", std::move(runner));
  if (command != "cleanup") add_policy(pod, inputs.worker_policy);  // A clean-up does not read the topology.
  if (command == "worker") add_worker_secrets(pod["spec"], version, Json::parse(version.manifest, nullptr, false));
  add_placement(pod, inputs.placement);
  if (inputs.platform_picks_user) leave_user_to_platform(pod);
  pod["spec"]["restartPolicy"] = "Never";
  return pod;
}

}  // namespace millrace::op
