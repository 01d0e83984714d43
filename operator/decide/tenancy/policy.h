#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/api/stream_app.h"
#include "common/api/topic_policy.h"
#include "operator/model/json.h"
#include "operator/model/tenancy.h"
#include "operator/model/topology.h"

namespace millrace::op {

// The StreamAppPolicies that select a namespace.
struct Selection {
  std::optional<Policy> governing;  // The one of highest priority, and then the first by name.
  std::vector<Policy> trials;       // The others that are in audit mode.
};

Selection select_policies(const std::vector<Json>& policies, const Json& namespace_object);

// What the policy forbids in a valid manifest, a line each. Empty when it may run.
std::string violations(const Policy& policy, const spec::StreamApp& app, InspectTopology inspect);

// Empty when the policy allows any topic, unless the URLs of calls are to be checked too.
api::Policies topic_policies(const Policy& policy, bool with_calls);

// The file for a worker's --policy, since only workers see the topics and calls of a program of the user's own. Empty
// when there is nothing for them to check.
std::string worker_policy(const Policy& policy, bool has_image);

// The addresses of a bootstrap list, spelt one way: in lower case, with a port and without a host's final dot.
std::vector<std::string> broker_addresses(const std::string& bootstrap_servers, int default_port = 9092);

}  // namespace millrace::op
