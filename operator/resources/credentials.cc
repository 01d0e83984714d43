#include "operator/resources/credentials.h"

#include <string>
#include <utility>

#include "common/api/login_rules.h"
#include "operator/resources/topology_secrets.h"

namespace millrace::op {
namespace {

constexpr int kTokenSeconds = 3600;

// Returns its path.
std::string mount(Json& pod, const std::string& name, const char* kind, Json source) {
  std::string path = "/etc/millrace-" + name;
  pod["containers"][0]["volumeMounts"].push_back({{"name", name}, {"mountPath", path}, {"readOnly", true}});
  pod["volumes"].push_back({{"name", name}, {kind, std::move(source)}});
  return path;
}

// Optional, since a pod that waits for a volume gives no reason in its status, while a worker names what it lacks.
std::string mount_secret(Json& pod, const std::string& name, const std::string& secret) {
  return mount(pod, name, "secret", {{"secretName", secret}, {"optional", true}});
}

void add_flag(Json& pod, const std::string& flag, const std::string& value) {
  Json& arguments = pod["containers"][0]["args"];
  arguments.push_back(flag);
  arguments.push_back(value);
}

void add_secret_folder(Json& pod, const std::string& name, const std::string& secret) {
  if (!secret.empty()) add_flag(pod, "--" + name + "-dir", mount_secret(pod, name, secret));
}

void add_account_token(Json& pod, const std::string& server, const std::string& audience) {
  if (audience.empty()) return;
  const Json token = {{"audience", audience}, {"expirationSeconds", kTokenSeconds}, {"path", "token"}};
  const std::string folder =
      mount(pod, server + "-token", "projected", {{"sources", list_of({{"serviceAccountToken", token}})}});
  add_flag(pod, "--" + server + "-token-file", folder + "/token");
}

void add_store_secret(Json& pod, const spec::Snapshots& snapshots) {
  const std::string folder = mount_secret(pod, "store", snapshots.secret_name);
  Json& env = pod["containers"][0]["env"];
  env.push_back({{"name", "MILLRACE_SNAPSHOTS_DIR"}, {"value", folder}});
  if (!snapshots.url.starts_with("s3:")) return;
  for (const char* key : {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}) {
    const Json reference = {{"name", snapshots.secret_name}, {"key", key}};
    env.push_back({{"name", key}, {"valueFrom", {{"secretKeyRef", reference}}}});
  }
  // When the Secret has no ca.crt the file is missing, and counts as not named.
  env.push_back({{"name", "AWS_CA_BUNDLE"}, {"value", folder + "/ca.crt"}});
}

}  // namespace

std::string service_account(const spec::StreamApp& app, const std::string& operator_namespace) {
  if (app.namespace_name == operator_namespace) return "";
  const std::string name = text_at(Json::parse(app.pod_template.spec_json), "serviceAccountName");
  return app.namespace_name + "/" + (name.empty() ? "default" : name);
}

void add_credentials(Json& pod_spec, const spec::StreamApp& app) {
  if (const auto& tls = app.kafka.tls) {
    add_secret_folder(pod_spec, "kafka-tls", tls->secret_name);
    add_secret_folder(pod_spec, "kafka-ca", tls->ca_secret_name);
  }
  if (const auto& sasl = app.kafka.sasl) {
    add_secret_folder(pod_spec, "kafka-sasl", sasl->secret_name);
    add_account_token(pod_spec, "kafka", spec::account_token_audience(*sasl));
  }
  if (app.snapshots && !app.snapshots->secret_name.empty()) add_store_secret(pod_spec, *app.snapshots);
}

void add_registry_credentials(Json& pod_spec, const spec::SchemaRegistry& registry) {
  add_secret_folder(pod_spec, "schema-registry", registry.secret_name);
  if (registry.oauth) add_account_token(pod_spec, "schema-registry", spec::account_token_audience(*registry.oauth));
}

void add_topology_secrets(Json& pod_spec, const Json& app_spec) {
  const std::string folder = "/etc/millrace-secrets";
  int number = 0;
  for (const auto& [secret, use] : topology_secrets(app_spec)) {
    // A Secret's name may be too long for a volume, and have dots.
    mount_secret(pod_spec, "secret-" + std::to_string(++number), secret);
    pod_spec["containers"][0]["volumeMounts"].back()["mountPath"] = folder + "/" + secret;
  }
  if (number > 0) add_flag(pod_spec, "--secrets-dir", folder);
}

}  // namespace millrace::op
