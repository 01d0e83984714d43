#include "common/api/topic_policy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstddef>

#include "common/api/url_rule.h"

namespace millrace::api {
namespace {

using Prefixes = TopicPolicy::Prefixes;

bool starts_with_one(const std::string& topic, const Prefixes& prefixes) {
  return std::ranges::any_of(prefixes, [&](const std::string& prefix) { return topic.starts_with(prefix); });
}

// `doing` and `verb` are, for example, "reading " and "read".
std::optional<std::string> refusal(const std::string& policy, const std::set<std::string>& topics,
                                   const Prefixes& prefixes, std::string_view doing, std::string_view verb) {
  constexpr std::size_t kMostNamed = 5;
  std::vector<std::string_view> forbidden;
  for (const std::string& topic : topics) {
    if (!starts_with_one(topic, prefixes) && forbidden.size() < kMostNamed) forbidden.push_back(topic);
  }
  if (forbidden.empty()) return std::nullopt;
  const std::string remedy = prefixes.empty()
                                 ? "it allows none"
                                 : fmt::format("{} topics that start with {}", verb, fmt::join(prefixes, " or "));
  return fmt::format("policy {} does not allow {}the topic{} {}; {}", policy, doing, forbidden.size() > 1 ? "s" : "",
                     fmt::join(forbidden, ", "), remedy);
}

std::optional<std::string> refused_call(const std::string& policy, const std::set<std::string>& urls,
                                        const Prefixes& allowed) {
  for (const std::string& url : urls) {
    if (std::ranges::any_of(allowed, [&](const std::string& entry) { return is_under(url, entry); })) continue;
    return fmt::format("policy {} does not allow calling {}; {}", policy, url,
                       allowed.empty() ? "its allowed.callUrls has none"
                                       : fmt::format("call a URL under one of: {}", fmt::join(allowed, ", ")));
  }
  return std::nullopt;
}

std::optional<std::string> check(const TopicUse& topics, const TopicPolicy& policy) {
  if (policy.call_urls) {
    if (auto why = refused_call(policy.name, topics.called, *policy.call_urls)) return why;
  }
  if (policy.read_prefixes) {
    if (auto why = refusal(policy.name, topics.read, *policy.read_prefixes, "reading ", "read")) return why;
  }
  if (policy.write_prefixes) {
    if (auto why = refusal(policy.name, topics.written, *policy.write_prefixes, "writing to ", "write to")) return why;
  }
  if (policy.prefixes.empty()) return std::nullopt;
  std::set<std::string> all = topics.read;
  all.insert(topics.written.begin(), topics.written.end());
  return refusal(policy.name, all, policy.prefixes, "", "use");
}

// The shortest names that the policy may allow. Whatever allows those also allows all longer ones.
TopicUse shortest_names(const TopicPolicy& policy) {
  const Prefixes any = policy.prefixes.empty() ? Prefixes{""} : policy.prefixes;
  const Prefixes read = policy.read_prefixes.value_or(any);
  const Prefixes written = policy.write_prefixes.value_or(any);
  const Prefixes called = policy.call_urls.value_or(Prefixes{""});
  return {{read.begin(), read.end()}, {written.begin(), written.end()}, {called.begin(), called.end()}};
}

}  // namespace

std::optional<std::string> why_forbidden(const TopicUse& topics, const Policies& policies) {
  for (const TopicPolicy& policy : policies) {
    if (auto why = check(topics, policy)) return why;
  }
  return std::nullopt;
}

bool allows_all_of(const Policies& wider, const Policies& narrower) {
  const auto is_within = [&](const TopicPolicy& policy) { return !why_forbidden(shortest_names(policy), wider); };
  return is_within({}) || std::ranges::any_of(narrower, is_within);
}

}  // namespace millrace::api
