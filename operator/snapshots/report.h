#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/clock.h"

namespace millrace::op {

// What any worker says of the whole app at /v1/snapshots.
struct SnapshotReport {
  struct Request {
    bool done = false;
    std::string error;

    bool operator==(const Request&) const = default;
  };

  std::int64_t tasks = 0;  // Those with state. With none, `done` means nothing.
  Millis estimated_restore_ms = 0;
  Millis tail_replay_ms = 0;
  std::optional<Millis> last_taken_at_ms;  // Of any task.
  std::int64_t bytes = 0;                  // Of each task's last snapshot, added up.
  std::string failure;                     // Of the first task whose last attempt failed.
  std::map<std::string, Request> requests;

  bool operator==(const SnapshotReport&) const = default;
};

// Empty unless `body` is such a report. It may come from any program, so nothing in it is trusted.
std::optional<SnapshotReport> parse_snapshot_report(std::string_view body);

}  // namespace millrace::op
