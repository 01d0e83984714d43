#include "worker/runtime/worker.h"

#include <fmt/format.h>

#include <future>
#include <random>

#include "common/base/log.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/group/admission.h"
#include "worker/runtime/group/admission_rules.h"
#include "worker/runtime/restore/state_stamps.h"
#include "worker/runtime/worker_instance.h"
#include "worker/serde/avro/registry_client.h"
#include "worker/state/damage.h"

namespace millrace::runtime {
namespace {

constexpr Millis kTurnMs = 250;
constexpr Millis kFirstRetryMs = 100;
constexpr Millis kLongestRetryMs = 5000;
// Each worker instance leaves transactional ids on the broker for days, so one that ends sooner than this lengthens the
// pause.
constexpr Millis kSettledLifeMs = 10'000;
constexpr int kMostRefusals = 4;
constexpr Millis kRefusalMemoryMs = 60'000;

assignment::InstanceId new_instance_id(const std::string& name) {
  std::random_device random;
  return fmt::format("{}-{:08x}{:08x}", name, random(), random());
}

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

bool has_stores(const topology::Layout& layout) {
  return !layout.global_tables.empty() ||
         std::ranges::any_of(layout.subtopologies, [](const auto& part) { return !part.stores.empty(); });
}

}  // namespace

// Runs one worker instance after another, on the worker's main thread.
class Worker::Impl {
 public:
  Impl(std::shared_ptr<const topology::Topology> app, WorkerOptions given)
      : topology(std::move(app)),
        options(with_defaults(std::move(given))),
        memory(plan_memory(options.memory_limit_bytes, options.threads, has_stores(topology->layout()))) {
    orders.lock()->standbys = {options.standbys, wall_clock_ms()};
  }

  // Returns why the worker failed, if it did.
  std::optional<Problem> run() {
    const log::Scope scope({.app = options.application_id, .worker = options.name});
    std::optional<Problem> failure;
    try {
      live_until_stopped();
    } catch (const Interruption& error) {
      failure = error.problem();
    } catch (const topology::RecordFailure& error) {
      failure = {"BadRecord", error.what()};
    } catch (const std::exception& error) {
      failure = {"Failed", error.what()};
    } catch (...) {
      failure = {"Failed", "a processor threw something that is not a std::exception"};
    }
    board.lock()->problem = failure;
    enter(failure ? WorkerState::kFailed : WorkerState::kStopped);
    return failure;
  }

  // Has the main thread write the record, unless too many are waiting.
  bool write(const assignment::ControlRecord& record) {
    const auto standing = orders.lock();
    if (standing->to_write.size() >= assignment::kMaxSnapshotRequests) return false;
    standing->to_write[record.key] = record;
    wakeup.signal();
    return true;
  }

  const std::shared_ptr<const topology::Topology> topology;
  const WorkerOptions options;
  const MemoryBudget memory;
  const std::shared_ptr<state::Resources> resources = state::make_resources(memory.stores);
  Board board;
  Guarded<Orders> orders;
  Wakeup wakeup;
  Guarded<std::shared_future<std::optional<Problem>>> outcome;

 private:
  [[nodiscard]] std::filesystem::path state_path() const {
    return std::filesystem::path(options.state_dir) / options.application_id;
  }

  void live_until_stopped() {
    const StateFolder folder(state_path());
    if (options.snapshots)
      repository_ = backup::Repository::open(*options.snapshots, options.application_id, state::find_damage);
    kafka::Admin admin(admin_config(options), kRequestTimeoutMs);
    for (Millis pause = kFirstRetryMs; !orders.lock()->stop_by; pause = std::min(pause * 2, kLongestRetryMs)) {
      const Millis born = steady_clock_ms();
      Problem problem;
      try {
        live(admin, folder);
        return;
      } catch (const TryAgain& error) {
        problem = error.problem();
      } catch (const state::StateDamaged& error) {
        // The copy was removed as it closed, so the next worker instance restores it.
        problem = {"StateDamaged", error.what()};
      } catch (const serde::avro::RegistryProblem& error) {
        wait_for_registry(error);
        continue;
      } catch (const kafka::Error& error) {
        if (is_truncation(error)) {
          throw Fatal("InputGap", fmt::format("the broker has lost records that the app had read ({}); check whether "
                                              "the results need spec.reprocess or `millrace reset`",
                                              error.what()));
        }
        problem = to_problem(error, options);
      }
      // The next worker instance reads the topics' settings anew, and so mends them or sends the record to `onError`.
      if (steady_clock_ms() - born > kRefusalMemoryMs) refusals_ = 0;
      if (problem.reason == "RecordRefused" && ++refusals_ == kMostRefusals)
        throw Fatal(problem.reason, problem.message);
      if (steady_clock_ms() - born > kSettledLifeMs && last_state_ != WorkerState::kWaiting) pause = kFirstRetryMs;
      wait_out(problem, pause);
    }
  }

