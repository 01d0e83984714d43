#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string>

#include "operator/model/json.h"
#include "operator/observe/reports.h"

namespace millrace::op {
namespace {

constexpr std::size_t kMaxMessageBytes = 4096;
constexpr std::size_t kMaxNameBytes = 256;
constexpr std::int64_t kMaxBacklog = std::int64_t{1} << 42U;

// The API server refuses a status whose reason is not one word.
std::string as_reason(const std::string& text) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const bool fits = !text.empty() && text.size() <= 64 && std::all_of(text.begin(), text.end(), is_letter);
  return fits ? text : "WorkerProblem";
}

std::string restore_note(const Json& task) {
  const std::string note = text_at(task, "restoreNote");
  if (note.empty()) return "";
  return fmt::format("task {} (restored from: {}): {}", text_at(task, "id"), text_at(task, "restoredFrom"), note)
      .substr(0, kMaxMessageBytes);
}

std::string call_outage(const Json& task) {
  for (const Json& call : at(task, "calls")) {
    const std::string outage = text_at(call, "outage");
    if (outage.empty()) continue;
    return clip(fmt::format("flow {}, step {}: {}", text_at(call, "flow"), text_at(call, "step"), outage),
                kMaxMessageBytes);
  }
  return "";
}

std::int64_t restore_backlog(const Json& task) {
  if (text_at(task, "state") != "restoring") return 0;
  const auto amount = [&](const char* field) { return std::min(count_at(task, field).value_or(0), kMaxBacklog); };
  const std::int64_t bytes = std::max<std::int64_t>(amount("snapshotBytes") - amount("downloadedBytes"), 0);
  return amount("remainingOffsets") + (bytes / 1024);
}

void add_task_drops(DropCounts& counts, const Json& task) {
  for (const Json& drop : at(task, "dropped")) {
    const auto name = [&](const char* field) { return clip(text_at(drop, field), kMaxNameBytes); };
    if (const std::int64_t records = count_at(drop, "records").value_or(0); records > 0) {
      add_drops(counts, {name("flow"), name("step"), name("reason")}, records);
    }
  }
}

std::set<std::string> topics_in(const Json& list, std::string_view field = "topic") {
  constexpr std::size_t kMaxTopics = 256;
  std::set<std::string> topics;
  for (const Json& entry : list) {
    if (topics.size() < kMaxTopics) topics.insert(text_at(entry, field).substr(0, kMaxNameBytes));
  }
  return topics;
}

}  // namespace

std::optional<WorkerReport> parse_worker_report(std::string_view body) {
  const Json status = Json::parse(body, nullptr, false);
  const std::string state = text_at(status, "state");
  if (state.empty()) return std::nullopt;
  WorkerReport report{.running = state == "running",
                      .lag = count_at(status, "lag"),
                      .total_tasks = count_at(status, "totalTasks").value_or(0)};
  report.throttled = at(status, "throttled") == true;
  report.topics = {topics_in(at(status, "reads")), topics_in(at(status, "writes")),
                   topics_in(at(status, "calls"), "url")};
  if (const Json& problem = at(status, "problem"); problem.is_object()) {
    report.problem = {as_reason(text_at(problem, "reason")), text_at(problem, "message").substr(0, kMaxMessageBytes)};
  }
  add_task_drops(report.dropped, status);  // Those of its global tables.
  for (const Json& task : at(status, "tasks")) {
    const std::string role = text_at(task, "role");
    if (role == "active" && text_at(task, "state") == "running") ++report.active_tasks;
    if (role == "active") ++report.owned_tasks;
    if (role == "standby") ++report.standby_tasks;
    if (report.restore_note.empty()) report.restore_note = restore_note(task);
    if (report.call_outage.empty()) report.call_outage = call_outage(task);
    add_task_drops(report.dropped, task);
    report.restore_backlog = std::min(report.restore_backlog + restore_backlog(task), kMaxBacklog);
  }
  return report;
}

}  // namespace millrace::op
