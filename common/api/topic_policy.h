#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/api/topology_description.h"

// The part of a tenant's policy that needs the app's topology, which for a program of the user's own only its workers
// have. It catches mistakes; against a program that means harm, only the broker's ACLs hold.
namespace millrace::api {

struct TopicPolicy {
  std::string name;                   // For messages.
  std::vector<std::string> prefixes;  // Each of the user's topics must start with one. Empty allows any.
  bool operator==(const TopicPolicy&) const = default;
};

// All of them must hold.
using Policies = std::vector<TopicPolicy>;

// Names the topics that are not allowed, with the remedy; or nothing. The app's own topics follow its applicationId.
std::optional<std::string> why_forbidden(const TopologyDescription& description, const Policies& policies);

// The file that `millrace worker --policy` takes.
std::string to_text(const Policies& policies);

// Throws std::invalid_argument for text that is damaged, longer than kMaxTextBytes or of a newer format.
Policies parse_policies(std::string_view text);

}  // namespace millrace::api
