#include "worker/runtime/topics/matching_topics.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

#include "common/api/internal_names.h"
#include "common/api/topic_pattern.h"
#include "common/base/log.h"
#include "worker/runtime/config/errors.h"

namespace millrace::runtime {
namespace {

// A user's topic may have such a name too.
void tell_what_is_passed_over(const Matches& matches, const std::string& application_id,
                              const std::set<std::string>& topics) {
  constexpr std::size_t kMostNamed = 10;
  for (const auto& [name, found] : matches) {
    const api::TopicPattern pattern(name);
    std::vector<std::string_view> passed;
    for (const std::string& topic : topics) {
      if (api::passes_over(name, topic) && !api::is_internal_topic(topic, application_id) && pattern.matches(topic))
        passed.push_back(topic);
    }
    if (passed.empty()) continue;
    const std::size_t count = passed.size();
    passed.resize(std::min(count, kMostNamed));
    log::warn(
        "{} leaves out {}{}, named like other apps' internal topics; to read such a topic, spell its ending out "
        "in the pattern",
        name, fmt::join(passed, ", "), count > kMostNamed ? fmt::format(" and {} more", count - kMostNamed) : "");
  }
}

}  // namespace

Matches matches_in(const topology::Layout& layout) {
  Matches matches;
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const topology::InputTopic& input : part.inputs) {
      if (!input.pattern.empty()) matches[input.pattern].insert(input.topic);
    }
  }
  return matches;
}

Matches find_matches(const topology::Layout& layout, const std::string& application_id,
                     const std::set<std::string>& topics) {
  Matches matches = matches_in(layout);
  std::map<std::string, std::string> matched_by;
  for (auto& [name, found] : matches) {
    const api::TopicPattern pattern(name);
    found.clear();
    for (const std::string& topic : topics) {
      if (!pattern.matches(topic) || api::is_internal_topic(topic, application_id)) continue;
      if (api::passes_over(name, topic)) continue;
      found.insert(topic);
      const auto [other, is_new] = matched_by.try_emplace(topic, name);
      if (is_new) continue;
      throw TryAgain("PatternsOverlap", fmt::format("topic {} matches both {} and {}, and an app has one offset for "
                                                    "each partition; narrow one pattern, or give both flows the same",
                                                    topic, other->second, name));
    }
    if (found.empty()) {
      throw TryAgain("TopicMissing",
                     fmt::format("no topic that the app may describe matches {}; create one, or correct "
                                 "the pattern, which must match a whole name",
                                 name));
    }
  }
  if (matched_by.size() > api::TopicPattern::kMaxTopics) {
    throw TryAgain("TooManyTopics", fmt::format("the app's patterns match {} topics, and the limit is {}; delete old "
                                                "topics, narrow the patterns, or split the app",
                                                matched_by.size(), api::TopicPattern::kMaxTopics));
  }
  return matches;
}

std::string describe_change(const Matches& before, const Matches& now) {
  for (const auto& [name, topics] : before) {
    for (const std::string& topic : topics) {
      if (now.at(name).contains(topic)) continue;
      return fmt::format("topic {}, which matched {}, was deleted, with any records that had not been read", topic,
                         name);
    }
  }
  for (const auto& [name, topics] : before) {
    for (const std::string& topic : now.at(name)) {
      if (!topics.contains(topic)) return fmt::format("the new topic {} matches {}", topic, name);
    }
  }
  return "";
}

std::shared_ptr<const topology::Graph> with_matching_topics(kafka::ClusterQueries& admin,
                                                            std::shared_ptr<const topology::Graph> graph) {
  const Matches declared = matches_in(graph->layout());
  if (declared.empty()) return graph;
  const std::set<std::string> topics = admin.topic_names();
  tell_what_is_passed_over(declared, graph->options().application_id, topics);
  return graph->reading(find_matches(graph->layout(), graph->options().application_id, topics));
}

void require_same_matches(kafka::ClusterQueries& admin, const topology::Layout& layout,
                          const std::string& application_id) {
  const Matches read = matches_in(layout);
  if (read.empty()) return;
  const std::string change = describe_change(read, find_matches(layout, application_id, admin.topic_names()));
  if (!change.empty()) throw TryAgain("TopicChanged", change);
}

}  // namespace millrace::runtime
