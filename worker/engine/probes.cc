#include "worker/engine/probes.h"

#include <utility>

#include "common/base/log.h"
#include "worker/plan/graph.h"

namespace millrace::topology {

Probes::Probes(std::shared_ptr<const Graph> graph, const TimeSource& clock)
    : taps(clock), graph_(std::move(graph)), clock_(clock), names_(step_names(graph_->for_workers())) {}

void Probes::add(std::size_t step, const StepCounts& more, const expr::FieldNotes& notes) {
  std::vector<std::string> to_log;
  {
    const auto steps = steps_.lock();
    Step& total = (*steps)[step];
    total.counts.in += more.in;
    total.counts.out += more.out;
    total.counts.cpu += more.cpu;
    for (const auto& [reason, records] : more.dropped) total.counts.dropped[reason] += records;
    total.notes.add(notes);
    if (total.counts.in < kRecordsBeforeWarning) return;
    for (const auto& [field, warning] : total.notes.warnings()) {
      if (total.logged.insert(field).second) to_log.push_back(warning);
    }
  }
  for (const std::string& warning : to_log) {
    log::warn("flow {}, step {}: {}", names_[step].flow, names_[step].step, warning);
  }
}

std::vector<StepReport> Probes::report() const {
  std::vector<StepReport> reports;
  reports.reserve(names_.size());
  for (const StepName& name : names_) reports.push_back({name, reports.size() >= graph_->for_workers().nodes.size()});
  const auto steps = steps_.lock();
  for (const auto& [index, step] : *steps) {
    reports[index].counts = step.counts;
    reports[index].missing_fields = step.notes.warnings();
  }
  return reports;
}

}  // namespace millrace::topology
