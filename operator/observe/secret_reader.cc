#include "operator/observe/secret_reader.h"

#include <algorithm>
#include <utility>

#include "common/api/reader.h"
#include "common/base/log.h"
#include "operator/kube/watcher.h"
#include "operator/model/encoding.h"
#include "operator/resources/children.h"
#include "operator/resources/compare.h"
#include "operator/resources/pods.h"
#include "operator/resources/topology_secrets.h"

namespace millrace::op {
namespace {

constexpr int kThreads = 2;

kafka::SecretData data_of(const SecretCopies& secrets, const std::string& name) {
  const auto found = secrets.find(name);
  return found == secrets.end() ? kafka::SecretData() : found->second->data;
}

bool is_read(const Json& manifest, const std::string& name, const std::string& key) {
  const auto named_by = [&](const char* field) { return text_at(manifest, field) == name; };
  const auto is_one_of = [&](const spec::Words& keys) { return std::ranges::count(keys, key) > 0; };
  const bool authority = identity::is_authority_key(key);
  if (named_by("spec.kafka.tls.caSecretName") && authority) return true;
  if (named_by("spec.kafka.tls.secretName") &&
      (authority ? text_at(manifest, "spec.kafka.tls.caSecretName").empty()
                 : is_one_of({"tls.crt", "tls.key", "user.crt", "user.key"}))) {
    return true;
  }
  if (named_by("spec.kafka.sasl.secretName") &&
      kafka::is_sasl_key(text_at(manifest, "spec.kafka.sasl.mechanism"), key)) {
    return true;
  }
  if (named_by("spec.schemaRegistry.secretName")) {
    const bool oauth = !at(manifest, "spec.schemaRegistry.oauth").is_null();
    if (authority || is_one_of({"tls.crt", "tls.key"})) return true;
    if (oauth ? is_one_of({"clientId", "clientSecret"}) : is_one_of({"username", "password"})) return true;
  }
  if (!named_by("spec.snapshots.secretName")) return false;
  if (text_at(manifest, "spec.snapshots.url").starts_with("azure:")) return authority || key.starts_with("AZURE_");
  return authority || is_one_of({"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"});
}

bool is_read(const SecretUse& use, const std::string& key) {
  const spec::Words of_calls = {"token", "username", "password", "tls.crt", "tls.key"};
  return use.keys.contains(key) ||
         (use.by_call && (identity::is_authority_key(key) || std::ranges::count(of_calls, key) > 0));
}

// The app's own first, and then those of its earlier versions.
void for_each_manifest(const Observed& observed, const std::function<void(const Json&)>& visit) {
  visit(observed.app);
  for (const Json& config_map : observed.config_maps) {
    if (is_owned_by(config_map, observed.app)) visit(manifest_in(config_map));
  }
}

}  // namespace

SecretCopy copy_secret(const Json& secret) {
  SecretCopy copy{.uid = text_at(secret, "metadata.uid")};
  for (const auto& [key, value] : at(secret, "data").items()) {
    if (identity::is_known_key(key) && value.is_string()) {
      copy.data[key] = from_base64(value.get<std::string>()).value_or("");
    } else if (value.is_string()) {
      copy.hashes[key] = short_hash(value.get<std::string>());
    }
  }
  return copy;
}

std::string secret_digest(const Json& manifest, const std::string& name, const SecretCopy& secret) {
  const SecretUse use = topology_secrets(at(manifest, "spec"))[name];
  Json read;
  for (const auto& [key, value] : secret.data) {
    if (is_read(manifest, name, key) || is_read(use, key)) read[key] = to_base64(value);
  }
  for (const auto& [key, hash] : secret.hashes) {
    if (is_read(use, key)) read[key] = hash;
  }
  // Without the uid, whoever sees a pod could try passwords against its digest.
  return short_hash(secret.uid + to_text(read));
}

kafka::Security kafka_security(const spec::Kafka& kafka, const SecretCopies& secrets, std::string account) {
  kafka::Security security{.account = std::move(account)};
  if (kafka.tls) {
    security.tls = data_of(secrets, kafka.tls->secret_name);
    if (!kafka.tls->ca_secret_name.empty()) security.authority = data_of(secrets, kafka.tls->ca_secret_name);
  }
  if (kafka.sasl) {
    kafka::set_sasl(security, *kafka.sasl);
    security.sasl = data_of(secrets, kafka.sasl->secret_name);
  }
  return security;
}

std::string missing_secret(const spec::Kafka& kafka, const SecretCopies& secrets) {
  const spec::KafkaTls tls = kafka.tls.value_or(spec::KafkaTls());
  for (const std::string& name : {tls.secret_name, tls.ca_secret_name, kafka.sasl ? kafka.sasl->secret_name : ""}) {
    if (!name.empty() && !secrets.contains(name)) return "the Secret " + name + " does not exist in this namespace";
  }
  return "";
}

std::set<std::string> needed_secrets(const Observed& observed) {
  std::set<std::string> names;
  for_each_manifest(observed, [&](const Json& manifest) { names.merge(secrets_named_by(manifest)); });
  return names;
}

std::map<std::string, std::string> secret_digests(const Observed& observed, const SecretCopies& secrets) {
  std::map<std::string, std::string> digests;
  const auto add = [&](const Json& manifest) {
    for (const std::string& name : secrets_named_by(manifest)) {
      const auto secret = secrets.find(name);
      if (secret != secrets.end() && !digests.contains(name))
        digests[name] = secret_digest(manifest, name, *secret->second);
    }
  };
  if (!secrets.empty()) for_each_manifest(observed, add);
  for (const Json& stateful_set : observed.stateful_sets) {
    digests.merge(secret_digests_in(at(stateful_set, "spec.template")));
  }
  return digests;
}

void SecretReader::start(const std::vector<std::string>& namespaces, const std::stop_token& stop,
                         std::vector<std::jthread>& threads) {
  for (const std::string& name : namespaces.empty() ? std::vector<std::string>{""} : namespaces) {
    threads.emplace_back(
        [this, name, stop] { watch({.resource = kSecrets, .metadata_only = true, .namespace_name = name}, stop); });
  }
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([this, stop] {
      while (const std::optional<ObjectName> secret = queue_.take(stop)) queue_.finish(*secret, fetch(*secret));
    });
  }
}

