#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/api/stream_app.h"
#include "operator/model/json.h"
#include "operator/model/tenancy.h"
#include "operator/model/topology.h"

namespace millrace::op {

// Of the StreamAppPolicies that select the Namespace, the one of highest priority, and then the first by name.
std::optional<Policy> governing_policy(const std::vector<Json>& policies, const Json& namespace_object);

// Maps are merged key by key, and anything else that the app sets stands.
Json with_defaults(Json app, const Policy& policy);

// What the policy forbids in a valid manifest, a line each. Empty when it may run.
std::string violations(const Policy& policy, const spec::StreamApp& app, InspectTopology inspect);

// The file for a worker's --policy, since only workers see the topics of a program of the user's own. Empty when there
// is nothing for them to check.
std::string worker_policy(const Policy& policy);

// The addresses of a bootstrap list, spelt one way: in lower case, with a port and without a host's final dot.
std::vector<std::string> broker_addresses(const std::string& bootstrap_servers);

}  // namespace millrace::op
