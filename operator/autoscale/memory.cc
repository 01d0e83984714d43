#include "operator/autoscale/memory.h"

#include <algorithm>

#include "common/api/stream_app.h"
#include "common/base/units.h"

namespace millrace::op {
namespace {

constexpr int kFormat = 1;

std::optional<int> workers_at(const Json& object, std::string_view path) {
  const std::optional<std::int64_t> count = count_at(object, path);
  return count ? std::optional(static_cast<int>(std::min<std::int64_t>(*count, spec::kMaxReplicas))) : std::nullopt;
}

void put_time(Json& object, const char* name, std::optional<Millis> time) {
  if (time) object[name] = format_time(*time);
}

void put_text(Json& object, const char* name, const std::string& text) {
  if (!text.empty()) object[name] = text;
}

ScalingStatus::Sleep read_sleep(const Json& asleep) {
  ScalingStatus::Sleep sleep{.version = text_at(asleep, "version")};
  const Json& offsets = at(asleep, "offsets");
  if (!offsets.is_object()) return sleep;
  for (const auto& [topic, offset] : offsets.items()) {
    if (offset.is_number_integer()) sleep.offsets[topic] = offset.get<std::int64_t>();
  }
  return sleep;
}

ScalingStatus::Standbys read_standbys(const Json& standbys) {
  return {.count = workers_at(standbys, "count").value_or(0),
          .target_ms = spec::parse_duration(text_at(standbys, "recoveryTarget")).value_or(0),
          .spare_since = time_at(standbys, "spareSince"),
          .slowdown_percent = count_at(standbys, "restoreTimePercent"),
          .target_met = at(standbys, "targetMet") != false,
          .message = text_at(standbys, "message")};
}

Json standbys_json(const ScalingStatus::Standbys& standbys) {
  Json json;
  json["count"] = standbys.count;
  json["recoveryTarget"] = spec::format_duration(standbys.target_ms);
  json["targetMet"] = standbys.target_met;
  put_text(json, "message", standbys.message);
  put_time(json, "spareSince", standbys.spare_since);
  if (standbys.slowdown_percent) json["restoreTimePercent"] = *standbys.slowdown_percent;
  return json;
}

}  // namespace

ScalingStatus read_scaling_status(const Json& scaling) {
  if (integer_at(scaling, "format") != kFormat) return {};
  ScalingStatus status{.workers = workers_at(scaling, "workers"),
                       .recommended = workers_at(scaling, "recommended"),
                       .reason = text_at(scaling, "reason"),
                       .message = text_at(scaling, "message"),
                       .short_since = time_at(scaling, "shortSince"),
                       .spare_since = time_at(scaling, "spareSince"),
                       .spare_peak = workers_at(scaling, "sparePeak").value_or(0),
                       .idle_since = time_at(scaling, "idleSince"),
                       .draining_since = time_at(scaling, "drainingSince")};
  if (const Json& last = at(scaling, "lastDecision"); last.is_object()) {
    status.last = {count_at(last, "number").value_or(0), time_at(last, "time").value_or(0), text_at(last, "reason"),
                   text_at(last, "message")};
  }
  if (const Json& trial = at(scaling, "trial"); trial.is_object()) {
    status.trial = {time_at(trial, "time").value_or(0), count_at(trial, "capacity").value_or(0),
                    count_at(trial, "expected").value_or(0)};
  }
  if (const Json& asleep = at(scaling, "asleep"); asleep.is_object()) status.asleep = read_sleep(asleep);
  if (const Json& standbys = at(scaling, "standbys"); standbys.is_object()) status.standbys = read_standbys(standbys);
  return status;
}

Json to_json(const ScalingStatus& status) {
  Json json;
  if (status == ScalingStatus()) return json;
  json["format"] = kFormat;
  if (status.workers) json["workers"] = *status.workers;
  if (status.recommended) json["recommended"] = *status.recommended;
  put_text(json, "reason", status.reason);
  put_text(json, "message", status.message);
  put_time(json, "shortSince", status.short_since);
  put_time(json, "spareSince", status.spare_since);
  if (status.spare_since) json["sparePeak"] = status.spare_peak;
  put_time(json, "idleSince", status.idle_since);
  put_time(json, "drainingSince", status.draining_since);
  if (status.last) {
    Json& last = json["lastDecision"];
    last["number"] = status.last->number;
    put_time(last, "time", status.last->at);
    put_text(last, "reason", status.last->reason);
    put_text(last, "message", status.last->message);
  }
  if (status.trial) {
    Json& trial = json["trial"];
    put_time(trial, "time", status.trial->at);
    trial["capacity"] = status.trial->capacity;
    trial["expected"] = status.trial->expected;
  }
  if (status.asleep) {
    json["asleep"]["offsets"] = status.asleep->offsets;
    put_text(json["asleep"], "version", status.asleep->version);
  }
  if (status.standbys) json["standbys"] = standbys_json(*status.standbys);
  return json;
}

}  // namespace millrace::op
