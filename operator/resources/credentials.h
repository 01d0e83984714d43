#pragma once

#include <string>

#include "common/api/spec_types.h"
#include "operator/model/json.h"

// Gives a pod's first container the app's Secrets, and tokens of its service account. They are only named here: the
// kubelet reads them, from the pod's own namespace.
namespace millrace::op {

// NAMESPACE/NAME of the account that the app's pods run as, for the operator to log in as too. Empty in the operator's
// own namespace, where an app could name the operator's account.
std::string service_account(const spec::StreamApp& app, const std::string& operator_namespace);

// For Kafka and the object store, which Jobs need too.
void add_credentials(Json& pod_spec, const spec::StreamApp& app);

void add_registry_credentials(Json& pod_spec, const spec::SchemaRegistry& registry);

// Those of params and `call` steps, for workers alone.
void add_topology_secrets(Json& pod_spec, const Json& app_spec);

}  // namespace millrace::op
