#include "worker/admin/rewind_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "common/api/topic_pattern.h"
#include "common/base/units.h"
#include "worker/assignment/control_record.h"
#include "worker/engine/progress.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/topics/required_topics.h"

namespace millrace::runtime {
namespace {

using backup::SavedTask;
using backup::Savepoint;
using topology::progress_id;
using Role = backup::SavedTopic::Role;
using Names = std::map<std::string, std::string>;

constexpr std::string_view kOtherWays =
    "Nothing has changed. Choose a later savepoint, or reprocess the input without one";

template <typename Map, typename Rename>
Map with_keys(Map entries, Rename rename) {
  Map renamed;
  for (auto& [key, value] : entries) renamed.emplace(rename(key), std::move(value));
  return renamed;
}

// In one pass, since one app's names may be among the other's.
std::string replace_quoted(const std::string& json, const Names& names) {
  std::string out;
  for (std::size_t at = 0; at < json.size();) {
    const std::size_t open = std::min(json.find('"', at), json.size() - 1);
    out.append(json, at, open + 1 - at);
    at = open + 1;
    const std::size_t close = std::min(json.find('"', at), json.size());
    const auto found = names.find(json.substr(at, close - at));
    if (found == names.end()) continue;
    out += found->second;
    at = close;
  }
  return out;
}

void rename_task(SavedTask& task, const Names& names) {
  const auto topic = [&](const std::string& name) { return names.contains(name) ? names.at(name) : name; };
  std::map<std::uint32_t, std::uint32_t> ids;
  for (const auto& [before, after] : names) ids[progress_id(before)] = progress_id(after);
  const auto id = [&](std::uint32_t before) { return ids.contains(before) ? ids.at(before) : before; };
  task.inputs = with_keys(std::move(task.inputs), topic);
  for (backup::SavedStore& store : task.stores) store.changelog = topic(store.changelog);
  topology::EventTimeProgress progress = topology::decode_progress(task.progress);
  progress.promises = with_keys(std::move(progress.promises), id);
  progress.overtaking = with_keys(std::move(progress.overtaking), id);
  task.progress = topology::encode_progress(progress);
}

std::vector<const topology::InputTopic*> users_inputs(const topology::Layout& layout) {
  std::vector<const topology::InputTopic*> inputs;
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const topology::InputTopic& input : part.inputs) {
      if (!input.repartition) inputs.push_back(&input);
    }
  }
  return inputs;
}

[[noreturn]] void refuse_input(const Savepoint& saved, const std::string& why, std::string_view remedy = kOtherWays) {
  throw Fatal("InputGap", fmt::format("savepoint {} cannot be used: {}. {}", saved.name, why, remedy));
}

void require_records_from(const Savepoint& saved, const kafka::Partition& partition, std::int64_t offset,
                          const InputsNow& inputs) {
  const auto& [topic, index] = partition;
  if (inputs.starts.at(partition) > offset) {
    refuse_input(saved, fmt::format("it needs topic {} partition {} from offset {}, but retention has cut that to {}",
                                    topic, index, offset, inputs.starts.at(partition)));
  }
  if (inputs.ends.at(partition) < offset) {
    refuse_input(saved, fmt::format("it had read topic {} partition {} to offset {}, but that now ends at {}", topic,
                                    index, offset, inputs.ends.at(partition)));
  }
  const auto kept = inputs.tombstone_retention_ms.find(topic);
  if (kept == inputs.tombstone_retention_ms.end() || inputs.ends.at(partition) == offset) return;
  if (inputs.now - saved.taken_at_ms <= kept->second) return;
  refuse_input(saved,
               fmt::format("it is older than the delete.retention.ms of topic {}, which is {}, so compaction may "
                           "have removed deletes that its table has not seen",
                           topic, spec::format_duration(kept->second)));
}

}  // namespace

Savepoint renamed_for(Savepoint saved, const std::string& application_id) {
  if (saved.application_id == application_id) return saved;
  std::set<std::string> own = record_in(saved).description.own_topics;
  for (const auto& [name, topic] : saved.topics) {
    if (topic.role != Role::kInput) own.insert(name);
  }
  Names names;
  for (const std::string& name : own) {
    if (name.starts_with(saved.application_id + "-"))
      names[name] = application_id + name.substr(saved.application_id.size());
  }
  saved.application_id = application_id;
  saved.app_record = replace_quoted(saved.app_record, names);
  saved.topics = with_keys(std::move(saved.topics),
                           [&](const std::string& name) { return names.contains(name) ? names.at(name) : name; });
  for (SavedTask& task : saved.tasks) rename_task(task, names);
  return saved;
}

