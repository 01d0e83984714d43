#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/api/kube_object.h"
#include "common/base/clock.h"

// The status of a StreamApp and of a StreamSnapshot. It is also all that the operator remembers across a restart.
//
// Times are on the wall clock. Those of `RolloutStatus` are stored in milliseconds, and all others in whole seconds.
namespace millrace::api {

inline constexpr std::string_view kReady = "Ready";
inline constexpr std::string_view kValid = "Valid";
inline constexpr std::string_view kProgressing = "Progressing";
inline constexpr std::string_view kReconciling = "Reconciling";
inline constexpr std::string_view kStalled = "Stalled";
inline constexpr std::string_view kSnapshotsHealthy = "SnapshotsHealthy";

struct Condition {
  std::string type;
  std::optional<bool> holds;  // Empty for Unknown.
  std::string reason;
  std::string message;
  std::optional<Millis> last_transition;
  std::optional<std::int64_t> observed_generation;

  bool operator==(const Condition&) const = default;
};

struct TaskCounts {
  std::int64_t total = 0;
  std::int64_t active = 0;
  std::int64_t standby = 0;

  bool operator==(const TaskCounts&) const = default;
};

inline constexpr std::size_t kMaxDropCauses = 20;

// The records that one step dropped for one reason.
struct DroppedRecords {
  std::string flow;
  std::string step;
  std::string reason;
  std::int64_t records = 0;
  std::optional<Millis> updated_at;

  bool operator==(const DroppedRecords&) const = default;
};

// Asks the operator to have one record skipped. Its value is TOPIC/PARTITION/OFFSET, and perhaps /ID to ask again.
inline constexpr const char* kSkipAnnotation = "millrace.dev/skip";

// The last such request that has ended.
struct SkipStatus {
  std::string request;
  bool accepted = false;
  std::string message;

  bool operator==(const SkipStatus&) const = default;
};

struct SnapshotSummary {
  std::optional<Millis> last_taken_at;
  std::optional<std::int64_t> bytes;
  std::optional<std::int64_t> estimated_restore_seconds;

  bool operator==(const SnapshotSummary&) const = default;
};

// The offsets of each topic's partitions, added up. A sum grows whenever one of its partitions does.
using TopicOffsets = std::map<std::string, std::int64_t>;

struct ScalingStatus {
  struct Decision {
    std::int64_t number = 0;  // Counts the app's decisions.
    Millis at = 0;
    std::string reason;
    std::string message;

    bool operator==(const Decision&) const = default;
  };
  // The last scale-out, kept until it has been seen to help.
  struct Trial {
    Millis at = 0;
    std::int64_t capacity = 0;  // Offsets a second that the workers could process before it.
    std::int64_t expected = 0;  // Offsets a second that they should process after it.

    bool operator==(const Trial&) const = default;
  };
  struct Sleep {
    TopicOffsets offsets;  // How far the app had read.
    std::string version;   // A different version wakes the app.

    bool operator==(const Sleep&) const = default;
  };
  struct Standbys {
    int count = 0;
    Millis target_ms = 0;  // The recoveryTarget that `count` was chosen for.
    std::optional<Millis> spare_since;
    std::optional<std::int64_t> slowdown_percent;  // Measured restore time over nominal.
    bool target_met = true;
    std::string message;

    bool operator==(const Standbys&) const = default;
  };

  std::optional<int> workers;      // The autoscaler's count.
  std::optional<int> recommended;  // Takes the place of `workers` with recommendOnly.
  std::string reason;              // Why the count is what it is now.
  std::string message;
  std::optional<Decision> last;

  std::optional<Millis> short_since;  // Since when there have been too few workers.
  std::optional<Millis> spare_since;  // Since when there have been too many.
  int spare_peak = 0;                 // The most workers that were needed since `spare_since`.
  std::optional<Millis> idle_since;   // Since when the app has been ready to sleep.
  std::optional<Millis> draining_since;
  std::optional<Trial> trial;
  std::optional<Sleep> asleep;
  std::optional<Standbys> standbys;

  bool operator==(const ScalingStatus&) const = default;
};

// What a rollback can go back to. The contents of Secrets are no part of it, since the old ones are gone.
struct Release {
  std::string version;  // The id of a manifest's version.
  std::string image;    // The operator's default image at the time; empty for an app that names its own.

  bool operator==(const Release&) const = default;
};

// A write of the status can be lost. So the operator first records a step that cannot be undone, and takes it only
// once it has read the record back.
struct RolloutStatus {
  static constexpr std::size_t kMaxReprocessed = 16;

