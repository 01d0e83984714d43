#include "operator/decide/tenancy/policy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "common/api/login_rules.h"
#include "common/api/url_rule.h"
#include "operator/decide/tenancy/placement.h"
#include "operator/resources/pods.h"
#include "operator/resources/topology_secrets.h"

namespace millrace::op {
namespace {

using api::is_under;

bool meets(const Json& labels, const Json& requirement) {
  const std::string operation = text_at(requirement, "operator");
  const auto label = labels.find(text_at(requirement, "key"));
  const bool exists = label != labels.end();
  const Json& values = at(requirement, "values");
  const bool listed = exists && std::find(values.begin(), values.end(), *label) != values.end();
  if (operation == "In") return listed;
  if (operation == "NotIn") return !listed;
  return exists == (operation == "Exists");
}

bool selects(const Json& selector, const Json& labels) {
  for (const auto& [key, value] : at(selector, "matchLabels").items()) {
    const auto label = labels.find(key);
    if (label == labels.end() || *label != value) return false;
  }
  const Json& requirements = at(selector, "matchExpressions");
  return std::all_of(requirements.begin(), requirements.end(), [&](const Json& each) { return meets(labels, each); });
}

// A namespace's name has nothing that JSON would escape.
Json fill_in(const Json& spec, const std::string& namespace_name) {
  constexpr std::string_view kPlace = "{namespace}";
  std::string text = to_text(spec);
  for (std::size_t place = text.find(kPlace); place != std::string::npos; place = text.find(kPlace, place)) {
    text.replace(place, kPlace.size(), namespace_name);
  }
  return Json::parse(text);
}

Allowed allowed(const Json& spec, const std::string& field) {
  const Json& list = at(at(spec, "allowed"), field);
  if (!list.is_array()) return std::nullopt;
  std::vector<std::string> texts;
  for (const Json& entry : list) {
    if (entry.is_string()) texts.push_back(entry.get<std::string>());
  }
  return texts;
}

Policy read_policy(const Json& object, const std::string& namespace_name) {
  const Json spec = fill_in(at(object, "spec"), namespace_name);
  Policy policy{.name = text_at(object, "metadata.name"),
                .audits = text_at(spec, "enforcement") == "audit",
                .defaults = at(spec, "defaults"),
                .brokers = allowed(spec, "brokers"),
                .topic_prefixes = allowed(spec, "topicPrefixes"),
                .read_prefixes = allowed(spec, "readPrefixes"),
                .write_prefixes = allowed(spec, "writePrefixes"),
                .application_id_prefixes = allowed(spec, "applicationIdPrefixes"),
                .images = allowed(spec, "images"),
                .service_accounts = allowed(spec, "serviceAccounts"),
                .priority_classes = allowed(spec, "priorityClasses").value_or(std::vector<std::string>()),
                .snapshot_urls = allowed(spec, "snapshotUrls"),
                .snapshot_endpoints = allowed(spec, "snapshotEndpoints"),
                .schema_registries = allowed(spec, "schemaRegistries"),
                .token_urls = allowed(spec, "tokenUrls").value_or(std::vector<std::string>()),
                .token_audiences = allowed(spec, "tokenAudiences").value_or(std::vector<std::string>()),
                .call_urls = allowed(spec, "callUrls").value_or(std::vector<std::string>()),
                .instance_metadata = at(spec, "allowed.instanceMetadata") == true,
                .network_policy = at(spec, "networkPolicy"),
                .placement = at(spec, "placement")};
  if (const std::optional<std::int64_t> quota = integer_at(spec, "maxWorkers")) {
    policy.max_workers = static_cast<int>(std::clamp<std::int64_t>(*quota, 0, std::numeric_limits<int>::max()));
  }
  return policy;
}

using Match = bool (*)(std::string_view value, std::string_view entry);

bool is_same(std::string_view value, std::string_view entry) { return value == entry; }
bool has_prefix(std::string_view value, std::string_view entry) { return value.starts_with(entry); }

bool is_broker(std::string_view value, std::string_view entry) {
  const std::vector<std::string> addresses = broker_addresses(std::string(entry));
  return std::find(addresses.begin(), addresses.end(), value) != addresses.end();
}

bool is_image(std::string_view value, std::string_view entry) {
  return entry.ends_with('*') ? value.starts_with(entry.substr(0, entry.size() - 1)) : value == entry;
}

std::vector<std::string> joined(const Allowed& one, const Allowed& other) {
  std::vector<std::string> all = one.value_or(std::vector<std::string>());
  if (other) all.insert(all.end(), other->begin(), other->end());
  return all;
}

class Inspection {
 public:
  explicit Inspection(const Policy& policy) : policy_(policy) {}