assignment::AppRecord record_in(const Savepoint& saved) {
  assignment::ControlState control;
  try {
    assignment::apply_record(assignment::app_record({}).key, saved.app_record, control);
  } catch (const assignment::UnreadableControlRecord& error) {
    throw backup::Error(fmt::format("savepoint {} cannot be used: {}", saved.name, error.what()));
  }
  return *control.app;
}

std::set<std::string> continued_inputs(const Savepoint& saved, const topology::Layout& layout) {
  std::set<std::string> topics;
  std::set<std::string> patterns;
  for (const topology::InputTopic* input : users_inputs(layout)) {
    if (saved.topics.contains(input->topic)) topics.insert(input->topic);
    if (!input->pattern.empty()) patterns.insert(input->pattern);
  }
  for (const std::string& name : patterns) {
    const api::TopicPattern pattern(name);
    for (const auto& [topic, kept] : saved.topics) {
      if (kept.role == Role::kInput && pattern.matches(topic)) topics.insert(topic);
    }
  }
  return topics;
}

void require_whole_inputs(const Savepoint& saved, const topology::Layout& layout, const InputsNow& inputs) {
  std::set<std::string> continued = continued_inputs(saved, layout);
  for (const std::string& topic : continued) {
    const auto found = inputs.topics.find(topic);
    if (found == inputs.topics.end()) refuse_input(saved, fmt::format("its input {} has been deleted", topic));
    if (found->second.id == saved.topics.at(topic).id) continue;
    refuse_input(saved, fmt::format("its input {} has been made anew, or is on another Kafka cluster", topic));
  }
  // All of a topic that a pattern has matched since is news, as is all of a partition that has been added.
  const std::set<std::string> declared = record_in(saved).description.users_topics;
  for (const topology::InputTopic* input : users_inputs(layout)) {
    if (!input->pattern.empty() && declared.contains(input->pattern)) continued.insert(input->topic);
  }
  kafka::Offsets offsets;
  for (const auto& [partition, start] : inputs.starts) {
    if (continued.contains(partition.topic)) offsets[partition] = 0;
  }
  for (const SavedTask& task : saved.tasks) {
    for (const auto& [topic, input] : task.inputs) {
      if (!continued.contains(topic)) continue;
      const kafka::Partition partition{topic, task.partition};
      offsets[partition] = input.offset;
      if (input.end < 0 || !writes_topic(layout, topic) || inputs.ends.at(partition) <= input.end) continue;
      refuse_input(
          saved,
          fmt::format("the app reads topic {} and has written to it since, so it would take those records twice",
                      topic),
          "Nothing has changed. To go back, an app must pass its own records on by `repartition` or `from`");
    }
  }
  for (const auto& [partition, offset] : offsets) require_records_from(saved, partition, offset, inputs);
}

std::set<std::string> dropped_inputs(const Savepoint& saved, const topology::Layout& layout) {
  const std::set<std::string> continued = continued_inputs(saved, layout);
  std::set<std::string> topics;
  for (const auto& [name, topic] : saved.topics) {
    if (topic.role == Role::kInput && !continued.contains(name)) topics.insert(name);
  }
  return topics;
}

std::set<std::string> resumable_inputs(const Savepoint& saved, const InputsNow& inputs) {
  std::set<std::string> topics;
  for (const auto& [name, identity] : inputs.topics) {
    if (saved.topics.at(name).id == identity.id) topics.insert(name);
  }
  for (const SavedTask& task : saved.tasks) {
    for (const auto& [topic, input] : task.inputs) {
      if (!topics.contains(topic)) continue;
      const kafka::Partition partition{topic, task.partition};
      if (input.offset < inputs.starts.at(partition) || input.offset > inputs.ends.at(partition)) topics.erase(topic);
    }
  }
  return topics;
}

