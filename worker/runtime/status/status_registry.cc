#include "worker/runtime/status/status_registry.h"

#include <algorithm>

namespace millrace::runtime {

StatusRegistry::Tasks StatusRegistry::tasks() const {
  Tasks reports;
  const auto listed = restorer.get();
  for (const auto& [id, report] : listed->tasks) reports.emplace_hint(reports.end(), id, report->get());
  return reports;
}

std::shared_ptr<const TaskReport> StatusRegistry::task(const assignment::TaskId& id) const {
  const auto listed = restorer.get();
  const auto found = listed->tasks.find(id);
  return found == listed->tasks.end() ? nullptr : found->second->get();
}

CommitCounters StatusRegistry::commits() const {
  CommitCounters total;
  for (const auto& thread : stream_threads) {
    const CommitCounters own = thread.get()->commits;
    total.count += own.count;
    total.wait_ms += own.wait_ms;
  }
  return total;
}

Statistics StatusRegistry::statistics() const {
  Statistics total = *uploader.get();
  total.add(restorer.get()->statistics);
  for (const auto& thread : stream_threads) total.add(thread.get()->statistics);
  return total;
}

kafka::Offsets StatusRegistry::unneeded_before() const {
  kafka::Offsets offsets;
  for (const auto& [id, report] : tasks()) {
    offsets.insert(report->unneeded_before.begin(), report->unneeded_before.end());
  }
  // Read last: it is set before the tasks move on from the cut.
  const auto kept = savepoint_reads.get();
  for (const auto& [partition, from] : *kept) {
    if (offsets.contains(partition)) offsets[partition] = std::min(offsets[partition], from);
  }
  return offsets;
}

}  // namespace millrace::runtime
