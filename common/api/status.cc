#include "common/api/status.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/api/status_codec.h"
#include "common/api/stream_app.h"
#include "common/base/units.h"

namespace millrace::api {
namespace codec {
namespace {

constexpr int kFormat = 1;  // Of `scaling` and of `rollout`.
constexpr const char* kGenerationHelp = "The generation that this describes.";

Codec<std::string> text() {
  return {[](const Json& json) { return json.is_string() ? std::optional(json.get<std::string>()) : std::nullopt; },
          [](const std::string& value) { return Json(value); },
          {{"type", "string"}}};
}

Codec<bool> flag() {
  return {[](const Json& json) { return json.is_boolean() ? std::optional(json.get<bool>()) : std::nullopt; },
          [](bool value) { return Json(value); },
          {{"type", "boolean"}}};
}

Codec<std::int64_t> integer() {
  return {kube::as_integer, [](std::int64_t value) { return Json(value); }, {{"type", "integer"}}};
}

Codec<std::int64_t> int64() { return with(integer(), {{"format", "int64"}}); }

Codec<std::int64_t> count() {
  Codec<std::int64_t> codec = int64();
  codec.read = kube::as_count;
  return codec;
}

Codec<int> worker_count() {
  const auto read = [](const Json& json) -> std::optional<int> {
    const std::optional<std::int64_t> value = kube::as_count(json);
    if (!value) return std::nullopt;
    return static_cast<int>(std::min<std::int64_t>(*value, spec::kMaxReplicas));
  };
  return {read, [](int value) { return Json(value); }, {{"type", "integer"}}};
}

Codec<Millis> date_time() {
  return {[](const Json& json) { return json.is_string() ? spec::parse_time(json.get<std::string>()) : std::nullopt; },
          [](Millis value) { return Json(kube::format_time(value)); },
          {{"type", "string"}, {"format", "date-time"}}};
}

Codec<Millis> duration() {
  return {
      [](const Json& json) { return json.is_string() ? spec::parse_duration(json.get<std::string>()) : std::nullopt; },
      [](Millis value) { return Json(spec::format_duration(value)); },
      {{"type", "string"}}};
}

Codec<std::optional<bool>> condition_status() {
  const auto read = [](const Json& json) {
    return std::make_optional(json == "True" || json == "False" ? std::optional(json == "True") : std::nullopt);
  };
  const auto write = [](std::optional<bool> holds) { return Json(!holds ? "Unknown" : *holds ? "True" : "False"); };
  return {read, write, {{"type", "string"}, {"enum", Json::array({"True", "False", "Unknown"})}}};
}

Codec<TopicOffsets> topic_offsets() {
  const auto read = [](const Json& json) {
    TopicOffsets offsets;
    if (!json.is_object()) return offsets;
    for (const auto& [topic, stored] : json.items()) {
      if (const std::optional<std::int64_t> offset = kube::as_integer(stored)) offsets[topic] = *offset;
    }
    return offsets;
  };
  return {read, [](const TopicOffsets& offsets) { return Json(offsets); }, {{"type", "object"}}};
}

// Stores the format's version. Of another version, only what `salvage` keeps is read.
template <typename Struct>
Codec<Struct> versioned(const Codec<Struct>& codec, Struct (*salvage)(const Struct&)) {
  const auto read = [read = codec.read, salvage](const Json& json) {
    const Struct value = read(json).value_or(Struct());
    return kube::integer_at(json, "format") == kFormat ? value : salvage(value);
  };
  const auto write = [write = codec.write](const Struct& value) {
    Json json = write(value);
    json["format"] = kFormat;
    return json;
  };
  return {read, write, codec.schema};
}

Codec<ScalingStatus> scaling() {
  using S = ScalingStatus;
  const auto decision = object<S::Decision>({
      always("number", &S::Decision::number, count()),
      always("time", &S::Decision::at, date_time()),
      if_set("reason", &S::Decision::reason, text()),
      if_set("message", &S::Decision::message, text()),
  });
  const auto trial = object<S::Trial>({
      always("time", &S::Trial::at, date_time()),
      always("capacity", &S::Trial::capacity, count()),
      always("expected", &S::Trial::expected, count()),
  });
  const auto sleep = object<S::Sleep>({
      always("offsets", &S::Sleep::offsets, topic_offsets()),
      if_set("version", &S::Sleep::version, text()),
  });
  const auto standbys = object<S::Standbys>({
      always("count", &S::Standbys::count, worker_count()),
      always("recoveryTarget", &S::Standbys::target_ms, duration()),
      always("targetMet", &S::Standbys::target_met, flag()),
      if_set("message", &S::Standbys::message, text()),
      if_set("spareSince", &S::Standbys::spare_since, date_time()),
      if_set("restoreTimePercent", &S::Standbys::slowdown_percent, count()),
  });
  const auto fields = object<S>({
      if_set("workers", &S::workers, worker_count()),
      if_set("recommended", &S::recommended, worker_count()),
      if_set("reason", &S::reason, text()),
      if_set("message", &S::message, text()),
      if_set("lastDecision", &S::last, decision),
      if_set("shortSince", &S::short_since, date_time()),
      if_set("spareSince", &S::spare_since, date_time()),
      if_set("sparePeak", &S::spare_peak, worker_count()),
      if_set("idleSince", &S::idle_since, date_time()),
      if_set("drainingSince", &S::draining_since, date_time()),
      if_set("trial", &S::trial, trial),
      if_set("asleep", &S::asleep, sleep),
      if_set("standbys", &S::standbys, standbys),
  });
  return versioned<S>(fields, [](const S&) { return S(); });
}

Codec<RolloutStatus> rollout() {
  using R = RolloutStatus;
  const auto release = object<Release>({
      always("version", &Release::version, text()),
      always("image", &Release::image, text()),
  });
  const auto stable = object<R::Stable>({
      inlined(&R::Stable::release, release),
      always("revision", &R::Stable::revision, text()),
      always("retry", &R::Stable::retry, text()),
      always("sinceMs", &R::Stable::since, count()),
      always("failing", &R::Stable::failing, flag()),
  });
  const auto held = object<R::Held>({
      inlined(&R::Held::release, release),
      always("attempt", &R::Held::attempt, text()),
      always("reason", &R::Held::reason, text()),
      always("message", &R::Held::message, text()),
  });
  const auto change = object<R::Change>({
      always("revision", &R::Change::revision, text()),
      always("sinceMs", &R::Change::since, count()),
      if_set("spareSinceMs", &R::Change::spare_since, count()),
  });
  const auto drain = object<R::Drain>({
      always("uid", &R::Drain::uid, text()),
      always("sinceMs", &R::Drain::since, count()),
  });
  const auto displaced = object<R::Displaced>({
      always("pod", &R::Displaced::pod, text()),
      always("uid", &R::Displaced::uid, text()),
      always("node", &R::Displaced::node, text()),
      always("evicted", &R::Displaced::evicted, flag()),
      always("sinceMs", &R::Displaced::since, count()),
  });
  const auto headway = object<R::Headway>({
      always("goal", &R::Headway::goal, text()),
      always("steps", &R::Headway::steps, count()),
      always("backlog", &R::Headway::backlog, count()),
      always("atMs", &R::Headway::at, count()),
  });
  const auto fields = object<R>({
      if_set("stable", &R::stable, stable),
      if_set("previous", &R::previous, release),
      if_set("held", &R::held, held),
      if_set("change", &R::change, change),
      if_set("drain", &R::drain, drain),
      if_set("giveUpAtMs", &R::give_up_at, count()),
      if_set("snapshotSinceMs", &R::snapshot_since, count()),
      if_set("reprocessed", &R::reprocessed, list<std::vector<std::string>>(text())),
      if_set("clonedFrom", &R::cloned_from, text()),
      if_set("displaced", &R::displaced, list<std::vector<R::Displaced>>(displaced)),
      if_set("headway", &R::headway, headway),
  });
  // Forgetting an id would discard the app's state a second time.
  return versioned<R>(
      fields, [](const R& other) { return R{.reprocessed = other.reprocessed, .cloned_from = other.cloned_from}; });
}

Codec<TenancyStatus> tenancy() {
  return object<TenancyStatus>({
      if_set("policy", &TenancyStatus::policy, text()),
      if_set("claimedBrokers", &TenancyStatus::claimed_brokers, list<std::set<std::string>>(text())),
      if_set("audit", &TenancyStatus::audit, text()),
  });
}

Codec<TaskCounts> tasks() {
  return object<TaskCounts>({
      always("total", &TaskCounts::total, integer(), "Tasks that the app has."),
      always("active", &TaskCounts::active, integer(), "Tasks that are running."),
      always("standby", &TaskCounts::standby, integer(), "Standby copies."),
  });
}

Codec<SkipStatus> last_skip() {
  using S = SkipStatus;
  return object<S>({
      always("request", &S::request, text(), "The value of the annotation millrace.dev/skip."),
      always("accepted", &S::accepted, flag(), "Whether the app passes over the record."),
      always("message", &S::message, text(), "What happens to the record, or why nothing does."),
  });
}

const Codec<DroppedRecords>& dropped_records() {
  using D = DroppedRecords;
  static const auto codec = object<D>({
      always("flow", &D::flow, text(), "The flow that has the step."),
      always("step", &D::step, text(), "The step's name, or else its kind."),
      always("reason", &D::reason, text(),
             "late, null_key, null_value, skipped, skipped_on_request, dead_letter or duplicate."),
      always("records", &D::records, count(), "Since each task started on its worker."),
      if_set("updateTime", &D::updated_at, date_time(), "When `records` last changed."),
  });
  return codec;
}

Codec<SnapshotSummary> snapshots() {
  using S = SnapshotSummary;
  return object<S>({
      if_set("lastTime", &S::last_taken_at, date_time(), "When a task last had a snapshot taken."),
      if_set("bytes", &S::bytes, int64(), "Of each task's last snapshot, added up."),
      if_set("estimatedRestoreSeconds", &S::estimated_restore_seconds, int64(),
             "For the worker with the most state, should it lose its disk now."),
  });
}

Codec<std::vector<Condition>> conditions() {
  const auto condition = object<Condition>({
      always("type", &Condition::type, text(), "The condition's name."),
      always("status", &Condition::holds, condition_status(), "Whether it holds."),
      always("reason", &Condition::reason, text(), "Why, in one word."),
      always("message", &Condition::message, text(), "Why, and what to do."),
      if_set("lastTransitionTime", &Condition::last_transition, date_time(), "When `status` last changed."),
      if_set("observedGeneration", &Condition::observed_generation, int64(), kGenerationHelp),
  });
  return with(list<std::vector<Condition>>(with(condition, {{"required", Json::array({"type", "status"})}})),
              {{"x-kubernetes-list-type", "map"}, {"x-kubernetes-list-map-keys", Json::array({"type"})}});
}

const Codec<Status>& app_status() {
  static const auto codec = object<Status>({
      if_set("observedGeneration", &Status::observed_generation, int64(), kGenerationHelp),
      if_set("applicationId", &Status::application_id, text(), "The application id in use."),
      if_set("version", &Status::version, text(), "Of the manifest that workers should run."),
      always("replicas", &Status::replicas, integer(), "Worker pods that exist."),
      always("readyReplicas", &Status::ready_replicas, integer(), "Worker pods that are ready."),
      if_set("selector", &Status::selector, text(), "The label selector of the workers' pods."),
      if_set("lag", &Status::lag, int64(), "Records that wait to be processed."),
      if_set("tasks", &Status::tasks, tasks(), "A task is one partition of one sub-topology."),
      if_set("dropped", &Status::dropped,
             with(list<std::vector<DroppedRecords>>(dropped_records()),
                  {{"maxItems", kMaxDropCauses}, {"x-kubernetes-list-type", "atomic"}}),
             "Records that steps dropped, for at most 20 causes, with late and null_key first."),
      if_set("lastSkip", &Status::last_skip, last_skip(), "The last request to skip a record that has ended."),
      if_set("snapshots", &Status::snapshots, snapshots(), "As the workers last told it."),
      if_set("scaling", &Status::scaling, unchecked(scaling()), "The number of workers and standbys, and why."),
      if_set("rollout", &Status::rollout, unchecked(rollout()), "How far a change has come."),
      if_set("tenancy", &Status::tenancy, unchecked(tenancy()), "The policy that applies to the app."),
      if_set("restoreNote", &Status::restore_note, text(), "What a task's restore passed over, and why."),
      if_set("conditions", &Status::conditions, conditions(),
             "Valid, Progressing and Ready; Reconciling or Stalled while they hold; SnapshotsHealthy with "
             "spec.snapshots."),
  });
  return codec;
}

// Any value shows that the snapshot was completed. Taking it again would pass off newer state as the old.
Codec<Millis> completion_time() {
  Codec<Millis> codec = date_time();
  codec.read = [read = codec.read](const Json& json) {
    return json.is_null() ? std::nullopt : std::optional(read(json).value_or(0));
  };
  return codec;
}

const Codec<StreamSnapshotStatus>& stream_snapshot_status() {
  using S = StreamSnapshotStatus;
  static const auto codec = object<S>({
      always("phase", &S::phase, text(),
             "Pending, InProgress, Failing (the workers keep trying), Completed, or Lost (it was completed, but is no "
             "longer kept)."),
      always("message", &S::message, text(), "What it waits for, or why it fails."),
      always("request", &S::request, text(), "The name that workers and the snapshots' labels know it by."),
      if_set("completionTime", &S::completed_at, completion_time(), "When every task was seen to have one."),
      if_set("applicationId", &S::application_id, text(), "Of a savepoint: the id of the app that it was taken of."),
  });
  return codec;
}

Json described(Json schema) {
  schema["description"] = "What the operator last saw.";
  return schema;
}

}  // namespace
}  // namespace codec

const Condition& Status::condition(std::string_view type) const {
  static const Condition kAbsent;
  const auto found = std::ranges::find(conditions, type, &Condition::type);
  return found == conditions.end() ? kAbsent : *found;
}

Status read_status(const kube::Json& stream_app) {
  return codec::app_status().read(kube::at(stream_app, "status")).value_or(Status());
}

StreamSnapshotStatus read_stream_snapshot_status(const kube::Json& stream_snapshot) {
  return codec::stream_snapshot_status().read(kube::at(stream_snapshot, "status")).value_or(StreamSnapshotStatus());
}

kube::Json to_json(const Status& status) { return codec::app_status().write(status); }
kube::Json to_json(const DroppedRecords& dropped) { return codec::dropped_records().write(dropped); }
kube::Json to_json(const StreamSnapshotStatus& status) { return codec::stream_snapshot_status().write(status); }

kube::Json status_schema() {
  kube::Json schema = codec::described(codec::app_status().schema);
  // Flux takes an object that has no status at all for a healthy one.
  schema["default"] = {{"observedGeneration", -1}};
  return schema;
}

kube::Json stream_snapshot_status_schema() { return codec::described(codec::stream_snapshot_status().schema); }

}  // namespace millrace::api
