#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/api/stream_app.h"
#include "operator/kube/json.h"

namespace millrace::op {

// What a field may hold. Without a list, anything; with an empty one, nothing.
using Allowed = std::optional<std::vector<std::string>>;

// A StreamAppPolicy as it applies to one namespace: {namespace} in its texts has been filled in.
struct Policy {
  std::string name;
  Json defaults;
  std::optional<int> max_workers;  // Of all the namespace's apps together.

  Allowed brokers;
  Allowed topic_prefixes;
  Allowed application_id_prefixes;
  Allowed images;
  Allowed service_accounts;
  Allowed priority_classes;
  Allowed snapshot_urls;
  Allowed snapshot_endpoints;
  Allowed schema_registries;
  bool instance_metadata = false;

  Json network_policy;  // Null when apps get none.
};

// Of the StreamAppPolicies that select the Namespace, the one of highest priority, and then the first by name.
std::optional<Policy> governing_policy(const std::vector<Json>& policies, const Json& namespace_object);

// Maps are merged key by key, and anything else that the app sets stands.
Json with_defaults(Json app, const Policy& policy);

// What the policy forbids in a valid manifest, a line each. Empty when it may run.
std::string violations(const Policy& policy, const spec::StreamApp& app);

// The file for a worker's --policy, since only workers see the topics of a program of the user's own. Empty when there
// is nothing for them to check.
std::string worker_policy(const Policy& policy);

// The addresses of a bootstrap list, spelt one way: in lower case, with a port and without a host's final dot.
std::vector<std::string> broker_addresses(const std::string& bootstrap_servers);

}  // namespace millrace::op