std::optional<SecretCopies> SecretReader::read(const ObjectName& app, const std::set<std::string>& names) {
  const std::scoped_lock lock(mutex_);
  if (const auto before = names_by_app_.extract(app)) {
    for (const std::string& name : before.mapped()) {
      if (names.contains(name)) continue;
      const auto entry = secrets_.find({app.namespace_name, name});
      entry->second.apps.erase(app);
      if (entry->second.apps.empty()) secrets_.erase(entry);
    }
  }
  if (!names.empty()) names_by_app_[app] = names;

  SecretCopies copies;
  bool complete = true;
  for (const std::string& name : names) {
    const auto [entry, is_new] = secrets_.try_emplace({app.namespace_name, name});
    if (is_new) queue_.add(entry->first);
    entry->second.apps.insert(app);
    complete = complete && entry->second.looked_up;
    if (entry->second.copy) copies[name] = entry->second.copy;
  }
  return complete ? std::optional(std::move(copies)) : std::nullopt;
}

void SecretReader::watch(const Query& query, const std::stop_token& stop) {
  const auto catch_up = [&] {
    std::string version = api_.current_version(query);
    const std::scoped_lock lock(mutex_);
    for (const auto& [name, entry] : secrets_) {
      if (query.namespace_name.empty() || name.namespace_name == query.namespace_name) queue_.add(name);
    }
    return version;
  };
  follow(api_, query, stop, catch_up, [&](const std::string&, const Json& object) {
    const ObjectName name = name_of(object);
    const std::scoped_lock lock(mutex_);
    if (secrets_.contains(name)) queue_.add(name);
  });
}

bool SecretReader::fetch(const ObjectName& secret) {
  std::shared_ptr<const SecretCopy> copy;
  try {
    if (const std::optional<Json> object = api_.get(kSecrets, secret)) {
      copy = std::make_shared<const SecretCopy>(copy_secret(*object));
    }
  } catch (const std::exception& error) {
    log::warn("reading the Secret {}: {}", secret.to_string(), error.what());
    queue_.hold(secret, retry_after_ms(error));
    return false;
  }
  const std::scoped_lock lock(mutex_);
  const auto found = secrets_.find(secret);
  if (found == secrets_.end()) return true;
  Entry& entry = found->second;
  if (entry.looked_up && (entry.copy && copy ? *entry.copy == *copy : entry.copy == copy)) return true;
  entry.looked_up = true;
  entry.copy = std::move(copy);
  for (const ObjectName& app : entry.apps) on_change_(app);
  return true;
}

}  // namespace millrace::op
