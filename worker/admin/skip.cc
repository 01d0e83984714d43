#include "worker/admin/skip.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/api/topic_pattern.h"
#include "common/base/text.h"
#include "common/kafka/admin.h"
#include "common/kafka/consumer.h"
#include "worker/assignment/control_record.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/group/admission.h"
#include "worker/runtime/group/admission_rules.h"
#include "worker/runtime/group/control_editor.h"
#include "worker/runtime/group/control_log.h"

namespace millrace::runtime {
namespace {

using assignment::ControlState;
using assignment::Skip;

constexpr Millis kFetchPatienceMs = 30'000;

bool has(const assignment::Skips& skips, const Skip& wanted) {
  return std::ranges::any_of(skips, [&](const auto& skip) { return skip.second == wanted; });
}

bool is_global(const topology::Layout& layout, const std::string& topic) {
  return std::ranges::count(layout.global_tables, topic, &topology::GlobalTable::topic) > 0;
}

bool may_lead_to_call(const topology::Layout& layout, const std::string& topic) {
  return !is_global(layout, topic) &&
         std::ranges::any_of(layout.subtopologies, [](const auto& part) { return !part.calls.empty(); });
}

// The next offset that the app reads, if it has started on the partition.
std::optional<std::int64_t> position_in(kafka::Admin& admin, const WorkerOptions& options, const ControlState& control,
                                        const kafka::Partition& partition) {
  // A worker that has just failed leaves its transaction open.
  const auto committed = admin.committed_offsets(options.application_id, {partition}, /*stable=*/false);
  if (!committed.empty()) return committed.begin()->second.offset;
  for (const auto& [task, checkpoint] : control.checkpoints) {
    if (task.partition == partition.index && checkpoint.offsets.contains(partition.topic)) {
      return checkpoint.offsets.at(partition.topic);
    }
  }
  return std::nullopt;
}

void require_input(const topology::Layout& layout, const ControlState& control, const std::string& topic) {
  std::set<std::string_view> inputs;
  for (const auto& [name, part] : control.app->description.subtopologies) {
    for (const auto& [input, use] : part.inputs) inputs.insert(input);
  }
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const topology::InputTopic& input : part.inputs) inputs.insert(input.declared_name());
  }
  for (const topology::GlobalTable& table : layout.global_tables) inputs.insert(table.topic);
  const auto matches = [&topic](std::string_view name) {
    return api::TopicPattern::is_name(name) ? api::TopicPattern(name).matches(topic) : name == topic;
  };
  if (std::ranges::any_of(inputs, matches)) return;
  throw Fatal("NoSuchRecord", fmt::format("the app does not read topic {}; {}", topic,
                                          spec::offer(topic, std::vector(inputs.begin(), inputs.end()), "inputs")));
}

// The offset of the first record that a worker would get from `offset` on, or -1 for none.
std::int64_t first_record_from(const WorkerOptions& options, const kafka::Partition& partition, std::int64_t offset) {
  Wakeup wakeup;
  kafka::Client consumer(RD_KAFKA_CONSUMER, control_consumer_config(options));
  consumer.look_up(partition.topic, kRequestTimeoutMs);
  kafka::Queue queue(consumer, wakeup);
  const kafka::PartitionReader reader(consumer, partition, offset, queue);
  std::vector<kafka::Message> first;
  for (const Millis end = steady_clock_ms() + kFetchPatienceMs; steady_clock_ms() < end; wakeup.wait(100)) {
    queue.take(1, first);
    if (!first.empty()) return first.front().is_end() ? -1 : first.front().offset();
  }
  throw kafka::Error(RD_KAFKA_RESP_ERR__TIMED_OUT, "read topic " + partition.topic);
}

void require_record(kafka::Admin& admin, const WorkerOptions& options, const kafka::Partition& partition,
                    std::int64_t offset) {
  const auto refuse = [&](const std::string& why) {
    throw Fatal("NoSuchRecord", fmt::format("topic {} partition {} has no record at offset {}: {}", partition.topic,
                                            partition.index, offset, why));
  };
  const std::int64_t start = admin.list_offsets({partition}, kafka::Boundary::kStart).at(partition);
  const std::int64_t end = admin.list_offsets({partition}, kafka::Boundary::kStableEnd).at(partition);
  if (start >= end) refuse("it is empty");
  if (offset < start || offset >= end) refuse(fmt::format("its offsets are {} to {}", start, end - 1));
  if (first_record_from(options, partition, offset) == offset) return;
  refuse("that is a transaction's marker, or a record that was aborted or compacted away");
}

