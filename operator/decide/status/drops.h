#pragma once

#include <vector>

#include "common/api/status.h"
#include "operator/model/drops.h"

namespace millrace::op {

// A count is rewritten no more often than this, since each write wakes every watcher of the resource.
inline constexpr Millis kDropsRewriteMs = 60'000;
// Workers count from when a task started there, so a drop would otherwise vanish when its task moves or the app sleeps.
inline constexpr Millis kDropsKeptMs = 86'400'000;

// The next status.dropped. A new cause appears at once. One that is no longer counted stays for kDropsKeptMs after its
// last change, if there is room.
std::vector<api::DroppedRecords> dropped_status(const DropCounts& counted,
                                                const std::vector<api::DroppedRecords>& stored, Millis now);

}  // namespace millrace::op
