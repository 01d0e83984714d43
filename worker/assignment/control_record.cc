#include "worker/assignment/control_record.h"

#include <fmt/format.h>

#include <charconv>

#include "common/base/stored_json.h"

namespace millrace::assignment {

using json = StoredJson;

// Maps keyed by task are written as arrays of pairs.
void to_json(json& out, const TaskId& task) { out = to_string(task); }

void from_json(const json& in, TaskId& task) {
  const std::optional<TaskId> parsed = parse_task_id(in.get<std::string>());
  if (!parsed) throw std::invalid_argument("a task's name is malformed");
  task = *parsed;
}

// These member names are the stored format: renaming one needs a new kControlFormat.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AppRecord, revision, generation, subtopologies, snapshot_urls, unfinished,
                                   last_reset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerInfo, name, endpoint, node, zone, transactional_ids, draining)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SubtopologyShape, partitions, stateful)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shape, version, subtopologies)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StandbySetting, count, set_at_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Copy, offset, warm)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report, worker, shape, shape_since_ms, changelog_ids, standbys, copies, load,
                                   released)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TaskPlan, owner, grant, previous, revoked, successor, standbys, uploader, load)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, epoch, shape_version, changelog_ids, standbys, workers, tasks, fenced)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OffsetCheckpoint, grant, offsets, progress, topic_ids)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SnapshotRequest, keep, asked_at_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SnapshotNote, id, taken_at_ms, offset, bytes, uploaded_bytes, duration_ms, answered,
                                   error, failed_at_ms)

namespace {

constexpr std::string_view kAppKey = "app";
constexpr std::string_view kPlanKey = "plan";
constexpr std::string_view kReportPrefix = "report/";
constexpr std::string_view kCheckpointPrefix = "bookmark/";
constexpr std::string_view kSnapshotPrefix = "snapshot/";
constexpr std::string_view kRequestPrefix = "request/";
constexpr int kMaxDepth = 16;

std::string encode(json body) { return encode_versioned(std::move(body), kControlFormat); }

json decode(std::string_view value) {
  if (value.size() > kMaxControlRecordBytes) {
    throw std::invalid_argument("it is over " + std::to_string(kMaxControlRecordBytes) + " bytes");
  }
  return decode_versioned(value, kMaxDepth, kControlFormat,
                          "it has format {} and this version reads up to {}; upgrade this worker");
}

AppRecord read_app_record(const json& body) {
  std::optional<api::TopologyDescription> parsed = api::parse_description(body.at("outline").dump());
  if (!parsed) throw std::invalid_argument("its outline is damaged, too large or of a newer format");
  auto record = body.get<AppRecord>();
  record.description = std::move(*parsed);
  return record;
}

template <typename Map>
void set_or_erase(Map& entries, const typename Map::key_type& key, NullableBytes value) {
  if (value) {
    entries.insert_or_assign(key, decode(*value).get<typename Map::mapped_type>());
  } else {
    entries.erase(key);
  }
}

}  // namespace

std::string to_string(const TaskId& task) { return fmt::format("{}_{}", task.subtopology, task.partition); }

std::optional<TaskId> parse_task_id(std::string_view text) {
  const std::size_t cut = text.rfind('_');
  if (cut == std::string_view::npos || cut == 0) return std::nullopt;
  TaskId task{std::string(text.substr(0, cut))};
  std::from_chars(text.data() + cut + 1, text.data() + text.size(), task.partition);
  if (task.partition < 0 || to_string(task) != text) return std::nullopt;
  return task;
}

// A topology description has a format number of its own, since it is also published alone.
ControlRecord app_record(const AppRecord& record) {
  json body = record;
  body["outline"] = json::parse(to_text(record.description));
  return {std::string(kAppKey), encode(std::move(body))};
}

ControlRecord plan_record(const Plan& plan) { return {std::string(kPlanKey), encode(plan)}; }

ControlRecord report_record(const InstanceId& instance, const Report& report) {
  return {report_tombstone(instance).key, encode(report)};
}

ControlRecord report_tombstone(const InstanceId& instance) {
  return {std::string(kReportPrefix) + instance, std::nullopt};
}

ControlRecord checkpoint_record(const TaskId& task, const OffsetCheckpoint& checkpoint) {
  return {std::string(kCheckpointPrefix) + to_string(task), encode(checkpoint)};
}

ControlRecord snapshot_record(const TaskId& task, const SnapshotNote& note) {
  return {std::string(kSnapshotPrefix) + to_string(task), encode(note)};
}

ControlRecord request_record(const std::string& name, const std::optional<SnapshotRequest>& request) {
  return {std::string(kRequestPrefix) + name, request ? std::optional(encode(*request)) : std::nullopt};
}

std::vector<ControlRecord> tombstones(const ControlState& state) {
  std::vector<ControlRecord> records;
  for (const auto& [instance, report] : state.reports) records.push_back(report_tombstone(instance));
  for (const auto& [task, checkpoint] : state.checkpoints) records.push_back({checkpoint_record(task, checkpoint).key});
  for (const auto& [task, note] : state.snapshots) records.push_back({snapshot_record(task, note).key});
  for (const auto& [name, request] : state.snapshot_requests) records.push_back(request_record(name, std::nullopt));
  return records;
}

void apply_record(std::string_view key, NullableBytes value, ControlState& state) {
  try {
    if (key == kAppKey) {
      state.app = std::make_shared<AppRecord>(value ? read_app_record(decode(*value)) : AppRecord{});
    } else if (key == kPlanKey) {
      state.plan = value ? decode(*value).get<Plan>() : Plan{};
    } else if (key.starts_with(kReportPrefix)) {
      set_or_erase(state.reports, InstanceId(key.substr(kReportPrefix.size())), value);
    } else if (key.starts_with(kCheckpointPrefix)) {
      set_or_erase(state.checkpoints, json(key.substr(kCheckpointPrefix.size())).get<TaskId>(), value);
    } else if (key.starts_with(kSnapshotPrefix)) {
      set_or_erase(state.snapshots, json(key.substr(kSnapshotPrefix.size())).get<TaskId>(), value);
    } else if (key.starts_with(kRequestPrefix)) {
      set_or_erase(state.snapshot_requests, std::string(key.substr(kRequestPrefix.size())), value);
    }
  } catch (const std::exception& error) {
    throw UnreadableControlRecord(
        fmt::format("cannot read the control record {}: {}", key.substr(0, 200), error.what()));
  }
}

}  // namespace millrace::assignment
