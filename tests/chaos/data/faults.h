#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace millrace::chaos {

enum class Fault : std::uint8_t {
  // These five are in the order of runtime::CommitStep.
  kCrashAfterFlush,
  kCrashAfterChangelogs,
  kCrashAfterOffsets,
  kCrashAfterCommit,
  kCrashAfterApply,
  kCrashInRequest,  // The request arrives after its sender's death.
  kCrashListingChangelogs,
  kCrashInReplay,
  kCrashFetchingOffsets,
  kCrashAnywhere,
  kZombie,         // The leader gives a worker up, and it is not told.
  kPauseInCommit,  // Past the session, so it wakes as a zombie.
  // In these three a commit's request is slow, so that the next transaction fills meanwhile.
  kSlowCommit,
  kCrashInSlowCommit,
  kZombieInSlowCommit,
  kTransactionTimeout,
  kRepeatedRequest,
  kOvertakenRequest,
  kUnansweredRequest,
  kAbandonedRequest,  // It arrives after its sender has given up.
  kFailedQuery,
  kSlowMarker,
  kLostOffsetsMarker,
  kLostChangelogMarker,
  kLostOutputMarker,
  kLaggingPartition,
  kPlannedMove,

  // The rest are not chosen, but follow from those or from the run's settings.
  kDiskKept,
  kDiskLost,
  kZombieRequest,       // Of a transaction, after its sender's tasks have moved.
  kRecordBehindCommit,  // It was sent while the last transaction was committing.
  kLostMarkerMadeUp,
  kLostMarkerAborted,
  kStoppedAfterLostMarker,
  kRecordsPurged,
  kAbortedInput,
};
inline constexpr std::size_t kChosenFaults = static_cast<std::size_t>(Fault::kDiskKept);

inline constexpr std::array kFaultNames{"crash_after_flush",
                                        "crash_after_changelogs",
                                        "crash_after_offsets",
                                        "crash_after_commit",
                                        "crash_after_apply",
                                        "crash_in_request",
                                        "crash_listing_changelogs",
                                        "crash_in_replay",
                                        "crash_fetching_offsets",
                                        "crash_anywhere",
                                        "zombie",
                                        "pause_in_commit",
                                        "slow_commit",
                                        "crash_in_slow_commit",
                                        "zombie_in_slow_commit",
                                        "transaction_timeout",
                                        "repeated_request",
                                        "overtaken_request",
                                        "unanswered_request",
                                        "abandoned_request",
                                        "failed_query",
                                        "slow_marker",
                                        "lost_offsets_marker",
                                        "lost_changelog_marker",
                                        "lost_output_marker",
                                        "lagging_partition",
                                        "planned_move",
                                        "disk_kept",
                                        "disk_lost",
                                        "zombie_request",
                                        "record_behind_commit",
                                        "lost_marker_made_up",
                                        "lost_marker_aborted",
                                        "stopped_after_lost_marker",
                                        "records_purged",
                                        "aborted_input"};
static_assert(kFaultNames.size() == static_cast<std::size_t>(Fault::kAbortedInput) + 1);

// How often each has struck.
using FaultCounts = std::array<std::uint64_t, kFaultNames.size()>;

}  // namespace millrace::chaos
