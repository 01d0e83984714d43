#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "common/base/clock.h"
#include "operator/model/json.h"
#include "operator/model/status.h"

namespace millrace::op {

// The names of the operator's snapshot requests. Workers store them, so they must never change.
inline constexpr std::string_view kPacedRequest = "operator.recovery-target";
inline constexpr std::string_view kAheadPrefix = "operator.ahead.";
inline constexpr std::string_view kKeptPrefix = "streamsnapshot.";

// Workers refuse more requests than this for one app.
inline constexpr std::size_t kMaxSnapshotRequests = 64;

// The whole app's snapshots, from any worker's /v1/snapshots.
struct SnapshotReport {
  struct Request {
    bool done = false;
    std::string error;
    bool consistent = false;
    std::string progress;  // Of a savepoint, in words.

    bool operator==(const Request&) const = default;
  };

  std::int64_t tasks = 0;  // Stateful tasks. Without any, `done` means nothing.
  Millis estimated_restore_ms = 0;
  Millis tail_replay_ms = 0;               // To replay the changelogs from the last snapshots on.
  std::optional<Millis> last_taken_at_ms;  // Of any task.
  std::int64_t bytes = 0;                  // Of each task's last snapshot, added up.
  std::string failure;                     // Of the first task whose last attempt failed.
  std::map<std::string, Request> requests;
  std::string loading;  // All that a Job which loads a savepoint reports: how far it is, in words.

  bool operator==(const SnapshotReport&) const = default;
};

struct DesiredSnapshots {
  std::optional<Millis> recovery_target_ms;
  std::map<std::string, bool> kept;  // The request of each StreamSnapshot, and whether that was ever completed.
  std::string ahead;                 // The request that a rollout, a resize or a suspension waits for, if any.
  std::set<std::string> consistent;  // Those of `kept` that are for savepoints.
  // Savepoints that no StreamSnapshot in the namespace stands for. Withdrawing one deletes it.
  std::set<std::string> abandoned;

  bool operator==(const DesiredSnapshots&) const = default;
};

struct StreamSnapshot {
  Json object;  // Without its status.
  StreamSnapshotStatus status;
};

}  // namespace millrace::op
