#include "worker/server/views.h"

#include <fmt/format.h>

#include <charconv>

#include "common/api/stream_app.h"
#include "common/base/secrets.h"
#include "worker/server/drops.h"
#include "worker/value/json.h"

namespace millrace::server {
namespace {

// Fields whose value is absent are left out.
class JsonObject {
 public:
  JsonObject& json(std::string_view name, std::string_view value) {
    text_ += fmt::format("{}\"{}\":{}", text_.empty() ? "" : ",", name, value);
    return *this;
  }
  JsonObject& text(std::string_view name, std::string_view value) {
    std::string quoted;
    expr::append_json_string(quoted, value);
    return json(name, quoted);
  }
  JsonObject& text_if_any(std::string_view name, std::string_view value) {
    return value.empty() ? *this : text(name, value);
  }
  JsonObject& flag(std::string_view name, bool value) { return json(name, value ? "true" : "false"); }
  template <std::integral Int>
  JsonObject& number(std::string_view name, Int value) {
    return json(name, fmt::to_string(value));
  }
  JsonObject& number(std::string_view name, std::optional<std::int64_t> value) {
    return value ? number(name, *value) : *this;
  }
  JsonObject& amount(std::string_view name, std::optional<double> value) {
    return value ? json(name, fmt::format("{:.6g}", *value)) : *this;
  }
  JsonObject& list(std::string_view name, const auto& items, const auto& to_object) {
    std::string joined;
    for (const auto& item : items) joined += (joined.empty() ? "" : ",") + to_object(item).str();
    return json(name, "[" + joined + "]");
  }
  [[nodiscard]] std::string str() const { return "{" + text_ + "}"; }

