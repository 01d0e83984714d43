#include "worker/runtime/tasks/routed_topics.h"

#include <fmt/format.h>

#include <utility>

#include "worker/runtime/topics/topic_changes.h"
#include "worker/runtime/topics/topic_rules.h"

namespace millrace::runtime {

ProducersDoNotFit::ProducersDoNotFit(const std::string& topic, int max_batch_bytes)
    : TryAgain("TopicChanged", fmt::format("topic {} takes batches of up to {} bytes, which needs new producers", topic,
                                           max_batch_bytes)),
      max_batch_bytes_(max_batch_bytes) {}

void RoutedTopics::begin_turn(Millis now) {
  now_ = now;
  refusals_.clear();
}

const RoutedTopics::Topic& RoutedTopics::find(const std::string& name) {
  const auto known = topics_.find(name);
  if (known != topics_.end() && now_ - known->second.asked_at < kRefreshMs) return known->second;
  if (const auto refusal = refusals_.find(name); refusal != refusals_.end())
    throw topology::Unproducible(refusal->second);

  Topic topic{.identity = describe(name), .asked_at = now_};
  // The producer's sequence numbers are those of the earlier topic.
  if (known != topics_.end() && known->second.identity.id != topic.identity.id) {
    throw TryAgain("TopicChanged", describe_new_identity(name));
  }
  const auto configs = context_.admin.topic_configs({name});
  if (configs.contains(name)) topic.settings = read_settings(configs.at(name).values);
  const ProducerLimits limits = producer_limits(context_.options, context_.topics);
  if (topic.settings.max_batch_bytes < limits.batch_bytes ||
      (topic.settings.max_batch_bytes > limits.record_bytes &&
       !context_.topics.routed_batch_bytes.contains(topic.settings.max_batch_bytes))) {
    throw ProducersDoNotFit(name, topic.settings.max_batch_bytes);
  }
  // The producer refuses a partition that it has not heard of.
  if (known == topics_.end() || known->second.identity != topic.identity) producer_.look_up(name, kRequestTimeoutMs);
  topic.handle = producer_.topic(name);
  return topics_[name] = std::move(topic);
}

kafka::TopicIdentity RoutedTopics::describe(const std::string& name) {
  std::map<std::string, kafka::TopicIdentity> found;
  try {
    found = context_.admin.describe_topics({name});
  } catch (const kafka::Error& error) {
    // That is also all that a broker with ACLs says of a name that nobody has thought of.
    if (error.code() != kafka::kTopicDenied) throw;
    refuse(name,
           fmt::format("the app may not use topic {}; grant it Describe and Write, or filter such records out", name));
  }
  if (found.empty()) refuse(name, fmt::format("topic {} does not exist; create it, or filter such records out", name));
  return found.begin()->second;
}

void RoutedTopics::refuse(const std::string& name, std::string why) {
  if (refusals_.size() == kMaxTopics) refusals_.clear();
  throw topology::Unproducible(refusals_[name] = std::move(why));
}

void RoutedTopics::require_room() const {
  if (!is_full()) return;
  throw TryAgain("ManyRoutedTopics",
                 fmt::format("a thread has written to more than {} topics, and needs a new producer; "
                             "if that happens often, route to fewer",
                             kMaxTopics));
}

}  // namespace millrace::runtime
