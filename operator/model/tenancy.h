#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "operator/model/json.h"
#include "operator/model/message.h"
#include "operator/model/resource.h"
#include "operator/model/status.h"

namespace millrace::op {

// The values that a field may have. Without a list, any; with an empty one, none.
using Allowed = std::optional<std::vector<std::string>>;

// A StreamAppPolicy as it applies to one namespace: {namespace} in its texts has been filled in.
struct Policy {
  std::string name;
  bool audits = false;  // It reports breaches, and stops nothing.
  Json defaults;
  std::optional<int> max_workers;  // Of all the namespace's apps together.

  Allowed brokers;
  Allowed topic_prefixes;
  Allowed read_prefixes;
  Allowed write_prefixes;
  Allowed application_id_prefixes;
  Allowed images;
  Allowed service_accounts;
  Allowed priority_classes;
  Allowed snapshot_urls;
  Allowed snapshot_endpoints;
  Allowed schema_registries;
  Allowed token_urls;
  Allowed token_audiences;
  Allowed call_urls;
  bool instance_metadata = false;

  Json network_policy;  // Null when apps get none.
  Json placement;       // Null when apps may run anywhere.
};

// What an app does that policies forbid, a line each, by the policy's name. Empty for one that it keeps to.
using Breaches = std::map<std::string, std::string>;

// An app's claim to its applicationId on a Kafka cluster.
struct Claim {
  ObjectName app;
  std::string created;  // As Kubernetes writes a time, which sorts.
  std::string application_id;
  std::set<std::string> wanted;  // The brokers of its manifest. None when the manifest may not run.
  std::set<std::string> held;  // The brokers it was granted. It keeps them until it is deleted, as it does its topics.
  std::string cluster_id;      // Of the `wanted` brokers, if they were asked and have answered.

  bool operator==(const Claim&) const = default;
};

// What an app may do, given its policy and the other apps. A default one restricts nothing.
struct Admission {
  // Why the app's present manifest must not run: PolicyViolation, NoPolicy or ApplicationIdTaken. An earlier version
  // may go on if `may_run` says so. Nothing else may reach Kafka or the object store in the app's name, be it a worker,
  // a Job or the operator.
  std::optional<Fault> refusal;

  std::optional<int> worker_limit;  // The most workers that the quota leaves it, which may be 0.
  std::string quota_note;           // The quota and who uses it, for messages about the limit.
  std::string worker_policy;        // For PodInputs.
  TenancyStatus status;             // If this is empty, the stored one is kept.

  Breaches breaches;  // Of its own policy, and of the others in audit mode that select its namespace.
  std::optional<Policy> policy;
  std::optional<Claim> claim;              // With what it holds from now on.
  std::vector<std::string> api_audiences;  // No version may ask for a token with one of these.
};

}  // namespace millrace::op