  void check(std::string_view field, const std::string& value, const Allowed& allowed, Match matches,
             std::string_view how = "one of") {
    if (!allowed) return;
    if (std::any_of(allowed->begin(), allowed->end(), [&](const auto& entry) { return matches(value, entry); })) return;
    const std::string remedy =
        allowed->empty() ? "it allows none" : fmt::format("use {}: {}", how, fmt::join(*allowed, ", "));
    forbid(field, value, remedy);
  }

  void forbid(std::string_view field, std::string_view value, std::string_view remedy) {
    lines_.push_back(
        fmt::format("{}: the StreamAppPolicy {} does not allow {}; {}", field, policy_.name, value, remedy));
  }

  void check_snapshots(const spec::Snapshots& snapshots) {
    check("spec.snapshots.url", snapshots.url, policy_.snapshot_urls, is_under, "a place under one of");
    check("spec.snapshots.endpoint", snapshots.endpoint.empty() ? "aws" : snapshots.endpoint,
          policy_.snapshot_endpoints, is_under);
    if (snapshots.instance_metadata && !policy_.instance_metadata) {
      forbid("spec.snapshots.instanceMetadata", "the node's credentials", "name a Secret in spec.snapshots.secretName");
    }
  }

  // The server gets the client's secret, or else the token of the workers' service account.
  void check_oauth(const std::string& field, const spec::OAuth& oauth) {
    if (const std::string audience = spec::account_token_audience(oauth); !audience.empty()) {
      check(field + ".audience", audience, policy_.token_audiences, is_same);
    } else {
      check(field + ".tokenUrl", oauth.token_url, policy_.token_urls, is_under, "a URL under one of");
    }
  }

  void check_login(const spec::KafkaSasl& sasl) {
    constexpr int kKerberosPort = 88;
    if (sasl.oauth) check_oauth("spec.kafka.sasl.oauth", *sasl.oauth);
    if (!sasl.kerberos) return;
    for (const std::string& kdc : broker_addresses(sasl.kerberos->kdc, kKerberosPort)) {
      check("spec.kafka.sasl.kerberos.kdc", kdc, policy_.brokers, is_broker);
    }
  }

  void check_topics(const spec::StreamApp& app, InspectTopology inspect) {
    if (!app.topology) return;
    // Planning a topology takes time, and most have no call.
    const bool may_call = spec::to_json(*app.topology).find("\"call\":") != std::string::npos;
    const api::Policies policies = topic_policies(policy_, may_call);
    if (policies.empty()) return;
    if (const auto why = api::why_forbidden(inspect(app).topics, policies)) lines_.push_back("spec.topology: " + *why);
  }

  // An expression could write such a Secret to a topic, though the tenant may have no right to read it.
  void check_secrets(const spec::StreamApp& app) {
    std::set<std::string> platforms = secrets_named_by({{"spec", policy_.defaults}});
    for (const Json& secret : at(policy_.defaults, "podTemplate.spec.imagePullSecrets")) {
      platforms.insert(text_at(secret, "name"));
    }
    if (platforms.empty()) return;
    for (const auto& [name, use] : topology_secrets(Json::parse(spec::to_json(app.source), nullptr, false))) {
      if (!platforms.contains(name)) continue;
      forbid(use.keys.empty() ? "spec.topology" : "spec.params", "params or calls to read the Secret " + name,
             "its defaults name that one, so use another");
    }
  }

  [[nodiscard]] std::string findings() const { return fmt::format("{}", fmt::join(lines_, "\n")); }

