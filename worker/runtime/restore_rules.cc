#include "worker/runtime/restore_rules.h"

#include <fmt/format.h>

#include "worker/runtime/errors.h"
#include "worker/topology/progress.h"

namespace millrace::runtime {
namespace {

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
    throw Fatal("InputGap",
                fmt::format("topic {} partition {} ends at offset {}, but the app had reached {}: the topic "
                            "was made anew or lost records. To go on, {}",
                            topic, partition, input.high_watermark, offset, kSetOffsets));
  }
}

// The broker drops a deleted topic's offsets, but a bookmark stays.
void require_same_topic(const InputFacts& input, const assignment::Bookmark& bookmark) {
  const auto marked = bookmark.topic_ids.find(input.partition.topic);
  if (marked == bookmark.topic_ids.end() || marked->second == input.topic_id) return;
  throw Fatal("InputGap", fmt::format("topic {} was made anew since the app last read it. To go on, {}",
                                      input.partition.topic, kSetOffsets));
}

// The inputs' differ where an earlier version of the app read them in different tasks. `texts` is by topic.
std::string joint_progress(const std::map<std::string, std::string>& texts) {
  if (texts.empty()) return "";
  const auto same = [&](const auto& input) { return input.second == texts.begin()->second; };
  if (std::ranges::all_of(texts, same)) return texts.begin()->second;
  topology::Progress joint;
  for (const auto& [topic, text] : texts) {
    topology::Progress progress = topology::decode_progress(text);
    joint.stream_time = std::max(joint.stream_time, progress.stream_time);
    for (const auto& [step, times] : progress.steps) {
      if (times.observed >= joint.steps[step].observed) joint.steps[step] = times;
    }
    joint.lanes.merge(progress.lanes);
    joint.overtaking.insert(progress.overtaking.extract(topology::progress_id(topic)));
  }
  return topology::encode_progress(joint);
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

std::string progress_in(const std::string& metadata) {
  return metadata.starts_with(kProgressPrefix) ? metadata.substr(kProgressPrefix.size()) : "";
}

StartingPoint choose_start(const assignment::TaskId& task, const std::vector<InputFacts>& inputs,
                           const TaskHistory& history) {
  const bool bookmark_holds = history.bookmark && history.bookmark->grant == history.previous_grant;
  StartingPoint point;
  std::map<std::string, std::string> progress;
  bool resumed = false;
  bool has_read_an_input = false;
  for (const InputFacts& input : inputs) {
    const bool marked = history.bookmark && history.bookmark->offsets.contains(input.partition.topic);
    has_read_an_input = has_read_an_input || marked;
    std::optional<std::int64_t> offset;
    if (input.committed) {
      offset = input.committed->offset;
      if (std::string own = progress_in(input.committed->metadata); !own.empty()) progress[input.partition.topic] = own;
    } else if (bookmark_holds && marked) {
      require_same_topic(input, *history.bookmark);
      offset = history.bookmark->offsets.at(input.partition.topic);
      progress[input.partition.topic] = history.bookmark->progress;
    }
    if (offset) require_within_log(input, *offset);
    resumed = resumed || offset.has_value();
    point.needs_commit = point.needs_commit || !input.committed;
    point.inputs[input.partition.topic] = {offset.value_or(input.start_latest ? input.stable_end : input.start),
                                           input.stable_end};
  }
  // All of a task's offsets are committed together, so they expire together. One that is missing alone is a new input.
  if ((history.has_state || has_read_an_input) && !resumed) {
    throw Fatal("OffsetsLost",
                fmt::format("task {} has run before, but the broker no longer has its input offsets, and "
                            "starting over would count records twice. To go on, {}",
                            assignment::to_string(task), kSetOffsets));
  }
  point.progress = joint_progress(progress);
  return point;
}

}  // namespace millrace::runtime