void require_fitting_change(const Savepoint& saved, const api::Change& change, bool can_finish) {
  const auto refuse = [&](const std::string& why) {
    throw Fatal("IncompatibleState", fmt::format("this manifest cannot go on from savepoint {}: {}", saved.name, why));
  };
  if (const auto why = change.refusal()) refuse(*why);
  if (can_finish) return;
  constexpr std::string_view kInTwoSteps = "Start from it with the steps that it was taken under, and change them then";
  for (const SavedTask& task : saved.tasks) {
    for (const auto& [topic, input] : task.inputs) {
      const auto emptied = change.emptied_topics.find(topic);
      if (emptied == change.emptied_topics.end() || input.unread.empty()) continue;
      refuse(fmt::format("it has unread records of topic {}, and {}. {}", topic, emptied->second, kInTwoSteps));
    }
    if (change.idle_subtopologies.contains(task.subtopology) && topology::decode_progress(task.progress).busy) {
      refuse(fmt::format("task {} had work in hand that these steps would not finish. {}", task.id(), kInTwoSteps));
    }
  }
}

void require_own_outputs(const Savepoint& saved, const topology::Layout& layout) {
  const auto refuse = [](const std::string& topic) {
    throw Fatal("SharedOutput", fmt::format("the clone would write to {}, as the app that it is cloned from does, and "
                                            "readers would get every result twice; give it outputs of its own",
                                            topic));
  };
  for (const std::string& topic : saved.written) {
    if (writes_topic(layout, topic)) refuse("topic " + topic);
  }
  for (const std::string& prefix : saved.written_prefixes) {
    for (const topology::Subtopology& part : layout.subtopologies) {
      for (const std::string& topic : part.outputs) {
        if (topic.starts_with(prefix) && !api::is_internal_topic(topic, saved.application_id)) refuse("topic " + topic);
      }
      for (const std::string& own : part.routed_prefixes) {
        if (own.starts_with(prefix) || prefix.starts_with(own))
          refuse("topics that start with " + std::max(own, prefix));
      }
    }
  }
}

void require_separate_topics(const Savepoint& saved, const std::string& source, const topology::Layout& layout) {
  for (const topology::InputTopic* input : users_inputs(layout)) {
    if (input->pattern.empty() || !api::is_internal_topic(input->topic, source)) continue;
    throw Fatal("PatternsOverlap", fmt::format("the clone would read {}, an internal topic of {}, since it matches {}; "
                                               "narrow the clone's topicPattern",
                                               input->topic, source, input->pattern));
  }
  const assignment::AppRecord record = record_in(saved);
  std::set<std::string> own = record.description.own_topics;
  for (const auto& [topic, kind] : own_topics(layout, saved.application_id)) own.insert(topic);
  for (const std::string& name : record.description.users_topics) {
    if (!api::TopicPattern::is_name(name)) continue;
    const api::TopicPattern pattern(name);
    for (const std::string& topic : own) {
      if (!pattern.matches(topic) || api::is_internal_topic(topic, source)) continue;
      throw Fatal("PatternsOverlap", fmt::format("{} would read {}, an internal topic of the clone, since it matches "
                                                 "{}; give the clone another applicationId",
                                                 source, topic, name));
    }
  }
}

std::string moved_progress(const SavedTask& task, const topology::Layout& layout,
                           const std::map<std::string, MovedOvertaking>& moved) {
  topology::EventTimeProgress progress = topology::decode_progress(task.progress);
  for (const auto& [topic, ends] : moved) {
    const auto found = progress.overtaking.find(progress_id(topic));
    if (found == progress.overtaking.end()) continue;
    found->second = {std::max(ends.read_to, ends.through_last), {found->second.last.time, ends.through_last - 1}};
  }
  // A lane is known by the first of its topics' names, which under another applicationId may be another topic's.
  std::map<std::uint32_t, std::uint32_t> ids;
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const topology::Lane& lane : part.lanes) {
      for (const std::size_t index : lane.inputs) {
        const auto input = task.inputs.find(part.inputs[index].topic);
        if (input != task.inputs.end()) ids.emplace(input->second.lane, lane.id);
      }
    }
  }
  progress.lanes =
      with_keys(std::move(progress.lanes), [&](std::uint32_t id) { return ids.contains(id) ? ids.at(id) : id; });
  return topology::encode_progress(progress);
}

}  // namespace millrace::runtime
