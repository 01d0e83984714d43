#include "worker/runtime/worker.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "worker/plan/graph.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/group/admission_rules.h"
#include "worker/runtime/supervisor.h"

namespace millrace::runtime {
namespace {

struct StorePlace {
  const state::StoreDefinition* definition = nullptr;
  const topology::Subtopology* subtopology = nullptr;  // Null for a global table.
  std::size_t index = 0;
};

std::optional<StorePlace> find_store(const topology::Layout& layout, std::string_view name) {
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (std::size_t i = 0; i < part.stores.size(); ++i) {
      if (part.stores[i].name == name) return StorePlace{&part.stores[i], &part, i};
    }
  }
  for (std::size_t i = 0; i < layout.global_tables.size(); ++i) {
    if (layout.global_tables[i].store.name == name) return StorePlace{&layout.global_tables[i].store, nullptr, i};
  }
  return std::nullopt;
}

}  // namespace

// Turns calls into orders for the main thread, and answers questions from what the threads have published.
struct Worker::Impl {
  Impl(std::shared_ptr<const topology::Topology> topology, WorkerOptions options)
      : supervisor(std::move(topology), std::move(options)) {}

  [[nodiscard]] std::shared_ptr<const StatusRegistry> registry() const { return supervisor.report()->registry; }
  // Null while the worker has not joined.
  [[nodiscard]] std::shared_ptr<const assignment::ControlState> control() const {
    return registry()->member.get()->control;
  }

  // Has the main thread write the record, unless too many are waiting.
  bool write(const assignment::ControlRecord& record) {
    bool taken = false;
    supervisor.order([&](Orders& orders) {
      taken = orders.to_write.size() < assignment::kMaxSnapshotRequests;
      if (taken) orders.to_write[record.key] = record;
    });
    return taken;
  }

  Supervisor supervisor;
  std::atomic<Millis> successor_wait_ms = 0;
  Published<std::shared_future<std::optional<WorkerProblem>>> outcome;
};

Worker::Worker(std::shared_ptr<const topology::Topology> topology, WorkerOptions options)
    : impl_(std::make_unique<Impl>(std::move(topology), std::move(options))) {}

Worker::~Worker() {
  stop();
  wait();
}

void Worker::start() {
  impl_->outcome.set(std::async(std::launch::async, [this] { return impl_->supervisor.run(); }));
}

void Worker::drain() {
  impl_->supervisor.order([](Orders& orders) { orders.drain = true; });
}

void Worker::resume() {
  impl_->supervisor.order([](Orders& orders) { orders.drain = orders.stop_by.has_value(); });
}

void Worker::stop() {
  const Millis deadline = steady_clock_ms() + impl_->supervisor.options().drain_timeout_ms;
  impl_->supervisor.order([&](Orders& orders) {
    orders.drain = true;
    if (!orders.stop_by) orders.stop_by = deadline;
  });
}

void Worker::set_successor_wait(Millis wait_ms) {
  impl_->successor_wait_ms = wait_ms;
  impl_->supervisor.order([&](Orders& orders) { orders.successor_wait_ms = wait_ms; });
}

std::optional<WorkerProblem> Worker::wait() {
  const auto outcome = *impl_->outcome.get();
  return outcome.valid() ? outcome.get() : std::nullopt;
}

void Worker::set_standbys(int count) {
  // Another worker's clock may be ahead of this one's, and the newest setting must still be this.
  const auto control = impl_->control();
  const Millis after = control ? control->assignment.standbys.set_at_ms : 0;
  impl_->supervisor.order([&](Orders& orders) {
    orders.standbys = {count, std::max({wall_clock_ms(), after + 1, orders.standbys.set_at_ms + 1})};
    orders.standbys_chosen = true;
  });
}

bool Worker::takes_snapshots() const { return impl_->supervisor.options().snapshots.has_value(); }

std::optional<assignment::SnapshotSummary> Worker::snapshots() const {
  const auto registry = impl_->registry();
  const auto control = registry->member.get()->control;
  if (!control) return std::nullopt;
  return summarize_snapshots(*control, registry->fingerprint);
}

bool Worker::request_snapshot(const std::string& name, assignment::SnapshotRequest request) {
  request.asked_at_ms = wall_clock_ms();
  const auto control = impl_->control();
  if (!control) return false;
  if (control->snapshot_requests.contains(name)) return true;
  return control->snapshot_requests.size() < assignment::kMaxSnapshotRequests &&
         impl_->write(assignment::request_record(name, request));
}

void Worker::withdraw_snapshot_request(const std::string& name) {
  impl_->write(assignment::request_record(name, std::nullopt));
}

WorkerStatus Worker::status() const {
  WorkerStatus status = to_status(*impl_->supervisor.report(), steady_clock_ms());
  status.name = impl_->supervisor.options().name;
  status.successor_wait_ms = impl_->successor_wait_ms;
  return status;
}

assignment::Assignment Worker::assignment() const {
  const auto control = impl_->control();
  return control ? control->assignment : assignment::Assignment();
}

Statistics Worker::statistics() const { return total_statistics(*impl_->supervisor.report()); }

state::Usage Worker::state_usage() const { return state::usage_of(impl_->supervisor.resources()); }

api::TopologyDescription Worker::description() const {
  const Supervisor& supervisor = impl_->supervisor;
  api::TopologyDescription version = topology::description_of(*supervisor.topology()->graph());
  const auto registry = impl_->registry();
  return registry->fingerprint.subtopologies.empty() ? version : with_partitions(version, registry->fingerprint);
}

std::shared_ptr<const topology::Graph> Worker::graph() const { return impl_->supervisor.topology()->graph(); }

std::shared_ptr<topology::Probes> Worker::probes() const { return impl_->supervisor.probes(); }

bool Worker::healthy() const {
  const auto report = impl_->supervisor.report();
  return report->state != WorkerState::kFailed && !report->registry->member.get()->stuck;
}

bool Worker::ready() const { return impl_->registry()->member.get()->ready; }

std::optional<StoreInfo> Worker::store(std::string_view name) const {
  const auto planned = impl_->supervisor.topology();
  const std::optional<StorePlace> place = find_store(planned->layout(), name);
  if (!place) return std::nullopt;
  if (place->subtopology == nullptr) return StoreInfo{*place->definition, true, 1};
  const auto registry = impl_->registry();
  const auto& subtopologies = registry->fingerprint.subtopologies;
  const auto found = subtopologies.find(place->subtopology->name);
  return StoreInfo{*place->definition, false, found == subtopologies.end() ? 0 : found->second.partitions,
                   planned->graph()->store(name)->placed_as_app};
}

StoreRoute Worker::route(std::string_view store, int partition) const {
  const auto planned = impl_->supervisor.topology();
  const std::optional<StorePlace> place = find_store(planned->layout(), store);
  if (!place) return {};
  const auto registry = impl_->registry();
  if (place->subtopology == nullptr) return route_to_global(*registry, place->index);
  return route_to(*registry, {place->subtopology->name, partition}, place->index, steady_clock_ms());
}

}  // namespace millrace::runtime
