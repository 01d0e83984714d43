#include "worker/runtime/leftovers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <utility>
#include <vector>

#include "common/api/topic_pattern.h"
#include "worker/engine/progress.h"
#include "worker/engine/source_reader.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/group/admission_rules.h"
#include "worker/runtime/restore/restore_rules.h"
#include "worker/runtime/topics/partition_scan.h"

namespace millrace::runtime {
namespace {

using Partitions = std::set<kafka::Partition>;
using Ranges = std::map<kafka::Partition, OffsetRange>;

Partitions partitions_of(kafka::Admin& admin, std::set<std::string> topics) {
  for (const std::string& name : std::set(topics)) {
    if (!api::TopicPattern::is_name(name)) continue;
    const api::TopicPattern pattern(name);
    topics.erase(name);
    for (const std::string& topic : admin.topic_names()) {
      if (pattern.matches(topic)) topics.insert(topic);
    }
  }
  Partitions partitions;
  for (const auto& [topic, identity] : admin.describe_topics(topics)) {
    for (int index = 0; index < identity.partitions; ++index) partitions.insert({topic, index});
  }
  return partitions;
}

std::set<std::string> inputs_of(const api::TopologyDescription& stored, const std::set<std::string>& subtopologies,
                                bool only_repartitions) {
  std::set<std::string> topics;
  for (const auto& [name, part] : stored.subtopologies) {
    for (const auto& [topic, input] : part.inputs) {
      if (subtopologies.contains(name) && (input.repartition || !only_repartitions)) topics.insert(topic);
    }
  }
  return topics;
}

// What is left to read, in the partitions that have more. That may be only transactions' markers.
Ranges unread_in(kafka::Admin& admin, const std::set<std::string>& topics, const std::string& group,
                 kafka::Boundary end) {
  const Partitions partitions = partitions_of(admin, topics);
  if (partitions.empty()) return {};
  kafka::Offsets from = admin.list_offsets(partitions, kafka::Boundary::kStart);
  for (const auto& [partition, committed] : admin.committed_offsets(group, partitions, false)) {
    from[partition] = std::max(from[partition], committed.offset);
  }
  Ranges unread;
  // Last, so that they are past all that those commits wrote.
  for (const auto& [partition, to] : admin.list_offsets(partitions, end)) {
    if (from.at(partition) < to) unread[partition] = {from.at(partition), to};
  }
  return unread;
}

// An input of a task whose last commit came in the middle of its work.
std::optional<kafka::Partition> find_busy(kafka::Admin& admin, const api::TopologyDescription& stored,
                                          const std::set<std::string>& subtopologies, const std::string& group) {
  const Partitions partitions = partitions_of(admin, inputs_of(stored, subtopologies, false));
  if (partitions.empty()) return std::nullopt;
  for (const auto& [partition, committed] : admin.committed_offsets(group, partitions, false)) {
    if (topology::decode_progress(progress_in(committed.metadata)).busy) return partition;
  }
  return std::nullopt;
}

std::optional<kafka::Partition> find_record(const Ranges& unread, const WorkerOptions& options) {
  const auto any = [](const kafka::Partition& /*in*/, const topology::InputRecord& /*record*/) { return true; };
  for (const auto& [partition, offset] : find_first_records(unread, any, options)) {
    if (offset < unread.at(partition).to) return partition;
  }
  return std::nullopt;
}

// The users' topics that a sub-topology holds while it is finished, and whose event time bears on others.
struct TimedInputs {
  std::map<std::string, const topology::Node*> sources;  // By topic.
  std::set<std::uint32_t> lanes;
};

TimedInputs timed_inputs(const topology::LogicalPlan& plan, const std::set<std::string>& finishing) {
  TimedInputs timed;
  for (const topology::TaskWiring& task : plan.tasks) {
    const topology::Subtopology& part = task.subtopology;
    if (!finishing.contains(part.name) || !part.has_watermarks()) continue;
    for (const topology::Lane& lane : part.lanes) {
      for (const std::size_t index : lane.inputs) {
        const topology::InputTopic& input = part.inputs[index];
        if (input.repartition || input.sorted) continue;
        timed.sources[input.topic] = &plan.nodes[task.sources[index].front()];
        timed.lanes.insert(lane.id);
      }
    }
  }
  return timed;
}

std::optional<Millis> furthest_time(const kafka::CommittedOffsets& commits, const std::set<std::uint32_t>& lanes) {
  std::optional<Millis> furthest;
  for (const auto& [partition, committed] : commits) {
    for (const auto& [lane, time] : topology::decode_progress(progress_in(committed.metadata)).lanes) {
      if (lanes.contains(lane) && time != processors::kNoTime) furthest = std::max(furthest.value_or(time), time);
    }
  }
  return furthest;
}

bool has_reached_its_ends(kafka::Admin& admin, const assignment::AppRecord& record, const std::string& group) {
  kafka::Offsets wanted;
  Partitions partitions;
  for (const auto& [topic, ends] : record.finishing_ends) {
    for (std::size_t index = 0; index < ends.size(); ++index) {
      if (ends[index] > 0) wanted[*partitions.insert({topic, static_cast<int>(index)}).first] = ends[index];
    }
  }
  if (wanted.empty()) return true;
  const kafka::CommittedOffsets commits = admin.committed_offsets(group, partitions, false);
  return std::ranges::all_of(wanted, [&](const auto& end) {
    return commits.contains(end.first) && commits.at(end.first).offset >= end.second;
  });
}

}  // namespace

std::optional<std::string> find_leftover(kafka::Admin& admin, const api::TopologyDescription& stored,
                                         const api::Change& change, const WorkerOptions& options) {
  std::set<std::string> topics;
  for (const auto& [topic, why] : change.emptied_topics) topics.insert(topic);
  const Ranges unread = unread_in(admin, topics, options.application_id, kafka::Boundary::kHighWatermark);
  if (const auto found = find_record(unread, options)) {
    return fmt::format("records wait in topic {}, and {}", found->topic, change.emptied_topics.at(found->topic));
  }
  if (const auto found = find_busy(admin, stored, change.idle_subtopologies, options.application_id)) {
    return fmt::format("the task that reads topic {} partition {} was stopped with work in hand", found->topic,
                       found->index);
  }
  return std::nullopt;
}

std::set<std::string> subtopologies_to_finish(const topology::Layout& stored, const api::Change& change) {
  std::set<std::string> names = change.idle_subtopologies;
  std::set<std::string> read;
  for (std::size_t before = 0; std::exchange(before, names.size() + read.size()) != names.size() + read.size();) {
    for (const topology::Subtopology& part : stored.subtopologies) {
      if (std::ranges::any_of(part.outputs, [&](const std::string& topic) { return read.contains(topic); })) {
        names.insert(part.name);
      }
      for (const topology::InputTopic& input : part.inputs) {
        if (names.contains(part.name) && (input.repartition || input.sorted)) read.insert(input.topic);
      }
    }
  }
  return names;
}

Levelling plan_levelling(kafka::Admin& admin, const topology::Graph& stored, const std::set<std::string>& finishing,
                         const Levelling& earlier, const std::function<void()>& before_each_record,
                         const WorkerOptions& options) {
  const TimedInputs timed = timed_inputs(stored.for_workers(), finishing);
  const auto names = std::views::keys(timed.sources);
  const std::set<std::string> topics(names.begin(), names.end());
  const Partitions partitions = partitions_of(admin, topics);
  if (partitions.empty()) return {};
  const kafka::CommittedOffsets commits = admin.committed_offsets(options.application_id, partitions, false);
  const std::optional<Millis> furthest = furthest_time(commits, timed.lanes);
  if (!furthest) return {};
  Levelling levelling;
  for (const auto& [partition, committed] : commits) levelling.committed[partition] = committed.offset;
  if (levelling.committed == earlier.committed) return earlier;

  std::map<kafka::Partition, topology::SourceReader> readers;
  const Millis now = wall_clock_ms();
  const auto is_later = [&](const kafka::Partition& partition, const topology::InputRecord& record) {
    before_each_record();
    topology::SourceReader& reader = readers.try_emplace(partition, *timed.sources.at(partition.topic)).first->second;
    const topology::RecordOrigin origin{topology::progress_id(partition.topic), partition.index, record.offset,
                                        partition.topic};
    return reader.event_time(record, now, &origin) > *furthest;
  };
  const Ranges unread = unread_in(admin, topics, options.application_id, kafka::Boundary::kStableEnd);
  for (const auto& [partition, end] : find_first_records(unread, is_later, options)) {
    if (end == unread.at(partition).from) continue;
    std::vector<std::int64_t>& ends = levelling.ends[partition.topic];
    ends.resize(static_cast<std::size_t>(partition.index) + 1);
    ends.back() = end;
  }
  return levelling;
}

// In this order, since each stage makes work for the next.
bool is_finished(kafka::Admin& admin, const assignment::AppRecord& record, const WorkerOptions& options) {
  const std::string& group = options.application_id;
  return has_reached_its_ends(admin, record, group) && !find_busy(admin, record.description, record.finishing, group) &&
         unread_in(admin, inputs_of(record.description, record.finishing, true), group, kafka::Boundary::kHighWatermark)
             .empty();
}

std::shared_ptr<const topology::Graph> recorded_graph(const topology::Graph& own, const assignment::AppRecord& record,
                                                      const WorkerOptions& options) {
  const auto is_recorded = [&](const topology::Graph& graph) {
    const api::Change change = api::compare(record.description, topology::description_of(graph));
    return !change.why_all_stop && !change.refusal();
  };
  if (is_recorded(own)) return nullptr;
  if (record.topology.empty() || !options.plan_earlier) {
    throw std::invalid_argument("its topology is in its program, or was not recorded by the Millrace that ran it");
  }
  auto graph = options.plan_earlier(record.topology)->continuing(key_history(record, {}));
  if (!is_recorded(*graph)) throw std::invalid_argument("it would have other tasks under the new manifest");
  if (const auto why = api::why_forbidden(topology::topic_use(graph->layout()), options.policies)) {
    throw std::invalid_argument(*why);
  }
  return graph;
}

void refuse_loss(const std::string& leftover, const std::invalid_argument& cannot_run) {
  throw Fatal("IncompatibleState",
              fmt::format("{}. That work would be lost, and this worker cannot run the last version to finish it: "
                          "{}. Run that version with `worker --finish` and then start this one; or reprocess the "
                          "input with spec.reprocess or `millrace reset`",
                          leftover, cannot_run.what()));
}

}  // namespace millrace::runtime
