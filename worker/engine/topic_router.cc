#include "worker/engine/topic_router.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/api/internal_names.h"
#include "common/base/text.h"
#include "worker/plan/names.h"
#include "worker/value/json.h"

namespace millrace::topology {

TopicRouter::TopicRouter(const LogicalPlan& plan, const Route& route)
    : route_(route), application_id_(plan.options.application_id) {
  for (const GlobalSource& global : plan.globals) inputs_.insert(global.source.topics.front());
  for (const Node& node : plan.nodes) {
    const auto* read = node.as<steps::ReadTopics>();
    if (read == nullptr) continue;
    if (read->source.topic_pattern.empty()) {
      inputs_.insert(read->source.topics.begin(), read->source.topics.end());
    } else {
      patterns_.emplace_back(read->source.topic_pattern);
    }
  }
}

const std::string& TopicRouter::topic_for(const Value& name) {
  const Value given = name.resolved();
  if (!given.is(expr::Kind::kString) && !given.is(expr::Kind::kInt)) {
    throw expr::ValueError(
        fmt::format("a topic's name must be a string or a whole number, not {}; give such records a topic, as in "
                    "coalesce(value.region, 'other'), or filter them out",
                    expr::describe(given)));
  }
  next_.assign(route_.prefix).append(*plain_text(given, scratch_));
  if (next_ == last_ && !last_.empty()) return last_;
  check(next_);
  last_.swap(next_);
  return last_;
}

void TopicRouter::check(const std::string& topic) const {
  if (!is_topic_name(topic)) {
    throw expr::ValueError(
        fmt::format("{} cannot name a topic; give 1 to 249 letters, digits, '.', '_' and '-'", spec::excerpt(topic)));
  }
  if (api::is_internal_topic(topic, application_id_)) {
    throw expr::ValueError(fmt::format(
        "the name {} is kept for internal topics; filter such records out, or choose another topicPrefix", topic));
  }
  // Otherwise a record could choose to be written into another app's state.
  if (const std::string_view ending = api::internal_ending(topic); !ending.empty()) {
    throw expr::ValueError(
        fmt::format("the name {} ends in {}, as other apps' internal topics do; filter such records out, or send "
                    "them by a `to` that names that topic",
                    topic, ending));
  }
  const auto matches = [&](const api::TopicPattern& pattern) { return pattern.matches(topic); };
  if (inputs_.contains(topic) || std::ranges::any_of(patterns_, matches)) {
    throw expr::ValueError(
        fmt::format("the app reads topic {} itself; choose a topicPrefix that none of its inputs has", topic));
  }
}

}  // namespace millrace::topology