 private:
  const Policy& policy_;
  std::vector<std::string> lines_;
};

}  // namespace

Selection select_policies(const std::vector<Json>& policies, const Json& namespace_object) {
  std::vector<const Json*> selecting;
  for (const Json& policy : policies) {
    if (selects(at(policy, "spec.namespaceSelector"), at(namespace_object, "metadata.labels"))) {
      selecting.push_back(&policy);
    }
  }
  std::ranges::sort(selecting, {}, [](const Json* policy) {
    // An audit must not switch off a policy that is enforced.
    return std::tuple(text_at(*policy, "spec.enforcement") == "audit",
                      -integer_at(*policy, "spec.priority").value_or(0), text_at(*policy, "metadata.name"));
  });
  const std::string namespace_name = text_at(namespace_object, "metadata.name");
  Selection selection;
  for (const Json* policy : selecting) {
    if (!selection.governing) {
      selection.governing = read_policy(*policy, namespace_name);
    } else if (text_at(*policy, "spec.enforcement") == "audit") {
      selection.trials.push_back(read_policy(*policy, namespace_name));
    }
  }
  return selection;
}

std::string violations(const Policy& policy, const spec::StreamApp& app, InspectTopology inspect) {
  Inspection inspection(policy);
  inspection.check("spec.applicationId", app.application_id, policy.application_id_prefixes, has_prefix,
                   "an id that starts with one of");
  for (const std::string& broker : broker_addresses(app.kafka.bootstrap_servers)) {
    inspection.check("spec.kafka.bootstrapServers", broker, policy.brokers, is_broker);
  }
  if (app.kafka.sasl) inspection.check_login(*app.kafka.sasl);
  if (!app.image.empty()) inspection.check("spec.image", app.image, policy.images, is_image);
  const Json pod = Json::parse(app.pod_template.spec_json);
  for (const auto& [field, names] : {std::pair("serviceAccountName", &policy.service_accounts),
                                     std::pair("priorityClassName", &policy.priority_classes)}) {
    const std::string name = text_at(pod, field);
    if (!name.empty()) inspection.check(fmt::format("spec.podTemplate.spec.{}", field), name, *names, is_same);
  }
  for (const PlacementConflict& conflict : placement_conflicts(policy, pod)) {
    inspection.forbid("spec.podTemplate.spec." + conflict.field, conflict.value, conflict.remedy);
  }
  if (app.snapshots) inspection.check_snapshots(*app.snapshots);
  if (app.schema_registry) {
    inspection.check("spec.schemaRegistry.url", app.schema_registry->url, policy.schema_registries, is_under);
    if (app.schema_registry->oauth) inspection.check_oauth("spec.schemaRegistry.oauth", *app.schema_registry->oauth);
  }
  inspection.check_topics(app, inspect);
  inspection.check_secrets(app);
  return inspection.findings();
}

api::Policies topic_policies(const Policy& policy, bool with_calls) {
  api::TopicPolicy limits{policy.name, policy.topic_prefixes.value_or(std::vector<std::string>())};
  if (policy.read_prefixes || policy.write_prefixes) {
    limits.read_prefixes = joined(policy.topic_prefixes, policy.read_prefixes);
    limits.write_prefixes = joined(policy.topic_prefixes, policy.write_prefixes);
    limits.prefixes = joined(limits.read_prefixes, policy.write_prefixes);
  }
  if (with_calls) limits.call_urls = policy.call_urls;
  return policy.topic_prefixes || limits.read_prefixes || limits.call_urls ? api::Policies{limits} : api::Policies();
}

std::string worker_policy(const Policy& policy, bool has_image) {
  const api::Policies policies = topic_policies(policy, has_image);
  return policy.audits || policies.empty() ? "" : api::to_text(policies);
}

std::vector<std::string> broker_addresses(const std::string& bootstrap_servers, int default_port) {
  std::vector<std::string> addresses;
  for (std::size_t start = 0; start < bootstrap_servers.size();) {
    const std::size_t end = std::min(bootstrap_servers.find(',', start), bootstrap_servers.size());
    std::string host;
    for (const unsigned char c : bootstrap_servers.substr(start, end - start)) {
      if (c != ' ') host += static_cast<char>(std::tolower(c));
    }
    start = end + 1;
    std::string port = fmt::format(":{}", default_port);
    if (const std::size_t colon = host.rfind(':'); colon != std::string::npos && !host.ends_with(']')) {
      port = host.substr(colon);
      host.resize(colon);
    }
    if (host.ends_with('.')) host.pop_back();
    if (!host.empty()) addresses.push_back(host + port);
  }
  return addresses;
}

}  // namespace millrace::op
