#include "operator/decide/manifest/change.h"

namespace millrace::op {

std::optional<api::Change> change_between(const Version& stored, const Version& next) {
  if (!stored.description || !next.description || stored.app.application_id != next.app.application_id ||
      stored.app.kafka.bootstrap_servers != next.app.kafka.bootstrap_servers) {
    return std::nullopt;
  }
  return api::compare(*stored.description, *next.description);
}

std::optional<std::string> why_refused(const Version& stored, const Version& next) {
  const std::optional<api::Change> change = change_between(stored, next);
  return change ? change->refusal() : std::nullopt;
}

bool may_have_run(const Worker& worker) {
  return worker.ready || (worker.report && worker.report->active_tasks > 0) ||
         (worker.fault && (worker.fault->reason == "WorkerFailed" || worker.fault->reason == "OutOfMemory"));
}

}  // namespace millrace::op
