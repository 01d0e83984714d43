#include "worker/assignment/control_record.h"

#include <fmt/format.h>

#include <charconv>
#include <tuple>
#include <type_traits>
#include <utility>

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
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FirstRead, at_ms, partitions, topic_ids)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SeededStores, subtopologies, offsets)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerInfo, name, endpoint, node, zone, transactional_ids, draining)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SubtopologyTasks, partitions, stateful)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TopologyFingerprint, version, subtopologies)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StandbySetting, count, set_at_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Skip, topic, topic_id, partition, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Copy, offset, warm)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SnapshotRequest, keep, asked_at_ms, consistent)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavepointState, asked_at_ms, attempt, app_revision, epochs, workers, done, bytes,
                                   pause_ms, failures, error, failed_at_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CutNote, attempt, stage, ends, pause_ms, stored_tasks, bytes, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SnapshotNote, id, taken_at_ms, offset, bytes, uploaded_bytes, duration_ms, answered,
                                   error, failed_at_ms)

// These types have members whose stored keys are other than their names.
template <typename T>
constexpr auto kKeys = std::tuple{};
template <>
constexpr auto kKeys<Report> = std::tuple{std::pair{"worker", &Report::worker},
                                          std::pair{"shape", &Report::fingerprint},
                                          std::pair{"shape_since_ms", &Report::fingerprint_since_ms},
                                          std::pair{"changelog_ids", &Report::changelog_ids},
                                          std::pair{"standbys", &Report::standbys},
                                          std::pair{"copies", &Report::copies},
                                          std::pair{"load", &Report::load},
                                          std::pair{"released", &Report::released}};
template <>
constexpr auto kKeys<TaskAssignment> =
    std::tuple{std::pair{"owner", &TaskAssignment::owner},         std::pair{"grant", &TaskAssignment::epoch},
               std::pair{"previous", &TaskAssignment::previous},   std::pair{"revoked", &TaskAssignment::revoked},
               std::pair{"successor", &TaskAssignment::successor}, std::pair{"standbys", &TaskAssignment::standbys},
               std::pair{"uploader", &TaskAssignment::uploader},   std::pair{"load", &TaskAssignment::load}};
template <>
constexpr auto kKeys<Assignment> = std::tuple{std::pair{"epoch", &Assignment::epoch},
                                              std::pair{"shape_version", &Assignment::fingerprint_version},
                                              std::pair{"changelog_ids", &Assignment::changelog_ids},
                                              std::pair{"standbys", &Assignment::standbys},
                                              std::pair{"workers", &Assignment::workers},
                                              std::pair{"tasks", &Assignment::tasks},
                                              std::pair{"fenced", &Assignment::fenced}};
template <>
constexpr auto kKeys<OffsetCheckpoint> = std::tuple{
    std::pair{"grant", &OffsetCheckpoint::epoch}, std::pair{"offsets", &OffsetCheckpoint::offsets},
    std::pair{"progress", &OffsetCheckpoint::progress}, std::pair{"topic_ids", &OffsetCheckpoint::topic_ids}};

template <typename T>
concept HasKeys = !std::is_same_v<decltype(kKeys<T>), const std::tuple<>>;

template <HasKeys T>
void to_json(json& out, const T& value) {
  std::apply([&](const auto&... key) { ((out[key.first] = value.*key.second), ...); }, kKeys<T>);
}

template <HasKeys T>
void from_json(const json& in, T& value) {
  std::apply([&](const auto&... key) { (in.at(key.first).get_to(value.*key.second), ...); }, kKeys<T>);
}

namespace {

constexpr std::string_view kAppKey = "app";
constexpr std::string_view kAssignmentKey = "plan";
constexpr std::string_view kReportPrefix = "report/";
constexpr std::string_view kCheckpointPrefix = "bookmark/";
constexpr std::string_view kSnapshotPrefix = "snapshot/";
constexpr std::string_view kRequestPrefix = "request/";
constexpr std::string_view kSavepointPrefix = "savepoint/";
constexpr std::string_view kCutPrefix = "cut/";
constexpr std::string_view kSkipPrefix = "skip/";
constexpr std::string_view kFailurePrefix = "failure/";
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
  if (!parsed) throw std::invalid_argument("its topology description is damaged, too large or of a newer format");
  auto record = body.get<AppRecord>();
  record.description = std::move(*parsed);
  if (body.contains("canonical_stores")) body.at("canonical_stores").get_to(record.canonical_stores);
  if (body.contains("first_reads")) body.at("first_reads").get_to(record.first_reads);
  if (body.contains("cloned_from")) body.at("cloned_from").get_to(record.cloned_from);
  if (body.contains("topology")) body.at("topology").get_to(record.topology);
  if (body.contains("finishing")) body.at("finishing").get_to(record.finishing);
  if (body.contains("finishing_ends")) body.at("finishing_ends").get_to(record.finishing_ends);
  if (body.contains("seeded")) body.at("seeded").get_to(record.seeded);
  if (body.contains("seeds")) body.at("seeds").get_to(record.seeds);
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
  if (!record.canonical_stores.empty()) body["canonical_stores"] = record.canonical_stores;
  if (!record.first_reads.empty()) body["first_reads"] = record.first_reads;
  if (!record.cloned_from.empty()) body["cloned_from"] = record.cloned_from;
  if (!record.topology.empty()) body["topology"] = record.topology;
  if (!record.finishing.empty()) body["finishing"] = record.finishing;
  if (!record.finishing_ends.empty()) body["finishing_ends"] = record.finishing_ends;
  if (!record.seeded.subtopologies.empty()) body["seeded"] = record.seeded;
  if (!record.seeds.empty()) body["seeds"] = record.seeds;
  return {std::string(kAppKey), encode(std::move(body))};
}

