#include "worker/runtime/supervisor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <stdexcept>
#include <utility>
#include <vector>

#include "common/base/log.h"
#include "worker/engine/executable.h"
#include "worker/plan/graph.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/config/environment.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/exit_timer.h"
#include "worker/runtime/group/admission.h"
#include "worker/runtime/group/admission_rules.h"
#include "worker/runtime/group/control_editor.h"
#include "worker/runtime/restore/state_stamps.h"
#include "worker/runtime/skips.h"
#include "worker/runtime/tasks/routed_topics.h"
#include "worker/runtime/topics/input_starts.h"
#include "worker/runtime/topics/matching_topics.h"
#include "worker/runtime/topics/topic_setup.h"
#include "worker/runtime/worker_instance.h"
#include "worker/state/engines/damage.h"

namespace millrace::runtime {
namespace {

constexpr Millis kTurnMs = 250;
constexpr Millis kFinishedCheckMs = 250;
constexpr Millis kFirstRetryMs = 100;
constexpr Millis kLongestRetryMs = 5000;
// Each worker instance leaves transactional ids on the broker for days, so one that ends sooner than this lengthens the
// pause.
constexpr Millis kSettledLifeMs = 10'000;
constexpr const char* kWhileFinishing =
    "\nThe last version met this record while it finished its work. To mend the step, first apply an edit that does "
    "only "
    "that";
constexpr int kMostRefusals = 4;
constexpr Millis kRefusalMemoryMs = 60'000;

assignment::InstanceId new_instance_id(const std::string& name) {
  std::random_device random;
  return fmt::format("{}-{:08x}{:08x}", name, random(), random());
}

bool has_stores(const topology::Layout& layout) {
  return !layout.global_tables.empty() ||
         std::ranges::any_of(layout.subtopologies, [](const auto& part) { return !part.stores.empty(); });
}

// Whether local state that is open for one plan serves the other. Planning on another history usually changes no store.
bool opens_same_stores(const topology::Graph& one, const topology::Graph& other) {
  const auto stores_of = [](const topology::Graph& graph) {
    std::map<std::string, std::vector<std::string>> stores;
    for (const topology::Subtopology& part : graph.layout().subtopologies) {
      for (const state::StoreDefinition& store : part.stores) stores[part.name].push_back(store.storage_name());
    }
    return stores;
  };
  return one.options().topology_json == other.options().topology_json && stores_of(one) == stores_of(other);
}

}  // namespace

Supervisor::Supervisor(std::shared_ptr<const topology::Topology> topology, WorkerOptions options)
    : options_(with_defaults(std::move(options))),
      data_client_(choose_data_client(options_)),
      memory_(budget_memory(options_.memory_limit_bytes, options_.threads, has_stores(topology->layout()))),
      resources_(state::make_resources(memory_.stores)) {
  *probes_.lock() = std::make_shared<topology::Probes>(topology->graph(), system_time());
  *topology_.lock() = own_ = std::move(topology);
  orders_.lock()->standbys = {options_.standbys, wall_clock_ms()};
  report_.update([&](WorkerReport& report) { report.data_client = data_client_.status(); });
}

std::optional<WorkerProblem> Supervisor::run() {
  const log::Scope scope({.app = options_.application_id, .worker = options_.name});
  std::optional<WorkerProblem> failure;
  try {
    run_until_stopped();
  } catch (const Interruption& error) {
    failure = error.problem();
  } catch (const topology::KeysMisplaced& error) {
    failure = {"KeysMisplaced", error.what()};
  } catch (const topology::RecordFailure& error) {
    failure = {"BadRecord", std::string(error.what()) + (topology() == own_ ? "" : kWhileFinishing)};
  } catch (const std::exception& error) {
    failure = {"Failed", error.what()};
  } catch (...) {
    failure = {"Failed", "a processor threw something that is not a std::exception"};
  }
  report_.update([&](WorkerReport& report) { report.problem = failure; });
  enter(failure ? WorkerState::kFailed : WorkerState::kStopped);
  return failure;
}

void Supervisor::run_until_stopped() {
  std::optional<ExitTimer> exit_timer;
  LocalState state(std::filesystem::path(options_.state_dir) / options_.application_id, resources_);
  if (options_.snapshots)
    repository_ = backup::Repository::open(*options_.snapshots, options_.application_id, state::find_damage);
  kafka::Admin admin(admin_config(options_), kRequestTimeoutMs);
  const TeardownStart teardown_start(exit_timer, options_);
  int refusals = 0;
  for (Millis pause = kFirstRetryMs; !told_to_stop(); pause = std::min(pause * 2, kLongestRetryMs)) {
    const Millis born = steady_clock_ms();
    WorkerProblem problem;
    try {
      run_instance(admin, state);
      return;
    } catch (const ProducersDoNotFit& error) {
      routed_batch_bytes_.insert(error.max_batch_bytes());
      problem = error.problem();
    } catch (const TryAgain& error) {
      problem = error.problem();
    } catch (const state::StateDamaged& error) {
      // A damaged copy is removed as it closes, and the next instance restores it. Opening the others checks them too.
      state.close_idle();
      problem = {"StateDamaged", error.what()};
    } catch (const serde::RegistryError& error) {
      wait_for_registry(error);
      continue;
    } catch (const kafka::Error& error) {
      if (is_truncation(error)) {
        throw Fatal("InputGap", fmt::format("the broker has lost records that the app had read ({}); check whether "
                                            "the results need spec.reprocess or `millrace reset`",
                                            error.what()));
      }
      problem = to_problem(error, options_);
      if (data_client_.falls_back_on(error)) {
        report_.update([&](WorkerReport& report) { report.data_client = data_client_.status(); });
      }
    }
    // The next instance reads the topics' settings anew, and so mends them or sends the record to `onError`.
    const Millis lived = steady_clock_ms() - born;
    if (lived > kRefusalMemoryMs) refusals = 0;
    if (problem.reason == "RecordRefused" && ++refusals == kMostRefusals) throw Fatal(problem.reason, problem.message);
    if (lived > kSettledLifeMs && report()->state != WorkerState::kWaiting) pause = kFirstRetryMs;
    wait_out(problem, pause);
  }
}

void Supervisor::run_instance(kafka::Admin& admin, LocalState& state) {
  Past past = read_past(admin, *own_->graph(), options_);
  if (options_.awaits_clone && past.record.revision == 0) {
    throw TryAgain("Maintenance",
                   "the manifest has spec.cloneFrom, but the app has no state yet; run `millrace clone`");
  }
  switch_to(continue_from(past.keys), state);
  std::shared_ptr<const topology::Topology> planned = with_patterns_resolved(admin, own_);
  const Leftovers leftovers{
      .plan = [&](auto& record, const api::Change& change) { plan_finishing(admin, record, change); },
      .can_help = [&](const auto& record) { return can_help_finish(admin, record); }};
  const assignment::AppRecord admitted = admit(admin, *planned->graph(), std::move(past.record), leftovers, options_);
  if (!admitted.finishing.empty()) {
    if (const auto earlier = recorded_graph(*own_->graph(), admitted, options_))
      switch_to(topology::executable(earlier), state);
    planned = with_patterns_resolved(admin, topology());
  } else if (options_.only_finishes) {
    log::info("nothing is left to finish");
    return;
  }
  const topology::Layout& layout = planned->layout();
  WorkerInstance::Entry entry{.admitted = admitted};
  discard_outdated_state(state, entry.admitted.generation, layout);
  entry.topics = prepare_topics(admin, layout, options_);
  entry.topics.start_offsets =
      start_offsets(admin, start_times(layout, entry.admitted.first_reads, entry.topics.identities, wall_clock_ms()));
  entry.topics.routed_batch_bytes = routed_batch_bytes_;
  if (std::exchange(fingerprint_, entry.topics.fingerprint) != entry.topics.fingerprint)
    fingerprint_since_ms_ = wall_clock_ms();
  entry.fingerprint_since_ms = fingerprint_since_ms_;
  entry.throttled_at = report()->earlier.throttled_at;

  // Tasks wait until the instance has read the control topic, but global tables load at once.
  const std::shared_ptr<topology::Probes> shared = probes();
  shared->skips.set(layout.global_tables.empty()
                        ? topology::Skips()
                        : skips_in_force(read_control_state(admin, options_).skips, entry.topics));

  const auto registry =
      std::make_shared<StatusRegistry>(new_instance_id(options_.name), fingerprint_, options_.threads);
  log::info("joining {} as {}", options_.application_id, registry->instance);
  log::info("the data client is {}, since {}", data_client_.status().name, data_client_.status().reason);
  report_.update([&](WorkerReport& report) { report.registry = registry; });
  WorkerInstance instance(
      {*planned, options_, memory_, admin, state, repository_.get(), wakeup_, *shared, data_client_.clients()},
      std::move(entry), *registry);
  if (!admitted.finishing.empty()) return run_until_finished(admin, instance, admitted);
  for (;;) {
    const WorkerState reached = instance.step(take_orders());
    if (reached == WorkerState::kStopped) return;
    enter(reached);
    wakeup_.wait(kTurnMs);
  }
}

void Supervisor::run_until_finished(kafka::Admin& admin, WorkerInstance& instance,
                                    const assignment::AppRecord& record) {
  bool finished = false;
  for (Every checking(kFinishedCheckMs);; wakeup_.wait(kTurnMs)) {
    Orders orders = take_orders();
    if (finished) {
      orders.drain = true;
      orders.stop_by = 0;
    }
    const WorkerState reached = instance.step(orders);
    if (reached == WorkerState::kStopped) break;
    enter(reached);
    if (!finished && checking.due(steady_clock_ms())) {
      finished = is_finished(admin, record, options_);
    }
  }
  if (!told_to_stop()) throw TryAgain("Superseded", "the last version has finished what it had left");
}

std::shared_ptr<const topology::Topology> Supervisor::continue_from(const topology::KeyHistory& history) {
  if (history == history_) return own_;
  try {
    own_ = topology::executable(own_->graph()->continuing(history));
    history_ = history;
    return own_;
  } catch (const topology::BuildError& error) {
    throw Fatal("IncompatibleState", error.what());
  }
}

void Supervisor::switch_to(const std::shared_ptr<const topology::Topology>& topology, LocalState& state) {
  if (topology == this->topology()) return;
  if (!opens_same_stores(*topology->graph(), *this->topology()->graph())) state.close_idle();
  *probes_.lock() = std::make_shared<topology::Probes>(topology->graph(), system_time());
  *topology_.lock() = topology;
}

void Supervisor::plan_finishing(kafka::Admin& admin, assignment::AppRecord& record, const api::Change& change) {
  record.finishing.clear();
  record.finishing_ends.clear();
  const std::optional<std::string> left = find_leftover(admin, record.description, change, options_);
  if (!left) return;
  std::shared_ptr<const topology::Graph> earlier = own_->graph();
  try {
    if (auto other = recorded_graph(*earlier, record, options_)) earlier = std::move(other);
  } catch (const std::invalid_argument& error) {
    refuse_loss(*left, error);
  }
  log::info("{}; the last version finishes that first, with its inputs held", *left);
  record.finishing = subtopologies_to_finish(earlier->layout(), change);
  const auto heed_stop = [this] {
    if (told_to_stop()) throw TryAgain("Superseded", "the worker is stopping");
  };
  levelling_ =
      plan_levelling(admin, *with_matching_topics(admin, earlier), record.finishing, levelling_, heed_stop, options_);
  record.finishing_ends = levelling_.ends;
}

bool Supervisor::can_help_finish(kafka::Admin& admin, const assignment::AppRecord& record) {
  try {
    if (is_finished(admin, record, options_)) return false;
    recorded_graph(*own_->graph(), record, options_);
    return true;
  } catch (const std::invalid_argument& error) {
    log::debug("cannot help to finish the last version: {}", error.what());
    return false;
  }
}

std::shared_ptr<const topology::Topology> Supervisor::with_patterns_resolved(
    kafka::Admin& admin, std::shared_ptr<const topology::Topology> planned) {
  std::shared_ptr<const topology::Graph> graph = with_matching_topics(admin, planned->graph());
  if (graph == planned->graph()) return planned;
  const Matches before = std::exchange(matches_, matches_in(graph->layout()));
  if (before != matches_) {
    if (const std::string change = describe_change(before, matches_); !change.empty()) log::warn("{}", change);
    for (const auto& [pattern, topics] : matches_) log::info("{} matches {}", pattern, fmt::join(topics, ", "));
  }
  return topology::executable(std::move(graph));
}

Orders Supervisor::take_orders() {
  const auto standing = orders_.lock();
  Orders taken = *standing;
  standing->to_write.clear();
  return taken;
}

// Asks the schema registry itself, since rejoining to meet the same record again would cost an instance each time.
void Supervisor::wait_for_registry(const serde::RegistryError& first) {
  WorkerProblem problem{first.reason, first.what()};
  for (Millis pause = kFirstRetryMs;; pause = std::min(pause * 2, kLongestRetryMs)) {
    wait_out(problem, pause);
    if (told_to_stop()) return;
    try {
      first.ask_again();
      return;
    } catch (const serde::RegistryError& error) {
      problem = {error.reason, error.what()};
    }
  }
}

void Supervisor::wait_out(const WorkerProblem& problem, Millis pause) {
  const std::shared_ptr<const WorkerReport> before = report();
  if (!before->problem || before->problem->reason != problem.reason || pause == kFirstRetryMs) {
    log::warn("{}: {}; trying again", problem.reason, problem.message);
  }
  report_.set(between_instances(*before, problem));
  enter(WorkerState::kWaiting);
  const Millis end = steady_clock_ms() + pause;
  while (steady_clock_ms() < end && !told_to_stop()) wakeup_.wait(end - steady_clock_ms());
}

void Supervisor::enter(WorkerState state) {
  if (report()->state == state) return;
  report_.update([&](WorkerReport& report) { report.state = state; });
  log::info("worker {} is {}", options_.name, to_string(state));
  if (options_.on_state) options_.on_state(state);
}

}  // namespace millrace::runtime