 private:
  std::string text_;
};

JsonObject watermark_object(const runtime::WatermarkStatus& watermark) {
  return JsonObject()
      .number("timeMs", watermark.time)
      .text_if_any("heldBy", watermark.held_by)
      .number("waitingRecords", watermark.waiting_records);
}

JsonObject call_object(const runtime::CallStatus& call) {
  return JsonObject()
      .text("flow", call.flow)
      .text("step", call.step)
      .number("waitingRecords", call.waiting_records)
      .text_if_any("outage", call.outage);
}

JsonObject task_object(const runtime::TaskStatus& task) {
  JsonObject object;
  object.text("id", task.id)
      .text("role", task.active ? "active" : "standby")
      .text("state", task.running ? "running" : "restoring")
      .number("lag", task.lag)
      .number("processedRecords", task.processed_records)
      .number("load", task.load)
      .text_if_any("restoredFrom", task.restore.source)
      .text_if_any("restoreNote", task.restore.note)
      .number("restoredRecords", task.restore.restored_records)
      .number("remainingOffsets", task.restore.remaining_offsets)
      .number("timeLeftMs", task.restore.time_left_ms);
  if (const auto& download = task.restore.download) {
    object.number("downloadedBytes", download->bytes).number("snapshotBytes", download->total_bytes);
  }
  if (!task.dropped.empty()) object.json("dropped", drops_json(task.dropped));
  if (task.watermark) object.json("watermark", watermark_object(*task.watermark).str());
  if (!task.calls.empty()) object.list("calls", task.calls, call_object);
  return object;
}

JsonObject measured_task_object(const std::pair<const std::string, runtime::TaskMeasurements>& entry) {
  const runtime::TaskMeasurements& task = entry.second;
  return JsonObject()
      .text("id", entry.first)
      .amount("arrivalRate", task.arrival_rate)
      .amount("repartitionedRate", task.repartitioned_rate)
      .amount("rate", task.rate)
      .number("lag", task.lag)
      .flag("behind", task.behind)
      .amount("busy", task.busy)
      .amount("cpu", task.cpu)
      .number("quietMs", task.quiet_ms)
      .flag("timerPending", task.timer_pending);
}

JsonObject measured_object(const runtime::Measurements& measured) {
  return JsonObject()
      .number("threads", measured.threads)
      .amount("cpuLimit", measured.cpu_limit)
      .amount("cpu", measured.cpu)
      .amount("commitWait", measured.commit_wait)
      .number("commitMs", measured.commit_ms)
      .number("restoreMs", measured.restore_ms)
      .amount("restoreSlowdown", measured.restore_slowdown)
      .list("inputs", measured.positions,
            [](const auto& input) { return JsonObject().text("topic", input.first).number("position", input.second); })
      .list("repartitions", measured.repartitions,
            [](const auto& link) { return JsonObject().text("from", link.first).text("to", link.second); })
      .list("tasks", measured.tasks, measured_task_object);
}

JsonObject snapshot_object(const assignment::SnapshotSummary::Task& task) {
  JsonObject object;
  object.text("id", task.id);
  if (const assignment::SnapshotNote& note = task.note; !note.id.empty()) {
    object.text("snapshot", note.id)
        .number("takenAtMs", note.taken_at_ms)
        .number("bytes", note.bytes)
        .number("uploadedBytes", note.uploaded_bytes)
        .number("durationMs", note.duration_ms);
  }
  return object.number("tailOffsets", task.tail_offsets).text_if_any("error", task.note.error);
}

JsonObject request_object(const assignment::SnapshotSummary::Request& request) {
  JsonObject object;
  object.text("name", request.name).flag("keep", request.keep).flag("done", request.done);
  if (request.consistent) object.flag("consistent", true).text_if_any("progress", request.progress);
  if (request.consistent && request.done) object.number("bytes", request.bytes).number("pauseMs", request.pause_ms);
  return object.text_if_any("error", request.error);
}

std::string natural_json(const serde::Format& format, std::string_view bytes) {
  std::string json;
  serde::append_natural_json(json, format, bytes);
  return json;
}

JsonObject row_object(const processors::StoreSpec& store, const QueryRow& row) {
  JsonObject object;
  object.json("key", natural_json(*store.key_format, row.key));
  if (row.window) {
    object.json("window", JsonObject().number("start", row.window->first).number("end", row.window->second).str());
  }
  return object.json("value", natural_json(*store.value_format, visible_bytes(store, row.value)))
      .number("timestamp", row.timestamp);
}

// A key is written as `millrace run` would show it, but a JSON string goes without its quotes.
std::string key_bytes(const serde::Format& format, std::string_view text) {
  if (format.name() == serde::string_format()->name()) return std::string(text);
  std::string quoted;
  expr::append_json_string(quoted, text);
  try {
    expr::Value::borrowed_json(text).validate();
    return serde::bytes_from_natural_json(format, text);
  } catch (const expr::ValueError&) {
    try {
      return serde::bytes_from_natural_json(format, quoted);
    } catch (const expr::ValueError& error) {
      throw BadQuery(fmt::format("{} is no key of format {}: {}", quoted, format.name(), error.what()));
    }
  }
}

template <typename Int>
Int parse_number(std::string_view name, const std::string& text, std::string_view meaning) {
  Int number = 0;
  const char* const end = text.data() + text.size();
  if (const auto parsed = std::from_chars(text.data(), end, number); parsed.ec != std::errc() || parsed.ptr != end) {
    throw BadQuery(fmt::format("'{}' is '{}', but must be {}", name, text, meaning));
  }
  return number;
}

}  // namespace

std::string visible_bytes(const processors::StoreSpec& store, std::string_view stored) {
  const serde::FormatPtr& format = store.value_format;
  if (format != serde::json_format() && format != serde::exact_format()) return std::string(stored);
  std::string bytes;
  const expr::Value row = processors::visible_row(format->decode(stored));
  return std::string(serde::encode(*format, row, bytes).value_or(stored));
}

std::string status_json(const runtime::WorkerStatus& status, std::string_view description, const api::TopicUse& topics,
                        const Steps& steps) {
  JsonObject object;
  object.text("name", status.name).text("incarnation", status.instance).text("state", to_string(status.state));
  if (const auto& problem = status.problem) {
    object.json("problem",
                JsonObject().text("reason", problem->reason).text("message", redact(problem->message)).str());
  }
  object.flag("throttled", status.throttled)
      .flag("leader", status.leader)
      .number("totalTasks", status.total_tasks)
      .number("standbys", status.standbys)
      .number("successorWaitMs", status.successor_wait_ms)
      .number("lag", status.lag)
      .flag("tasksMoving", status.tasks_moving)
      .list("tasks", status.tasks, task_object)
      .text_if_any("layoutVersion", status.layout_version);
  object.json("dataClient",
              JsonObject().text("name", status.data_client.name).text("reason", status.data_client.reason).str());
  object.json("steps", steps_json(steps));
  if (const auto drops = drops_of_global_tables(steps); !drops.empty()) object.json("dropped", drops_json(drops));
  if (status.measured) object.json("measured", measured_object(*status.measured).str());
  const auto topic_object = [](const std::string& topic) { return JsonObject().text("topic", topic); };
  object.list("reads", topics.read, topic_object).list("writes", topics.written, topic_object);
  const auto url_object = [](const std::string& url) { return JsonObject().text("url", url); };
  if (!topics.called.empty()) object.list("calls", topics.called, url_object);
  return object.json("outline", description).str();
}

std::string snapshots_json(const assignment::SnapshotSummary& summary) {
  return JsonObject()
      .number("estimatedRestoreMs", summary.estimated_restore_ms)
      .number("tailReplayMs", summary.tail_replay_ms)
      .list("tasks", summary.tasks, snapshot_object)
      .list("requests", summary.requests, request_object)
      .str();
}

std::string error_json(std::string_view message) { return JsonObject().text("error", message).str(); }

Query parse_query(const processors::StoreSpec& store, std::optional<std::string_view> key,
                  const std::map<std::string, std::string>& parameters) {
  constexpr std::string_view kTime = "milliseconds since the epoch; for a range of keys use 'fromKey' and 'toKey'";
  Query query{.store = store.definition.name};
  if (key) query.key = key_bytes(*store.key_format, *key);
  for (const auto& [name, text] : parameters) {
    if (name == "from" || name == "to") {
      (name == "from" ? query.from_time : query.to_time) = parse_number<Millis>(name, text, kTime);
    } else if (!key && (name == "fromKey" || name == "toKey")) {
      (name == "fromKey" ? query.from_key : query.to_key) = key_bytes(*store.key_format, text);
    } else if (name == "asOf") {
      query.as_of = parse_number<Millis>(name, text, "milliseconds since the epoch");
    } else if (name == "limit") {
      query.limit = parse_number<std::size_t>(name, text, "a number of rows");
    } else if (name == "after") {
      query.after = text;
    } else if (name == "stale") {
      if (text != "true" && text != "false") throw BadQuery(fmt::format("'stale' is '{}'; write true or false", text));
      query.allow_stale = text == "true";
    } else {
      throw BadQuery(fmt::format("there is no parameter '{}' here; use {}from, to, limit, after or stale", name,
                                 key ? "asOf, " : "fromKey, toKey, "));
    }
  }
  return query;
}

std::string page_json(const processors::StoreSpec& store, const QueryPage& page) {
  JsonObject object;
  object.list("rows", page.rows, [&store](const QueryRow& row) { return row_object(store, row); });
  if (!page.next.empty()) object.text("next", page.next);
  return object.number("lag", page.lag).str();
}

std::string row_json(const processors::StoreSpec& store, const QueryPage& page) {
  return row_object(store, page.rows.front()).number("lag", page.lag).str();
}

std::string missing_key_json(const QueryPage& page) {
  return JsonObject().text("error", "the store has no such key").number("lag", page.lag).str();
}

int parse_standby_count(std::string_view body) {
  try {
    const expr::Value count = serde::json_format()->decode(body).field("count");
    if (count.kind() == expr::Kind::kInt && count.as_int() >= 0 && count.as_int() <= spec::kMaxStandbys) {
      return static_cast<int>(count.as_int());
    }
  } catch (const expr::ValueError& error) {
    throw BadQuery(fmt::format(R"(the body must be like {{"count": 1}}: {})", error.what()));
  }
  throw BadQuery(fmt::format(R"(the body must be like {{"count": 1}}, with a count from 0 to {})", spec::kMaxStandbys));
}

Millis parse_successor_wait(std::string_view body) {
  constexpr Millis kLongestMs = 3'600'000;
  try {
    const expr::Value wait = serde::json_format()->decode(body).field("waitMs");
    if (wait.kind() == expr::Kind::kInt && wait.as_int() >= 0 && wait.as_int() <= kLongestMs) return wait.as_int();
  } catch (const expr::ValueError& error) {
    throw BadQuery(fmt::format(R"(the body must be like {{"waitMs": 3000}}: {})", error.what()));
  }
  throw BadQuery(fmt::format(R"(the body must be like {{"waitMs": 3000}}, with a number from 0 to {})", kLongestMs));
}

assignment::SnapshotRequest parse_snapshot_request(std::string_view name, std::string_view body) {
  constexpr std::size_t kLongestName = 253;
  if (name.find_first_not_of('.') == std::string_view::npos || name.size() > kLongestName ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") != std::string_view::npos) {
    throw BadQuery(
        fmt::format("a snapshot's name must be 1 to {} lower-case letters, digits, dots and dashes", kLongestName));
  }
  if (body.empty()) return {};
  constexpr std::string_view kForm = R"(the body must be like {"keep": true} or {"consistent": true})";
  try {
    const expr::Value fields = serde::json_format()->decode(body);
    const auto flag = [&](const char* field) {
      const expr::Value value = fields.field(field);
      if (!value.is_null() && value.kind() != expr::Kind::kBool) throw BadQuery(std::string(kForm));
      return !value.is_null() && value.as_bool();
    };
    return {.keep = flag("keep"), .consistent = flag("consistent")};
  } catch (const expr::ValueError& error) {
    throw BadQuery(fmt::format("{}: {}", kForm, error.what()));
  }
}

}  // namespace millrace::server