// Tombstones for the skips that have done their work. A global table is read again and again, so its skips stay.
std::vector<assignment::ControlRecord> make_room(kafka::Admin& admin, const topology::Layout& layout,
                                                 const WorkerOptions& options, const ControlState& control) {
  if (control.skips.size() < kMaxSkips) return {};
  std::set<kafka::Partition> partitions;
  for (const auto& [name, skip] : control.skips) partitions.insert({skip.topic, skip.partition});
  const auto committed = admin.committed_offsets(options.application_id, partitions, /*stable=*/false);
  std::vector<assignment::ControlRecord> records;
  for (const auto& [name, skip] : control.skips) {
    const auto position = committed.find({skip.topic, skip.partition});
    if (is_global(layout, skip.topic) || (position != committed.end() && position->second.offset <= skip.offset))
      continue;
    records.push_back({assignment::skip_record(skip).key});
  }
  if (!records.empty()) return records;
  throw Fatal("TooManySkips",
              fmt::format("the app has {} records to skip; for so many, set spec.onError instead", kMaxSkips));
}

SkipOutcome ask_to_skip(const topology::Layout& layout, const WorkerOptions& options, const kafka::Partition& partition,
                        std::int64_t offset) {
  kafka::Admin admin(admin_config(options), kRequestTimeoutMs);
  const ControlState control = read_control_state(admin, options);
  if (control.app->revision == 0) {
    throw Fatal("NeverStarted", fmt::format("{} has never run on {}; check the manifest, or start the app first",
                                            options.application_id, options.bootstrap_servers));
  }
  require_no_maintenance(*control.app);
  const auto topics = admin.describe_topics({partition.topic});
  const bool exists = !topics.empty() && partition.index < topics.begin()->second.partitions;
  const auto position = exists ? position_in(admin, options, control, partition) : std::nullopt;
  if (!position) require_input(layout, control, partition.topic);
  if (topics.empty()) throw Fatal("NoSuchRecord", fmt::format("topic {} does not exist", partition.topic));
  if (!exists) {
    throw Fatal("NoSuchRecord", fmt::format("topic {} has no partition {}: its partitions are 0 to {}", partition.topic,
                                            partition.index, topics.begin()->second.partitions - 1));
  }

  const Skip skip{partition.topic, topics.begin()->second.id, partition.index, offset};
  if (has(control.skips, skip)) return SkipOutcome::kAskedBefore;
  const bool failed_later = has(control.failures, skip);
  const bool is_past = position && offset < *position;
  // A record may wait in a call, for a service that fails on it, long after its offset was committed.
  const bool may_wait = is_past && may_lead_to_call(layout, partition.topic);
  if (!failed_later && !may_wait) {
    if (!is_past) require_record(admin, options, partition, offset);
    // Workers that have taken a global table's record would keep it, and differ from those that start later.
    if (is_past || is_global(layout, partition.topic)) {
      throw Fatal("AlreadyProcessed",
                  fmt::format("the app has already processed topic {} partition {} offset {}{}, and no step is failing "
                              "on it; to undo its effects, reprocess the input",
                              partition.topic, partition.index, offset,
                              is_past ? fmt::format(" (it is at offset {})", *position) : ""));
    }
  }
  std::vector<assignment::ControlRecord> records = make_room(admin, layout, options, control);
  records.push_back(assignment::skip_record(skip));
  if (failed_later) records.push_back({assignment::failure_record(skip).key});
  Wakeup wakeup;
  ControlLog(admin, options, wakeup).write(records);
  const bool is_own = control.app->description.own_topics.contains(partition.topic);
  return is_past || is_own ? SkipOutcome::kWhereFails : SkipOutcome::kAtSource;
}

}  // namespace

SkipOutcome skip_record(const topology::Layout& layout, const WorkerOptions& options, const kafka::Partition& partition,
                        std::int64_t offset) {
  require_allowed(layout, options);
  try {
    return ask_to_skip(layout, options, partition, offset);
  } catch (const kafka::Error& error) {
    const WorkerProblem problem = to_problem(error, options);
    throw Fatal(problem.reason, problem.message);
  }
}

}  // namespace millrace::runtime
