#include "operator/controller/pacer.h"

#include <iterator>

#include "common/base/log.h"
#include "operator/kube/work_pool.h"
#include "operator/observe/reports.h"

namespace millrace::op {
namespace {

constexpr PoolSize kPool{.busy = 8, .threads = 48};
constexpr Millis kCallsBudgetMs = 5000;  // What is left by then waits for the next visit.
constexpr Millis kBusyIntervalMs = 2000;
constexpr Millis kAskedIntervalMs = 500;  // Small state is uploaded by then, and a change may be waiting for it.

}  // namespace

Pacer::Pacer(int slots, std::function<void(const ObjectName&)> on_change)
    : on_change_(std::move(on_change)), slots_(slots) {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    serve(queue_, kPool, stop, [&](const ObjectName& app) {
      visit(app, stop);
      return true;
    });
  });
}

void Pacer::track(const ObjectName& app, std::vector<Prober::Target> workers,
                  const std::optional<DesiredSnapshots>& desired) {
  const std::scoped_lock lock(mutex_);
  if (workers.empty() || !desired) {
    apps_.erase(app);
    slots_.remove(app);
  } else if (Tracked& tracked = apps_[app]; tracked.workers != workers || tracked.desired != *desired) {
    tracked.workers = std::move(workers);
    tracked.desired = *desired;
    slots_.add(app, steady_clock_ms());
    queue_.add(app);
  }
}

std::optional<SnapshotReport> Pacer::report(const ObjectName& app) const {
  const std::scoped_lock lock(mutex_);
  const auto found = apps_.find(app);
  return found == apps_.end() ? std::nullopt : found->second.report;
}

void Pacer::visit(const ObjectName& app, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!apps_.contains(app)) return;
  const Tracked& tracked = apps_.at(app);
  const Prober::Target worker = tracked.workers[tracked.silences % tracked.workers.size()];
  // A recovery target needs fresh estimates, however large the fleet is.
  const Millis idle_interval = idle_interval_ms(tracked.desired.recovery_target_ms ? 1 : std::ssize(apps_));
  lock.unlock();

  const std::optional<std::string> body = call_worker(client_, worker, {.url = "/v1/snapshots", .stop = stop});
  std::set<std::string> consistent;
  const std::optional<SnapshotReport> report = body ? parse_snapshot_report(*body) : std::nullopt;
  const RequestChanges changes = decide(app, report, consistent);
  carry_out(app, changes, consistent, worker, stop);
  if (report && !report->loading.empty()) return queue_.add(app, kBusyIntervalMs);
  const Millis busy_interval = changes.ask.empty() ? kBusyIntervalMs : kAskedIntervalMs;
  queue_.add(app, changes == RequestChanges{} ? idle_interval : busy_interval);
}

RequestChanges Pacer::decide(const ObjectName& app, std::optional<SnapshotReport> report,
                             std::set<std::string>& consistent) {
  std::unique_lock lock(mutex_);
  if (!apps_.contains(app)) return {};
  Tracked& tracked = apps_.at(app);
  consistent = tracked.desired.consistent;
  if (!report) ++tracked.silences;
  RequestChanges changes =
      report ? decide_requests(tracked.desired, *report) : RequestChanges{SnapshotDemand::kUnknown};
  if (!slots_.update(app, changes.demand, steady_clock_ms())) changes.ask.clear();
  if (tracked.report == report) return changes;
  tracked.report = std::move(report);
  lock.unlock();
  on_change_(app);
  return changes;
}

void Pacer::carry_out(const ObjectName& app, const RequestChanges& changes, const std::set<std::string>& consistent,
                      const Prober::Target& worker, const std::stop_token& stop) {
  const log::Scope scope({.app = app.to_string()});
  const Millis deadline = steady_clock_ms() + kCallsBudgetMs;
  const auto call = [&](const char* method, const std::string& name, const char* body) {
    const std::string path = "/v1/snapshots/" + http::url_escape(name);
    return steady_clock_ms() < deadline &&
           call_worker(client_, worker, {.method = method, .url = path, .body = body, .stop = stop});
  };
  for (const std::string& name : changes.ask) {
    const char* body = name.starts_with(kKeptPrefix) ? R"({"keep":true})" : R"({"keep":false})";
    if (!call("PUT", name, consistent.contains(name) ? R"({"keep":true,"consistent":true})" : body)) break;
    log::info("asked for the snapshot {}", name);
  }
  for (const std::string& name : changes.withdraw) {
    if (!call("DELETE", name, "")) break;
  }
}

}  // namespace millrace::op
