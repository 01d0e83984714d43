#include "common/api/topic_policy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace millrace::api {

std::optional<std::string> why_forbidden(const TopologyDescription& description, const Policies& policies) {
  constexpr std::size_t kMostNamed = 5;
  for (const TopicPolicy& policy : policies) {
    if (policy.prefixes.empty()) continue;
    std::vector<std::string_view> forbidden;
    for (const std::string& topic : description.users_topics) {
      const auto starts_it = [&](const std::string& prefix) { return topic.starts_with(prefix); };
      if (std::ranges::none_of(policy.prefixes, starts_it) && forbidden.size() < kMostNamed) forbidden.push_back(topic);
    }
    if (forbidden.empty()) continue;
    return fmt::format("policy {} does not allow the topic{} {}; use topics that start with {}", policy.name,
                       forbidden.size() > 1 ? "s" : "", fmt::join(forbidden, ", "), fmt::join(policy.prefixes, " or "));
  }
  return std::nullopt;
}

}  // namespace millrace::api
