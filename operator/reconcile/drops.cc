#include "operator/reconcile/drops.h"

#include <algorithm>
#include <tuple>

#include "operator/reconcile/status.h"

namespace millrace::op {
namespace {

constexpr std::size_t kMaxNameBytes = 256;
constexpr std::int64_t kMaxRecords = std::int64_t{1} << 48U;

int rank_of(const std::string& reason) {
  if (reason == "late" || reason == "null_key") return 0;
  return reason == "duplicate" ? 2 : 1;
}

struct Entry {
  std::int64_t records = 0;
  Millis updated_at = 0;
};
using Entries = std::map<DropCause, Entry>;

Entries read_entries(const Json& list) {
  Entries entries;
  for (const Json& entry : list) {
    entries[{text_at(entry, "flow"), text_at(entry, "step"), text_at(entry, "reason")}] = {
        count_at(entry, "records").value_or(0), time_at(entry, "updateTime").value_or(0)};
  }
  return entries;
}

}  // namespace

bool DropCause::operator<(const DropCause& other) const {
  return std::forward_as_tuple(rank_of(reason), flow, step, reason) <
         std::forward_as_tuple(rank_of(other.reason), other.flow, other.step, other.reason);
}

void add_drops(DropCounts& counts, const DropCause& cause, std::int64_t records) {
  std::int64_t& count = counts[cause];
  count = std::min(count + records, kMaxRecords);
  if (counts.size() > kMaxDropCauses) counts.erase(std::prev(counts.end()));
}

void add_task_drops(DropCounts& counts, const Json& task) {
  for (const Json& drop : at(task, "dropped")) {
    const auto name = [&](const char* field) { return clip(text_at(drop, field), kMaxNameBytes); };
    if (const std::int64_t records = count_at(drop, "records").value_or(0); records > 0) {
      add_drops(counts, {name("flow"), name("step"), name("reason")}, records);
    }
  }
}

Json dropped_status(const DropCounts& counted, const Json& shown, Millis now) {
  const Entries before = read_entries(shown);
  // Another leader's clock may have been ahead.
  const bool due = std::ranges::none_of(
      before, [&](const auto& entry) { return std::abs(now - entry.second.updated_at) < kDropsRewriteMs; });
  Entries entries;
  for (const auto& [cause, records] : counted) {
    const auto old = before.find(cause);
    const bool stands = old != before.end() && (!due || old->second.records == records);
    entries[cause] = stands ? old->second : Entry{records, now};
  }
  for (const auto& [cause, entry] : before) {
    if (entries.size() < kMaxDropCauses && now - entry.updated_at < kDropsKeptMs) entries.try_emplace(cause, entry);
  }

  Json list = Json::array();
  for (const auto& [cause, entry] : entries) {
    list.push_back({{"flow", cause.flow},
                    {"step", cause.step},
                    {"reason", cause.reason},
                    {"records", entry.records},
                    {"updateTime", format_time(entry.updated_at)}});
  }
  return list;
}

}  // namespace millrace::op
