#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/kafka/client.h"
#include "worker/assignment/protocol.h"
#include "worker/runtime/commit/commit_stamp.h"

// Whether stored state can be trusted, and where a task takes up its inputs.
namespace millrace::runtime {

// How far a store has read one partition of its changelog.
struct Held {
  std::int64_t offset = 0;
  std::string topic_id;  // Empty if it has read nothing.
  Millis caught_up_at_ms = 0;
};

struct LogBounds {
  std::string topic_id;
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::optional<Millis> tombstone_retention_ms;  // For a compacted topic.
};

// Why replaying from `held` would not give the changelog's state, so that the store must be emptied; or nothing.
std::optional<std::string_view> why_unusable(const Held& held, const LogBounds& log, Millis now);

// Marks the offset metadata that we wrote. Kafka Streams' is passed over.
inline constexpr std::string_view kProgressPrefix = "millrace:";
// Takes its place for a pattern's topic, which may be made anew under a worker that goes on to commit the old offset.
std::string progress_prefix_for(const std::string& topic_id);
// Without its stamp. Empty for another program's.
std::string progress_in(const std::string& metadata);

struct InputFacts {
  kafka::Partition partition;
  bool start_latest = false;
  std::int64_t start = 0;
  std::int64_t stable_end = 0;
  std::int64_t high_watermark = 0;
  std::optional<kafka::Committed> committed;
  std::string topic_id;
  std::optional<std::int64_t> start_offset;  // From AppTopics::start_offsets.
  bool by_pattern = false;                   // Then a topic that is made anew is a new input.
};

// Of a store that has been restored.
struct ChangelogFacts {
  kafka::Partition partition;
  LogBounds log;
  bool trimmed = false;  // Its owners delete the records that have expired.
  CopyHistory copy;
};

struct StartingPoint {
  struct Input {
    std::int64_t offset = 0;
    std::int64_t known_end = 0;  // The broker is known to hold records up to here.
    bool first_read = false;     // The app has never started on it before.
  };
  std::map<std::string, Input> inputs;  // By topic.
  std::string progress;
  // The broker has no offset for some input, or none by which a lost commit would show.
  bool needs_commit = false;
  CommitStamp stamp;
  bool repaired = false;  // The group had lost the commit that the state is of.
};

// A rewind or a clone has left the task's stores that have no changelog in the object store.
struct Seed {
  std::string generation;
  std::map<std::string, std::string> tasks;     // By a store's storage name: the task that had it.
  std::map<std::string, std::int64_t> offsets;  // By topic: where the app's inputs stood in this partition.
  std::optional<std::int64_t> offset_sum;       // In their place, as in AppRecord::seeds.
};

struct TaskHistory {
  bool has_state = false;
  std::optional<assignment::OffsetCheckpoint> checkpoint;
  assignment::AssignmentEpoch previous_epoch = 0;  // A checkpoint of any other epoch is out of date.
  std::vector<ChangelogFacts> changelogs;
  Millis now = 0;
  // It has no stores, and its times are only what it has promised the readers of a repartition topic.
  bool only_forwards = false;
  bool skip_commit_check = false;  // See FaultHooks.
  std::optional<Seed> seed;
};

// Throws Fatal where starting would skip records or count them twice, or where the state is not whole.
StartingPoint choose_start(const assignment::TaskId& task, std::vector<InputFacts> inputs, TaskHistory history);

}  // namespace millrace::runtime
