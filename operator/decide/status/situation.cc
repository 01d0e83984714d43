#include "operator/decide/status/situation.h"

#include <algorithm>

namespace millrace::op {

Totals add_up(const Situation& situation) {
  Totals totals;
  api::TaskCounts& tasks = totals.tasks;
  std::int64_t lag = 0;
  bool lag_known = true;
  for (const Worker& worker : situation.workers) {
    if (worker.ready) ++totals.ready;
    if (worker.revision != situation.revision) ++totals.outdated;
    if (!worker.report) continue;
    ++totals.reporting;
    tasks.total = std::max(tasks.total, worker.report->total_tasks);
    tasks.active += worker.report->active_tasks;
    tasks.standby += worker.report->standby_tasks;
    lag += worker.report->lag.value_or(0);
    lag_known = lag_known && (worker.report->lag || worker.report->active_tasks == 0);
  }
  if (lag_known && tasks.total > 0 && tasks.active == tasks.total) totals.lag = lag;
  return totals;
}

}  // namespace millrace::op
