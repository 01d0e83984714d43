#include "worker/runtime/topics/topic_changes.h"

#include <fmt/format.h>

#include "worker/runtime/config/settings.h"

namespace millrace::runtime {

TopicChange judge_topic_change(const AppTopics& known, const AppTopics& found, const std::set<std::string>& outputs,
                               const WorkerOptions& options) {
  using enum TopicChange::Action;
  TopicChange change;
  for (const auto& [topic, before] : known.identities) {
    const auto now = found.identities.find(topic);
    if (now != found.identities.end() && now->second == before) continue;
    // Clients keep offsets and sequence numbers for a topic, and the partitions of what is read decide the tasks.
    const bool widened =
        now != found.identities.end() && now->second.id == before.id && now->second.partitions > before.partitions;
    if (!widened || !outputs.contains(topic)) return {kRejoin, describe_new_identity(topic)};
    change = {kRefresh, fmt::format("topic {} now has {} partitions", topic, now->second.partitions)};
  }

  // A producer is given its limits when it is made, and a task's processors are given their changelogs'.
  const bool producers_fit = producer_limits(options, known) == producer_limits(options, found);
  for (const auto& [topic, before] : known.settings) {
    const TopicSettings& now = found.settings.at(topic);
    if (now == before) continue;
    const bool resized = now.max_batch_bytes != before.max_batch_bytes;
    const bool rejoin = resized && (!producers_fit || known.changelog_ids.contains(topic));
    change = {rejoin ? kRejoin : kRefresh, fmt::format("the settings of topic {} have changed", topic)};
    if (rejoin) break;
  }
  return change;
}

std::string describe_new_identity(const std::string& topic) {
  return fmt::format("topic {} was deleted, made anew or given more partitions", topic);
}

}  // namespace millrace::runtime
