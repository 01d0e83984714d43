#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/api/topology_description.h"

// The part of a tenant's policy that is checked against the topology description. For an app with its own image, only
// the workers have that. The check catches mistakes; only the broker's ACLs stop a malicious program.
namespace millrace::api {

struct TopicPolicy {
  std::string name;                   // For messages.
  std::vector<std::string> prefixes;  // Each of the user's topics must start with one. Empty allows any.
  bool operator==(const TopicPolicy&) const = default;
};

// All of them must hold.
using Policies = std::vector<TopicPolicy>;

// Names the topics that are not allowed, with the remedy; or nothing. Internal topics are not checked.
std::optional<std::string> why_forbidden(const TopologyDescription& description, const Policies& policies);

// The file that `millrace worker --policy` takes.
std::string to_text(const Policies& policies);

// Throws std::invalid_argument for text that is damaged, longer than kMaxTextBytes or of a newer format.
Policies parse_policies(std::string_view text);

}  // namespace millrace::api