  // The last release with which all workers were ready.
  struct Stable {
    Release release;
    std::string revision;
    std::string retry;  // A hash of the app's retry annotation at the time.
    Millis since = 0;
    bool failing = false;  // Its workers were failing when last seen, so a rollback to it would not help.

    bool operator==(const Stable&) const = default;
  };
  // A release that could not start, and why.
  struct Held {
    std::string attempt;
    Release release;
    std::string reason;
    std::string message;

    bool operator==(const Held&) const = default;
  };
  // The rollout under way: from when the app got a rollout slot until all its workers are ready.
  struct Change {
    std::string revision;
    Millis since = 0;
    std::optional<Millis> spare_since;  // When a lone worker's second pod was asked for, which is done only once.

    bool operator==(const Change&) const = default;
  };
  // The pod that is handing its tasks over.
  struct Drain {
    std::string uid;
    Millis since = 0;

    bool operator==(const Drain&) const = default;
  };

  // A worker whose node was lost, or that was evicted, until a pod of its name is ready again.
  struct Displaced {
    std::string pod;
    std::string uid;
    std::string node;
    bool evicted = false;
    Millis since = 0;

    bool operator==(const Displaced&) const = default;
  };
  // The closest that the workers have come to what they should be, while they are not there.
  struct Headway {
    std::string goal;          // A hash of what they should be.
    std::int64_t steps = 0;    // Pods that were still to be made, replaced, readied or removed.
    std::int64_t backlog = 0;  // Of their restores.
    Millis at = 0;             // When they last came closer.

    bool operator==(const Headway&) const = default;
  };

  std::optional<Stable> stable;
  std::optional<Release> previous;  // The one before `stable`.
  std::optional<Held> held;
  std::optional<Change> change;
  std::optional<Drain> drain;
  std::optional<Millis> give_up_at;      // When to roll back, unless the new workers have started by then.
  std::optional<Millis> snapshot_since;  // Since when a change has been waiting for a snapshot.
  std::vector<std::string> reprocessed;  // The last values of spec.reprocess.id that were carried out, oldest first.
  std::string cloned_from;               // The StreamSnapshot, once the app has its state.
  std::vector<Displaced> displaced;
  std::optional<Headway> headway;

  bool operator==(const RolloutStatus&) const = default;
};

struct TenancyStatus {
  std::string policy;                     // The StreamAppPolicy that applies.
  std::set<std::string> claimed_brokers;  // Where the app owns its applicationId.
  std::string audit;                      // What policies in audit mode would refuse, a line each.

  bool operator==(const TenancyStatus&) const = default;
};

struct Status {
  std::optional<std::int64_t> observed_generation;
  std::string application_id;
  std::string version;
  std::int64_t replicas = 0;
  std::int64_t ready_replicas = 0;
  std::string selector;
  std::optional<std::int64_t> lag;
  std::optional<TaskCounts> tasks;
  std::vector<DroppedRecords> dropped;
  std::optional<SkipStatus> last_skip;
  std::optional<SnapshotSummary> snapshots;
  ScalingStatus scaling;
  RolloutStatus rollout;
  TenancyStatus tenancy;
  std::string restore_note;
  std::vector<Condition> conditions;

  bool operator==(const Status&) const = default;

  // Without one of that type, the result is empty in every field.
  [[nodiscard]] const Condition& condition(std::string_view type) const;
};

struct StreamSnapshotStatus {
  std::string phase;  // Empty until the operator has seen it.
  std::string message;
  std::string request;
  std::optional<Millis> completed_at;
  std::string application_id;  // Of a completed savepoint.

  bool operator==(const StreamSnapshotStatus&) const = default;
};

// These take the whole object, and never fail. A field that is missing or of the wrong type takes its default, as does
// all of a `scaling` or `rollout` of another format version, except for `rollout.reprocessed`.
Status read_status(const kube::Json& stream_app);
StreamSnapshotStatus read_stream_snapshot_status(const kube::Json& stream_snapshot);

// As they are stored.
kube::Json to_json(const Status& status);
kube::Json to_json(const DroppedRecords& dropped);
kube::Json to_json(const StreamSnapshotStatus& status);

// The OpenAPI schemas of `status` in the CRDs. The API server silently drops a field that its CRD lacks.
kube::Json status_schema();
kube::Json stream_snapshot_status_schema();

}  // namespace millrace::api