  void live(kafka::Admin& admin, const StateFolder& folder) {
    assignment::AppRecord admitted = admit(admin, topology->layout(), options);
    discard_outdated_state(state_path(), folder, admitted.generation, topology->layout());
    const AppTopics topics = prepare_topics(admin, topology->layout(), options);
    if (std::exchange(shape_, topics.shape) != topics.shape) shape_since_ms_ = wall_clock_ms();
    const assignment::InstanceId id = new_instance_id(options.name);
    log::info("joining {} as {}", options.application_id, id);
    Progress fresh{.instance = id, .shape = topics.shape, .shelved = folder.list_tasks()};
    board.lock()->progress = std::move(fresh);

    Mailbox<Event> events(wakeup);
    const Context context{*topology, options, memory, topics, id, admin, repository_.get(), board, wakeup, events};
    WorkerInstance instance(context, folder, resources, shape_since_ms_, std::move(admitted));
    for (;;) {
      const WorkerState state = instance.step(take_orders());
      if (state == WorkerState::kStopped) return;
      enter(state);
      wakeup.wait(kTurnMs);
    }
  }

  Orders take_orders() {
    const auto standing = orders.lock();
    Orders taken = *standing;
    standing->to_write.clear();
    return taken;
  }

  // Asks the registry itself, since rejoining to meet the same record again would cost a worker instance each time.
  void wait_for_registry(const serde::avro::RegistryProblem& first) {
    Problem problem{first.reason, first.what()};
    for (Millis pause = kFirstRetryMs;; pause = std::min(pause * 2, kLongestRetryMs)) {
      wait_out(problem, pause);
      if (orders.lock()->stop_by) return;
      try {
        first.ask_again();
        return;
      } catch (const serde::avro::RegistryProblem& error) {
        problem = {error.reason, error.what()};
      }
    }
  }

  void wait_out(const Problem& problem, Millis pause) {
    if (std::exchange(last_problem_, problem).reason != problem.reason || pause == kFirstRetryMs) {
      log::warn("{}: {}; trying again", problem.reason, problem.message);
    }
    {
      const auto data = board.lock();
      data->rejoins += data->progress.instance.empty() ? 0 : 1;
      data->problem = problem;
      data->progress = {};
    }
    enter(WorkerState::kWaiting);
    const Millis end = steady_clock_ms() + pause;
    while (steady_clock_ms() < end && !orders.lock()->stop_by) wakeup.wait(end - steady_clock_ms());
  }

  void enter(WorkerState state) {
    if (std::exchange(last_state_, state) == state) return;
    board.lock()->state = state;
    log::info("worker {} is {}", options.name, to_string(state));
    if (options.on_state) options.on_state(state);
  }

