#include "worker/runtime/status/statistics.h"

#include <algorithm>

namespace millrace::runtime {
namespace {

using Histograms = std::map<std::string, metrics::Histogram>;

void add_all(Histograms& total, const Histograms& more) {
  for (const auto& [name, histogram] : more) total.try_emplace(name, histogram.bounds()).first->second.add(histogram);
}

}  // namespace

void Statistics::add(const Statistics& other) {
  commits.add(other.commits);
  add_all(latencies, other.latencies);
  add_all(restores, other.restores);
  snapshots.add(other.snapshots);
  failed_snapshots += other.failed_snapshots;
  uploaded_bytes += other.uploaded_bytes;
  throttled_at = std::max(throttled_at, other.throttled_at);
}

}  // namespace millrace::runtime
