#include "operator/decide/status/drops.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>

#include "operator/model/status.h"

namespace millrace::op {
namespace {

struct Entry {
  std::int64_t records = 0;
  Millis updated_at = 0;
};
using Entries = std::map<DropCause, Entry>;

}  // namespace

std::vector<api::DroppedRecords> dropped_status(const DropCounts& counted,
                                                const std::vector<api::DroppedRecords>& stored, Millis now) {
  Entries before;
  for (const api::DroppedRecords& each : stored) {
    before[{each.flow, each.step, each.reason}] = {each.records, each.updated_at.value_or(0)};
  }
  // Another leader's clock may have been ahead.
  const bool due = std::ranges::none_of(
      before, [&](const auto& entry) { return std::abs(now - entry.second.updated_at) < kDropsRewriteMs; });
  Entries entries;
  for (const auto& [cause, records] : counted) {
    const auto old = before.find(cause);
    const bool unchanged = old != before.end() && (!due || old->second.records == records);
    entries[cause] = unchanged ? old->second : Entry{records, whole_seconds(now)};
  }
  for (const auto& [cause, entry] : before) {
    if (entries.size() < api::kMaxDropCauses && now - entry.updated_at < kDropsKeptMs)
      entries.try_emplace(cause, entry);
  }

  std::vector<api::DroppedRecords> list;
  for (const auto& [cause, entry] : entries) {
    list.push_back({cause.flow, cause.step, cause.reason, entry.records, entry.updated_at});
  }
  return list;
}

}  // namespace millrace::op
