#include "worker/admin/maintenance.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "state-backup/savepoint_store.h"
#include "worker/admin/takeover.h"
#include "worker/assignment/control_record.h"
#include "worker/assignment/savepoint_rules.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/group/admission.h"
#include "worker/runtime/group/admission_rules.h"
#include "worker/runtime/group/control_editor.h"
#include "worker/runtime/restore/saved_stores.h"
#include "worker/runtime/topics/matching_topics.h"
#include "worker/runtime/topics/required_topics.h"

namespace millrace::runtime {
namespace {

using assignment::AppRecord;
using assignment::ControlRecord;

kafka::Offsets starting_offsets(kafka::Admin& admin, const topology::Layout& layout, const ResetOrder& order) {
  std::set<std::string> inputs;
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const topology::InputTopic& input : part.inputs) {
      if (!input.repartition) inputs.insert(input.topic);
    }
  }
  const auto found = admin.describe_topics(inputs);
  std::set<kafka::Partition> from_start;
  std::set<kafka::Partition> from_time;
  for (const std::string& topic : inputs) {
    if (!found.contains(topic)) {
      throw Fatal("TopicMissing", fmt::format("topic {} does not exist; create it, or correct its name", topic));
    }
    auto& partitions = order.from_ms && !order.table_topics.contains(topic) ? from_time : from_start;
    for (int index = 0; index < found.at(topic).partitions; ++index) partitions.insert({topic, index});
  }
  kafka::Offsets offsets = admin.list_offsets(from_start, kafka::Boundary::kStart);
  if (order.from_ms) offsets.merge(admin.offsets_at(from_time, *order.from_ms));
  return offsets;
}

// Offset checkpoints keep the offsets if the app starts so late that the broker has forgotten them.
std::vector<ControlRecord> control_after_reset(const assignment::ControlState& control, const topology::Layout& layout,
                                               const kafka::Offsets& offsets) {
  std::vector<ControlRecord> records = fresh_control(control);
  for (const topology::Subtopology& part : layout.subtopologies) {
    std::map<int, assignment::OffsetCheckpoint> checkpoints;
    for (const auto& [partition, offset] : offsets) {
      if (std::ranges::count(part.inputs, partition.topic, &topology::InputTopic::topic) == 0) continue;
      checkpoints[partition.index].offsets[partition.topic] = offset;
    }
    for (const auto& [index, checkpoint] : checkpoints)
      records.push_back(checkpoint_record({part.name, index}, checkpoint));
  }
  return records;
}

std::vector<std::string> erase_snapshots(kafka::Admin& admin, const AppRecord& record, const WorkerOptions& options) {
  if (!record.snapshot_urls.contains(snapshot_url(options))) return {};
  const auto repository = backup::Repository::open(*options.snapshots, options.application_id);
  std::vector<std::string> tasks = repository->tasks();
  const auto is_own = [&](const std::string& name) {
    const std::optional<assignment::TaskId> task = assignment::parse_task_id(name);
    return task && record.subtopologies.contains(task->subtopology);
  };
  std::vector<std::string> seeds = tasks;
  std::erase_if(seeds, [&](const std::string& name) {
    const std::string task = name.substr(0, name.rfind('.'));
    return name != seed_name(task) || !is_own(task);
  });
  std::erase_if(tasks, std::not_fn(is_own));
  for (const std::string& task : tasks) repository->erase(task, admin.cluster_id(), [] { return false; });
  for (const std::string& task : seeds) repository->erase(task, admin.cluster_id(), [] { return false; });
  return tasks;
}

// Removes what unfinished and withdrawn savepoints have left, and returns the names of the rest.
std::vector<std::string> settle_savepoints(const assignment::ControlState& control, const WorkerOptions& options) {
  std::vector<std::string> kept;
  for (const auto& [name, state] : control.savepoints) {
    if (state.done && assignment::state_of_request(control, name) != nullptr) {
      kept.push_back(name);
    } else if (options.snapshots) {
      const std::string prefix = assignment::attempt_prefix(state.asked_at_ms);
      backup::SavepointStore(*options.snapshots, options.application_id)
          .erase(name, [&](std::string_view attempt) { return attempt.starts_with(prefix); }, [] { return false; });
    }
  }
  return kept;
}

}  // namespace

std::shared_ptr<const topology::Graph> with_matching_topics(std::shared_ptr<const topology::Graph> graph,
                                                            const WorkerOptions& options) {
  if (matches_in(graph->layout()).empty()) return graph;
  require_allowed(graph->layout(), options);
  kafka::Admin admin(admin_config(options), kRequestTimeoutMs);
  return patiently(options, [&] { return with_matching_topics(admin, graph); });
}

ResetOutcome reset_app(const topology::Layout& layout, const WorkerOptions& options, const ResetOrder& order) {
  const api::TopologyDescription version = topology::description_of(layout, options.application_id);
  require_allowed(layout, options);
  kafka::Admin admin(admin_config(options), kRequestTimeoutMs);
  const Millis wait_until = steady_clock_ms() + order.wait_ms;
  const auto is_done = [&](const AppRecord& record) {
    return !order.id.empty() && record.last_reset == order.id && record.unfinished.empty();
  };
  return patiently(options, [&]() -> ResetOutcome {
    if (is_done(read_app_record(admin, options))) return {.done_before = true};
    await_no_workers(admin, options, wait_until);
    ResetOutcome outcome{.offsets = starting_offsets(admin, layout, order)};
    ControlEditor editor(admin, options);
    if (is_done(*editor.state().app)) return {.done_before = true};
    require_unclaimed(admin, version, *editor.state().app, options);

    AppRecord record = with_version(*editor.state().app, version, options);
    record.unfinished = "reset";
    record = shut_out_workers(admin, editor, std::move(record), options);
    outcome.deleted_topics = delete_own_topics(admin, record, options);
    admin.delete_group(options.application_id);

    // No store is recorded, so any version may follow.
    record.description = {};
    record.canonical_stores.clear();
    record.seeded = {};
    record.seeds.clear();
    record.generation = new_generation();
    record.unfinished.clear();
    if (!order.id.empty()) record.last_reset = order.id;
    kafka::CommittedOffsets offsets;
    for (const auto& [partition, offset] : outcome.offsets) offsets[partition] = {offset};
    editor.commit(record, control_after_reset(editor.state(), layout, outcome.offsets), offsets);
    return outcome;
  });
}

CleanupOutcome clean_up_app(const WorkerOptions& options, Millis wait_ms) {
  kafka::Admin admin(admin_config(options), kRequestTimeoutMs);
  const Millis wait_until = steady_clock_ms() + wait_ms;
  return patiently(options, [&]() -> CleanupOutcome {
    if (read_app_record(admin, options).revision == 0) return {};
    await_no_workers(admin, options, wait_until);
    ControlEditor editor(admin, options);
    AppRecord record = *editor.state().app;
    record.unfinished = "cleanup";
    record = shut_out_workers(admin, editor, std::move(record), options);

    CleanupOutcome outcome{.snapshot_tasks = erase_snapshots(admin, record, options),
                           .other_snapshot_urls = record.snapshot_urls};
    outcome.other_snapshot_urls.erase(snapshot_url(options));
    outcome.savepoints = settle_savepoints(editor.state(), options);
    outcome.deleted_topics = delete_own_topics(admin, record, options);
    admin.delete_group(options.application_id);
    // Last, since it holds the record that a second attempt would need.
    delete_topics(admin, {control_topic(options.application_id)});
    outcome.deleted_topics.insert(control_topic(options.application_id));
    return outcome;
  });
}

}  // namespace millrace::runtime
