#include "worker/admin/maintenance.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <thread>

#include "common/base/log.h"
#include "common/kafka/diagnosis.h"
#include "state-backup/repository.h"
#include "worker/assignment/control_record.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/group/admission.h"
#include "worker/runtime/group/admission_rules.h"
#include "worker/runtime/group/control_editor.h"
#include "worker/runtime/topics/input_starts.h"
#include "worker/runtime/topics/matching_topics.h"
#include "worker/runtime/topics/required_topics.h"

namespace millrace::runtime {
namespace {

using assignment::AppRecord;
using assignment::ControlRecord;

constexpr Millis kPatienceMs = 30'000;
constexpr std::chrono::milliseconds kPause{200};

// Repeats `work` while the broker is electing a leader or loading a coordinator.
template <typename Work>
auto patiently(const WorkerOptions& options, Work work) {
  for (std::optional<Millis> give_up_at;; std::this_thread::sleep_for(kPause)) {
    try {
      return work();
    } catch (const kafka::Error& error) {
      if (error.code() == RD_KAFKA_RESP_ERR__FENCED) {
        throw Fatal("Fenced", "a worker, or another reset or cleanup, changed the app meanwhile; run this again");
      }
      if (!give_up_at) give_up_at = steady_clock_ms() + kPatienceMs;
      const WorkerProblem problem = to_problem(error, options);
      if (kafka::diagnose(error) || steady_clock_ms() > *give_up_at) throw Fatal(problem.reason, problem.message);
      log::debug("{}; trying again", problem.message);
    }
  }
}

void await_no_workers(kafka::Admin& admin, const WorkerOptions& options, Millis until) {
  for (;; std::this_thread::sleep_for(kPause)) {
    const std::set<std::string> members = admin.group_members(options.application_id);
    if (members.empty()) return;
    if (steady_clock_ms() < until) continue;
    throw Fatal("WorkersRunning",
                fmt::format("group {} still has {} member{}, such as {}; stop every worker first. One that was killed "
                            "stays for its session time-out, which --wait can cover",
                            options.application_id, members.size(), members.size() > 1 ? "s" : "", *members.begin()));
  }
}

void fence(const WorkerOptions& options, const std::string& transactional_id) {
  kafka::Producer producer(control_producer_config(options, transactional_id), kRequestTimeoutMs);
  kafka::Producer::init_transactions(std::array{&producer});
}

// Writes `record`, which must be marked as unfinished, and returns once nothing of the app can commit any more. A
// worker that joins later reads the mark before any assignment that could give it a task.
AppRecord shut_out_workers(kafka::Admin& admin, ControlEditor& editor, AppRecord record, const WorkerOptions& options) {
  record = editor.commit(std::move(record));
  await_no_workers(admin, options, steady_clock_ms() + options.session_timeout_ms + kPatienceMs);
  // A worker that is paused or cut off has left the group, but may yet finish a transaction.
  fence(options, options.application_id + "-planner");
  editor.read();
  for (const auto& [instance, worker] : editor.state().assignment.workers) {
    for (const std::string& id : worker.transactional_ids) fence(options, id);
  }
  return record;
}

void delete_topics(kafka::Admin& admin, const std::set<std::string>& topics) {
  admin.delete_topics(topics);
  // Until every broker knows, a worker could take a deleted topic for its own.
  for (const Millis end = steady_clock_ms() + kRequestTimeoutMs; !admin.describe_topics(topics).empty();) {
    if (steady_clock_ms() > end) throw kafka::Error(RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT, "delete topics");
    std::this_thread::sleep_for(kPause / 4);
  }
}

std::set<std::string> delete_own_topics(kafka::Admin& admin, const AppRecord& record, const WorkerOptions& options) {
  std::set<std::string> topics = record.description.own_topics;
  std::erase_if(topics, [&](const std::string& topic) { return !has_own_name(topic, options.application_id); });
  delete_topics(admin, topics);
  return topics;
}

kafka::Offsets starting_offsets(kafka::Admin& admin, const topology::Layout& layout, const FirstReads& first,
                                const ResetOrder& order) {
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
  kafka::Offsets offsets = order.from_ms ? admin.offsets_at(from_time, *order.from_ms)
                                         : start_offsets(admin, start_times(layout, first, found, wall_clock_ms()));
  offsets.merge(admin.list_offsets(from_start, kafka::Boundary::kStart));
  return offsets;
}

// Leaves the control topic as that of an app that has never run, but for offset checkpoints, which keep the offsets if
// the app starts so late that the broker has forgotten them.
std::vector<ControlRecord> fresh_control(const assignment::ControlState& control, const topology::Layout& layout,
                                         const kafka::Offsets& offsets) {
  std::vector<ControlRecord> records = assignment::tombstones(control);
  records.push_back(assignment_record(assignment::Assignment{.epoch = control.assignment.epoch + 1}));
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
  std::erase_if(tasks, [&](const std::string& name) {
    const std::optional<assignment::TaskId> task = assignment::parse_task_id(name);
    return !task || !record.subtopologies.contains(task->subtopology);
  });
  for (const std::string& task : tasks) repository->erase(task, admin.cluster_id(), [] { return false; });
  return tasks;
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
    const AppRecord before = read_app_record(admin, options);
    if (is_done(before)) return {.done_before = true};
    await_no_workers(admin, options, wait_until);
    const FirstReads first = first_reads(admin, layout, before.first_reads, wall_clock_ms());
    ResetOutcome outcome{.offsets = starting_offsets(admin, layout, first, order)};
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
    record.first_reads = first;
    record.generation = new_generation();
    record.unfinished.clear();
    if (!order.id.empty()) record.last_reset = order.id;
    kafka::CommittedOffsets offsets;
    for (const auto& [partition, offset] : outcome.offsets) offsets[partition] = {offset};
    editor.commit(record, fresh_control(editor.state(), layout, outcome.offsets), offsets);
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
    outcome.deleted_topics = delete_own_topics(admin, record, options);
    admin.delete_group(options.application_id);
    // Last, since it holds the record that a second attempt would need.
    delete_topics(admin, {control_topic(options.application_id)});
    outcome.deleted_topics.insert(control_topic(options.application_id));
    return outcome;
  });
}

}  // namespace millrace::runtime
