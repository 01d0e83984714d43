#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "worker/assignment/protocol.h"

// When a task's uploader takes a snapshot, and what the app's snapshots would be worth in a restore.
namespace millrace::assignment {

inline constexpr std::size_t kMaxSnapshotRequests = 64;

// Rough figures for one worker, to weigh a download against a replay.
Millis download_time_ms(std::uint64_t bytes);
Millis replay_time_ms(std::int64_t offsets);

struct SnapshotFacts {
  const SnapshotNote& last;
  const SnapshotRequests& requests;
  std::int64_t offset = 0;       // Of the uploader's copy.
  Millis uploader_since_ms = 0;  // On the wall clock, as are the others.
  Millis interval_ms = 0;
  Millis now = 0;
};

bool is_snapshot_due(const SnapshotFacts& facts);

struct SnapshotSummary {
  struct Task {
    std::string id;
    SnapshotNote note;
    std::int64_t tail_offsets = 0;  // What a restore would replay after the snapshot.
  };
  struct Request {
    std::string name;
    bool keep = false;
    bool done = false;  // Every stateful task has a snapshot that answers it.
    std::string error;  // Why one has none yet, if it has tried.
    // The rest are of a savepoint.
    bool consistent = false;
    std::string progress;  // In words, until it is done.
    std::uint64_t bytes = 0;
    Millis pause_ms = 0;
  };

  // For the worker with the most to restore, should it lose its disk; and the part of that which a new snapshot would
  // save.
  Millis estimated_restore_ms = 0;
  Millis tail_replay_ms = 0;
  std::vector<Task> tasks;
  std::vector<Request> requests;
};

SnapshotSummary summarize_snapshots(const ControlState& control, const TopologyFingerprint& fingerprint);

}  // namespace millrace::assignment
