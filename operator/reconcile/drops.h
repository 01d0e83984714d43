#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "operator/kube/json.h"

// The records that an app's steps drop, from the workers' reports to status.dropped.
namespace millrace::op {

inline constexpr std::size_t kMaxDropCauses = 20;
// A count is rewritten no more often than this, since each write wakes every watcher of the resource.
inline constexpr Millis kDropsRewriteMs = 60'000;
// Workers count from when a task started there, so a hand-over or a sleep would otherwise erase the news.
inline constexpr Millis kDropsKeptMs = 86'400'000;

struct DropCause {
  std::string flow;
  std::string step;
  std::string reason;

  bool operator==(const DropCause&) const = default;
  // Drops that no manifest asks for come first, and duplicates last. Counts play no part, so the order is steady.
  bool operator<(const DropCause& other) const;
};

// Records by cause, for the first kMaxDropCauses.
using DropCounts = std::map<DropCause, std::int64_t>;

void add_drops(DropCounts& counts, const DropCause& cause, std::int64_t records);

// Adds those of a task in a worker's status, of which nothing is trusted.
void add_task_drops(DropCounts& counts, const Json& task);

// The list for status.dropped, which is `shown` now. A new cause appears at once. One that is no longer counted stays
// for kDropsKeptMs after its last change, if there is room.
Json dropped_status(const DropCounts& counted, const Json& shown, Millis now);

}  // namespace millrace::op
