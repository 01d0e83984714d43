#include "worker/runtime/restore/restore_rules.h"

#include <fmt/format.h>

#include <algorithm>

#include "worker/engine/progress.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/restore/commit_check.h"

namespace millrace::runtime {
namespace {

constexpr std::string_view kPrefixWithTopic = "millrace@";
constexpr std::string_view kSetOffsets =
    "stop the app and set the group's offsets (kafka-consumer-groups --reset-offsets), or start over with "
    "spec.reprocess or `millrace reset`";

void require_within_log(const InputFacts& input, std::int64_t offset) {
  const auto& [topic, partition] = input.partition;
  if (offset < input.start) {
    throw Fatal("InputGap",
                fmt::format("topic {} partition {} now starts at offset {}, but the app had only reached {}: "
                            "retention removed a gap of {} offsets before they were processed. To go on "
                            "without them, {}",
                            topic, partition, input.start, offset, input.start - offset, kSetOffsets));
  }
  if (offset > input.high_watermark) {
    throw FatalIfLasting("InputGap",
                         fmt::format("topic {} partition {} ends at offset {}, but the app had reached {}: the topic "
                                     "was made anew or lost records. To go on, {}",
                                     topic, partition, input.high_watermark, offset, kSetOffsets));
  }
}

// The broker drops a deleted topic's offsets, but an offset checkpoint stays.
void require_same_topic(const InputFacts& input, const assignment::OffsetCheckpoint& checkpoint) {
  const auto marked = checkpoint.topic_ids.find(input.partition.topic);
  if (marked == checkpoint.topic_ids.end() || marked->second == input.topic_id) return;
  throw Fatal("InputGap", fmt::format("topic {} was made anew since the app last read it. To go on, {}",
                                      input.partition.topic, kSetOffsets));
}

// The inputs' differ where an earlier version of the app read them in different tasks. `texts` is by topic.
std::string joint_progress(const std::map<std::string, std::string>& texts) {
  if (texts.empty()) return "";
  const auto same = [&](const auto& input) { return input.second == texts.begin()->second; };
  if (std::ranges::all_of(texts, same)) return texts.begin()->second;
  topology::EventTimeProgress joint;
  for (const auto& [topic, text] : texts) {
    topology::EventTimeProgress progress = topology::decode_progress(text);
    joint.stream_time = std::max(joint.stream_time, progress.stream_time);
    for (const auto& [step, times] : progress.steps) {
      if (times.observed >= joint.steps[step].observed) joint.steps[step] = times;
    }
    joint.lanes.merge(progress.lanes);
    joint.overtaking.insert(progress.overtaking.extract(topology::progress_id(topic)));
  }
  return topology::encode_progress(joint);
}

std::string own_part(const std::string& metadata) {
  const bool is_ours = metadata.starts_with(kProgressPrefix) || metadata.starts_with(kPrefixWithTopic);
  return is_ours ? metadata.substr(metadata.find(':') + 1) : "";
}

bool names_its_topic(const InputFacts& input) {
  return input.committed && input.committed->metadata.starts_with(progress_prefix_for(input.topic_id));
}

// Drops what is known of an earlier topic of the same name.
void forget_earlier_topic(InputFacts& input, TaskHistory& history) {
  if (input.committed && input.committed->metadata.starts_with(kPrefixWithTopic) && !names_its_topic(input)) {
    input.committed.reset();
  }
  if (!history.checkpoint) return;
  const auto marked = history.checkpoint->topic_ids.find(input.partition.topic);
  if (marked == history.checkpoint->topic_ids.end() || marked->second == input.topic_id) return;
  history.checkpoint->topic_ids.erase(marked);
  history.checkpoint->offsets.erase(input.partition.topic);
}

std::int64_t first_offset(const InputFacts& input) {
  if (input.start_offset) return std::max(*input.start_offset, input.start);
  return input.start_latest ? input.stable_end : input.start;
}

// By the group's offsets, or else by the last owner's offset checkpoint.
Resumptions find_resumptions(const assignment::TaskId& task, const std::vector<InputFacts>& inputs,
                             const TaskHistory& history) {
  const bool checkpoint_holds = history.checkpoint && history.checkpoint->epoch == history.previous_epoch;
  Resumptions resumed;
  bool has_read_an_input = false;
  for (const InputFacts& input : inputs) {
    const std::string& topic = input.partition.topic;
    const bool marked = history.checkpoint && history.checkpoint->offsets.contains(topic);
    has_read_an_input = has_read_an_input || marked;
    if (const auto& committed = input.committed) {
      resumed[topic] = {committed->offset, own_part(committed->metadata), committed->metadata.empty()};
    } else if (checkpoint_holds && marked) {
      require_same_topic(input, *history.checkpoint);
      resumed[topic] = {history.checkpoint->offsets.at(topic), history.checkpoint->progress};
    }
  }
  // The checkpoint shows which of a pattern's topics the state is of, and it may outlive them all.
  const bool may_outlive_inputs = history.checkpoint && std::ranges::all_of(inputs, &InputFacts::by_pattern);
  // All of a task's offsets are committed together, so they expire together.
  if (((history.has_state && !may_outlive_inputs) || has_read_an_input) && resumed.empty()) {
    throw Fatal("OffsetsLost",
                fmt::format("task {} has run before, but the broker no longer has its input offsets, and "
                            "starting over would count records twice. To go on, {}",
                            assignment::to_string(task), kSetOffsets));
  }
  // One that is missing alone is a new input's, or went when its topic was deleted.
  for (const InputFacts& input : inputs) {
    const std::string& topic = input.partition.topic;
    if (resumed.contains(topic) || !history.checkpoint || !history.checkpoint->offsets.contains(topic)) continue;
    throw Fatal("InputGap", fmt::format("the broker has lost the app's offset for topic {} partition {}, as when a "
                                        "topic is made anew. To go on, {}",
                                        topic, input.partition.index, kSetOffsets));
  }
  return resumed;
}

}  // namespace

std::optional<std::string_view> why_unusable(const Held& held, const LogBounds& log, Millis now) {
  if (held.topic_id.empty()) return std::nullopt;
  if (held.topic_id != log.topic_id) return "it is of an earlier topic of that name";
  if (held.offset > log.end) return "it is ahead of the topic";
  if (held.offset < log.start) return "the topic has been cut past it";
  if (held.offset < log.end && log.tombstone_retention_ms && now - held.caught_up_at_ms > *log.tombstone_retention_ms) {
    return "it is older than the topic's delete.retention.ms, so it may have missed deletions";
  }
  return std::nullopt;
}

std::string progress_prefix_for(const std::string& topic_id) {
  return fmt::format("{}{:08x}:", kPrefixWithTopic, topology::progress_id(topic_id));
}

std::string progress_in(const std::string& metadata) { return std::string(without_stamp(own_part(metadata))); }

StartingPoint choose_start(const assignment::TaskId& task, std::vector<InputFacts> inputs, TaskHistory history) {
  for (InputFacts& input : inputs) {
    if (input.by_pattern) forget_earlier_topic(input, history);
  }
  Resumptions resumed = find_resumptions(task, inputs, history);
  StartingPoint point;
  if (history.skip_commit_check) {
    point.stamp = check_state({}, history.changelogs, history.now);
  } else {
    point.repaired = catch_up_with_state(resumed, history.changelogs);
    point.stamp = check_state(resumed, history.changelogs, history.now);
  }
  point.needs_commit = point.repaired;
  std::map<std::string, std::string> progress;
  for (const InputFacts& input : inputs) {
    const std::string& topic = input.partition.topic;
    point.inputs[topic] = {first_offset(input), input.stable_end, !resumed.contains(topic)};
    point.needs_commit = point.needs_commit || !input.committed || (input.by_pattern && !names_its_topic(input));
    const auto found = resumed.find(topic);
    if (found == resumed.end()) continue;
    const Resumption& left = found->second;
    require_within_log(input, left.offset);
    point.inputs[topic].offset = left.offset;
    if (!left.progress.empty()) progress[topic] = without_stamp(left.progress);
    point.needs_commit = point.needs_commit || (!history.changelogs.empty() && !stamp_in(left.progress));
  }
  // A new input's first records are older than what the task has promised. No watermark has followed it that far.
  if (history.only_forwards && resumed.size() < inputs.size()) progress.clear();
  point.progress = joint_progress(progress);
  return point;
}

}  // namespace millrace::runtime
