#include <fmt/format.h>

#include <string>
#include <string_view>

#include "common/api/topic_pattern.h"
#include "worker/plan/names.h"
#include "worker/plan/passes.h"

namespace millrace::topology {
namespace {

void check_pattern(const LogicalPlan& plan, const Origin& at, const std::string& name) {
  const api::TopicPattern pattern(name);
  const auto refuse_match = [&](std::string_view topic, std::string_view what, std::string_view remedy) {
    if (topic.empty() || !pattern.matches(topic)) return;
    throw BuildError(at, fmt::format("its pattern matches {}, {}", topic, what),
                     fmt::format("narrow the pattern, or {}", remedy));
  };
  refuse_match(plan.options.on_error.dead_letter_topic, "so its dead letters would come back for ever",
               "send them to another topic");
  for (const Node& node : plan.nodes) {
    if (node.is<steps::WriteTopic>()) {
      refuse_match(node.topic_written(), fmt::format("which {} writes", place_of(node.at)), "write to another topic");
    }
    const auto* read = node.as<steps::ReadTopics>();
    if (read == nullptr || !read->source.topic_pattern.empty()) continue;
    // The app's group has one offset for each partition.
    for (const std::string& topic : read->source.topics) {
      refuse_match(topic, fmt::format("which flow {} reads by name", node.at.flow),
                   fmt::format("start that flow `from` this one, with `filter: topic == '{}'`", topic));
    }
  }
}

}  // namespace

LogicalPlan check_patterns(LogicalPlan plan) {
  for (const Node& node : plan.nodes) {
    const auto* read = node.as<steps::ReadTopics>();
    if (read != nullptr && !read->source.topic_pattern.empty())
      check_pattern(plan, node.at, read->source.topic_pattern);
  }
  return plan;
}

}  // namespace millrace::topology