ControlRecord assignment_record(const Assignment& assignment) {
  return {std::string(kAssignmentKey), encode(assignment)};
}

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

ControlRecord savepoint_record(const std::string& name, const std::optional<SavepointState>& state) {
  return {std::string(kSavepointPrefix) + name, state ? std::optional(encode(*state)) : std::nullopt};
}

ControlRecord cut_record(const InstanceId& instance, const std::optional<CutNote>& note) {
  return {std::string(kCutPrefix) + instance, note ? std::optional(encode(*note)) : std::nullopt};
}

ControlRecord skip_record(const Skip& skip) {
  return {fmt::format("{}{}/{}/{}", kSkipPrefix, skip.topic, skip.partition, skip.offset), encode(skip)};
}

ControlRecord failure_record(const Skip& record) {
  return {fmt::format("{}{}/{}/{}", kFailurePrefix, record.topic, record.partition, record.offset), encode(record)};
}

std::vector<ControlRecord> tombstones(const ControlState& state) {
  std::vector<ControlRecord> records;
  for (const auto& [instance, report] : state.reports) records.push_back(report_tombstone(instance));
  for (const auto& [task, checkpoint] : state.checkpoints) records.push_back({checkpoint_record(task, checkpoint).key});
  for (const auto& [task, note] : state.snapshots) records.push_back({snapshot_record(task, note).key});
  for (const auto& [name, failed] : state.failures) records.push_back({failure_record(failed).key});
  for (const auto& [name, skip] : state.skips) records.push_back({skip_record(skip).key});
  for (const auto& [instance, note] : state.cut_notes) records.push_back(cut_record(instance, std::nullopt));
  // The state of an unfinished savepoint stays too, so that the next leader removes its files.
  for (const auto& [name, request] : state.snapshot_requests) {
    const auto savepoint = state.savepoints.find(name);
    if (savepoint != state.savepoints.end() && savepoint->second.done) continue;
    records.push_back(request_record(name, std::nullopt));
  }
  return records;
}

void apply_record(std::string_view key, NullableBytes value, ControlState& state) {
  try {
    if (key == kAppKey) {
      state.app = std::make_shared<AppRecord>(value ? read_app_record(decode(*value)) : AppRecord{});
    } else if (key == kAssignmentKey) {
      state.assignment = value ? decode(*value).get<Assignment>() : Assignment{};
    } else if (key.starts_with(kReportPrefix)) {
      set_or_erase(state.reports, InstanceId(key.substr(kReportPrefix.size())), value);
    } else if (key.starts_with(kCheckpointPrefix)) {
      set_or_erase(state.checkpoints, json(key.substr(kCheckpointPrefix.size())).get<TaskId>(), value);
    } else if (key.starts_with(kSnapshotPrefix)) {
      set_or_erase(state.snapshots, json(key.substr(kSnapshotPrefix.size())).get<TaskId>(), value);
    } else if (key.starts_with(kSavepointPrefix)) {
      set_or_erase(state.savepoints, std::string(key.substr(kSavepointPrefix.size())), value);
    } else if (key.starts_with(kCutPrefix)) {
      set_or_erase(state.cut_notes, InstanceId(key.substr(kCutPrefix.size())), value);
    } else if (key.starts_with(kFailurePrefix)) {
      set_or_erase(state.failures, std::string(key.substr(kFailurePrefix.size())), value);
    } else if (key.starts_with(kSkipPrefix)) {
      set_or_erase(state.skips, std::string(key.substr(kSkipPrefix.size())), value);
    } else if (key.starts_with(kRequestPrefix)) {
      set_or_erase(state.snapshot_requests, std::string(key.substr(kRequestPrefix.size())), value);
    }
  } catch (const std::exception& error) {
    throw UnreadableControlRecord(
        fmt::format("cannot read the control record {}: {}", key.substr(0, 200), error.what()));
  }
}

}  // namespace millrace::assignment
