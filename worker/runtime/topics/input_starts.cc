#include "worker/runtime/topics/input_starts.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <vector>

#include "common/base/units.h"
#include "worker/runtime/config/errors.h"

namespace millrace::runtime {
namespace {

std::vector<const topology::InputTopic*> inputs_with_starts(const topology::Layout& layout) {
  std::vector<const topology::InputTopic*> inputs;
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const topology::InputTopic& input : part.inputs) {
      if (input.start_latest || input.start_time) inputs.push_back(&input);
    }
  }
  return inputs;
}

int first_partitions(const assignment::FirstRead& first, const std::string& topic, const std::string& id) {
  const auto known = first.topic_ids.find(topic);
  const auto count = first.partitions.find(topic);
  return known != first.topic_ids.end() && known->second == id && count != first.partitions.end() ? count->second : 0;
}

Millis time_of(const topology::InputTopic& input, const assignment::FirstRead& first, Millis now) {
  const topology::StartTime& start = *input.start_time;
  if (start.before_first_start) return std::max<Millis>(first.at_ms - start.ms, 0);
  if (start.ms <= now) return start.ms;
  throw TryAgain("StartInFuture",
                 fmt::format("the startFrom of {} is {} ahead, and the app waits until then; correct "
                             "it if that is not meant",
                             input.declared_name(), spec::format_duration(((start.ms - now) / 1000 + 1) * 1000)));
}

}  // namespace

FirstReads first_reads(kafka::ClusterQueries& admin, const topology::Layout& layout, const FirstReads& recorded,
                       Millis now) {
  FirstReads reads;
  std::map<std::string, std::string> unrecorded;  // Their entries' names, by topic.
  std::set<std::string> topics;
  for (const topology::InputTopic* input : inputs_with_starts(layout)) {
    const auto found = recorded.find(input->declared_name());
    reads[input->declared_name()] = found != recorded.end() ? found->second : assignment::FirstRead{.at_ms = now};
    if (found != recorded.end()) continue;
    unrecorded[input->topic] = input->declared_name();
    topics.insert(input->topic);
  }
  for (const auto& [topic, identity] : admin.describe_topics(topics)) {
    assignment::FirstRead& first = reads.at(unrecorded.at(topic));
    first.partitions[topic] = identity.partitions;
    first.topic_ids[topic] = identity.id;
  }
  return reads;
}

std::map<kafka::Partition, std::optional<Millis>> start_times(const topology::Layout& layout, const FirstReads& reads,
                                                              const std::map<std::string, kafka::TopicIdentity>& topics,
                                                              Millis now) {
  std::map<kafka::Partition, std::optional<Millis>> times;
  for (const topology::InputTopic* input : inputs_with_starts(layout)) {
    const assignment::FirstRead& first = reads.at(input->declared_name());
    const kafka::TopicIdentity& identity = topics.at(input->topic);
    const int at_first = first_partitions(first, input->topic, identity.id);
    for (int index = 0; index < identity.partitions; ++index) {
      if (index >= at_first) {
        times[{input->topic, index}] = std::nullopt;
      } else if (input->start_time) {
        times[{input->topic, index}] = time_of(*input, first, now);
      }
    }
  }
  return times;
}

kafka::Offsets start_offsets(kafka::Admin& admin, const std::map<kafka::Partition, std::optional<Millis>>& times) {
  std::map<std::optional<Millis>, std::set<kafka::Partition>> by_time;
  for (const auto& [partition, time] : times) by_time[time].insert(partition);
  kafka::Offsets offsets;
  for (const auto& [time, partitions] : by_time) {
    offsets.merge(time ? admin.offsets_at(partitions, *time) : admin.list_offsets(partitions, kafka::Boundary::kStart));
  }
  return offsets;
}

}  // namespace millrace::runtime
