#include <algorithm>

#include "operator/model/json.h"
#include "operator/observe/reports.h"

namespace millrace::op {
namespace {

constexpr std::size_t kMaxErrorBytes = 1000;
constexpr std::size_t kMaxRequests = 256;
constexpr std::int64_t kMaxBytes = std::int64_t{1} << 60U;
constexpr Millis kYear10000Ms = 253'402'300'800'000;  // The API server refuses a time from then on.

void add_task(SnapshotReport& report, const Json& task) {
  ++report.tasks;
  report.bytes = std::min(kMaxBytes, report.bytes + count_at(task, "bytes").value_or(0));
  if (const std::optional<Millis> taken = count_at(task, "takenAtMs"); taken < kYear10000Ms) {
    report.last_taken_at_ms = std::max(report.last_taken_at_ms, taken);
  }
  if (const std::string error = text_at(task, "error"); !error.empty() && report.failure.empty()) {
    report.failure = ("task " + text_at(task, "id") + ": " + error).substr(0, kMaxErrorBytes);
  }
}

}  // namespace

std::optional<SnapshotReport> parse_snapshot_report(std::string_view body) {
  const Json json = Json::parse(body, nullptr, false);
  if (const std::string loading = text_at(json, "loading"); !loading.empty()) {
    return SnapshotReport{.loading = loading.substr(0, kMaxErrorBytes)};
  }
  const Json& requests = at(json, "requests");
  if (!at(json, "tasks").is_array() || !requests.is_array() || requests.size() > kMaxRequests) return std::nullopt;
  SnapshotReport report{.estimated_restore_ms = count_at(json, "estimatedRestoreMs").value_or(0),
                        .tail_replay_ms = count_at(json, "tailReplayMs").value_or(0)};
  for (const Json& task : at(json, "tasks")) add_task(report, task);
  for (const Json& request : requests) {
    report.requests[text_at(request, "name")] = {
        at(request, "done") == true, text_at(request, "error").substr(0, kMaxErrorBytes),
        at(request, "consistent") == true, text_at(request, "progress").substr(0, kMaxErrorBytes)};
  }
  return report;
}

}  // namespace millrace::op