  std::unique_ptr<backup::Repository> repository_;
  assignment::Shape shape_;
  Millis shape_since_ms_ = 0;
  WorkerState last_state_ = WorkerState::kStarting;
  Problem last_problem_;
  int refusals_ = 0;
};

Worker::Worker(std::shared_ptr<const topology::Topology> topology, WorkerOptions options)
    : impl_(std::make_unique<Impl>(std::move(topology), std::move(options))) {}

Worker::~Worker() {
  stop();
  wait();
}

void Worker::start() {
  *impl_->outcome.lock() = std::async(std::launch::async, [this] { return impl_->run(); });
}

void Worker::drain() {
  impl_->orders.lock()->drain = true;
  impl_->wakeup.signal();
}

void Worker::resume() {
  {
    const auto orders = impl_->orders.lock();
    orders->drain = orders->stop_by.has_value();
  }
  impl_->wakeup.signal();
}

void Worker::stop() {
  {
    const auto orders = impl_->orders.lock();
    orders->drain = true;
    if (!orders->stop_by) orders->stop_by = steady_clock_ms() + impl_->options.drain_timeout_ms;
  }
  impl_->wakeup.signal();
}

std::optional<Problem> Worker::wait() {
  const auto outcome = *impl_->outcome.lock();
  return outcome.valid() ? outcome.get() : std::nullopt;
}

void Worker::set_standbys(int count) {
  // Another worker's clock may be ahead of this one's, and the newest setting must still be this.
  const auto control = impl_->board.lock()->progress.control;
  const Millis after = control ? control->plan.standbys.set_at_ms : 0;
  const auto orders = impl_->orders.lock();
  orders->standbys = {count, std::max({wall_clock_ms(), after + 1, orders->standbys.set_at_ms + 1})};
  orders->standbys_chosen = true;
  impl_->wakeup.signal();
}

bool Worker::takes_snapshots() const { return impl_->options.snapshots.has_value(); }

std::optional<assignment::SnapshotSummary> Worker::snapshots() const {
  const auto board = impl_->board.lock();
  if (!board->progress.control) return std::nullopt;
  return summarize_snapshots(*board->progress.control, board->progress.shape);
}

bool Worker::request_snapshot(const std::string& name, bool keep) {
  const auto control = impl_->board.lock()->progress.control;
  if (!control) return false;
  if (control->snapshot_requests.contains(name)) return true;
  return control->snapshot_requests.size() < assignment::kMaxSnapshotRequests &&
         impl_->write(assignment::request_record(name, assignment::SnapshotRequest{keep, wall_clock_ms()}));
}

void Worker::withdraw_snapshot_request(const std::string& name) {
  impl_->write(assignment::request_record(name, std::nullopt));
}

WorkerStatus Worker::status() const {
  WorkerStatus status = to_status(*impl_->board.lock());
  status.name = impl_->options.name;
  return status;
}

assignment::Plan Worker::plan() const {
  const auto control = impl_->board.lock()->progress.control;
  return control ? control->plan : assignment::Plan();
}

Statistics Worker::statistics() const { return impl_->board.lock()->statistics; }

state::Usage Worker::state_usage() const { return state::usage_of(*impl_->resources); }

api::TopologyDescription Worker::description() const {
  api::TopologyDescription version = topology::description_of(impl_->topology->layout(), impl_->options.application_id);
  const assignment::Shape shape = impl_->board.lock()->progress.shape;
  return shape.subtopologies.empty() ? version : with_partitions(version, shape);
}

bool Worker::healthy() const {
  const auto board = impl_->board.lock();
  return board->state != WorkerState::kFailed && !board->progress.stuck;
}

bool Worker::ready() const { return impl_->board.lock()->progress.ready; }

std::optional<StoreInfo> Worker::store(std::string_view name) const {
  const std::optional<StorePlace> place = find_store(impl_->topology->layout(), name);
  if (!place) return std::nullopt;
  if (place->subtopology == nullptr) return StoreInfo{*place->definition, true, 1};
  const auto board = impl_->board.lock();
  const auto& shapes = board->progress.shape.subtopologies;
  const auto shape = shapes.find(place->subtopology->name);
  return StoreInfo{*place->definition, false, shape == shapes.end() ? 0 : shape->second.partitions};
}

StoreRoute Worker::route(std::string_view store, int partition) const {
  const std::optional<StorePlace> place = find_store(impl_->topology->layout(), store);
  if (!place) return {};
  const auto board = impl_->board.lock();
  if (place->subtopology != nullptr) {
    return route_to(board->progress, {place->subtopology->name, partition}, place->index, steady_clock_ms());
  }
  const auto& readers = board->progress.global_readers;
  return place->index < readers.size() ? StoreRoute{.local = readers[place->index], .grant = 1} : StoreRoute{};
}

}  // namespace millrace::runtime
