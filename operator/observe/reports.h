#pragma once

#include <optional>
#include <string_view>

#include "operator/model/load.h"
#include "operator/model/snapshots.h"
#include "operator/model/worker.h"

// Reading workers' answers. An answer may come from any program, so nothing in it is trusted. Each result is empty
// unless `body` is an answer of that kind.
namespace millrace::op {

// Both from /v1/status.
std::optional<WorkerReport> parse_worker_report(std::string_view body);
std::optional<WorkerLoad> parse_worker_load(std::string_view body, Millis now);

// From /v1/snapshots.
std::optional<SnapshotReport> parse_snapshot_report(std::string_view body);

}  // namespace millrace::op
