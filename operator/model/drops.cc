#include "operator/model/drops.h"

#include <algorithm>
#include <iterator>
#include <tuple>

#include "common/api/status.h"

namespace millrace::op {
namespace {

constexpr std::int64_t kMaxRecords = std::int64_t{1} << 48U;

int rank_of(const std::string& reason) {
  if (reason == "late" || reason == "null_key") return 0;
  return reason == "duplicate" ? 2 : 1;
}

}  // namespace

bool DropCause::operator<(const DropCause& other) const {
  return std::forward_as_tuple(rank_of(reason), flow, step, reason) <
         std::forward_as_tuple(rank_of(other.reason), other.flow, other.step, other.reason);
}

void add_drops(DropCounts& counts, const DropCause& cause, std::int64_t records) {
  std::int64_t& count = counts[cause];
  count = std::min(count + records, kMaxRecords);
  if (counts.size() > api::kMaxDropCauses) counts.erase(std::prev(counts.end()));
}

}  // namespace millrace::op
