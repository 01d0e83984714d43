#include "tests/chaos/data/host.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "tests/chaos/data/service.h"
#include "worker/runtime/config/errors.h"

namespace millrace::chaos {
namespace {

using fakes::Delivery;
using fakes::Request;

// Unwinds a thread of a process that has died.
struct Killed {};

constexpr std::pair<Fault, Delivery::Kind> kRequestFaults[] = {
    {Fault::kRepeatedRequest, Delivery::Kind::kRepeated},     {Fault::kOvertakenRequest, Delivery::Kind::kOvertaken},
    {Fault::kUnansweredRequest, Delivery::Kind::kUnanswered}, {Fault::kAbandonedRequest, Delivery::Kind::kArrivesLate},
    {Fault::kCrashInRequest, Delivery::Kind::kArrivesLate},
};

}  // namespace

Host::Host(World& world, std::string name)
    : world_(world), name_(std::move(name)), memory_(runtime::budget_memory(std::size_t{512} << 20U, 1, true)) {
  options_.calls = simulated_calls(world.time, world.random());
  options_.exactly_once = world.exactly_once;
  options_.commit_interval_ms = world.commit_interval_ms;
  options_.threads = world.one_in(4) ? 2 : 1;
  options_.faults = {.after = [this](runtime::CommitStep step) { after(step); },
                     .skip_watermarks = world.switches.no_watermarks,
                     .skip_new_epoch = world.switches.no_new_epoch,
                     .skip_commit_check = world.switches.no_commit_check,
                     .skip_commit_wait = world.switches.no_commit_wait};
  // Small budgets bring commits forward, and move records to scratch files.
  if (world.one_in(4)) memory_.write_buffers = 1000;
  if (world.one_in(20)) memory_.waiting = 1000;
  if (world.one_in(20)) memory_.fetched = 4000;
  start_at_ = world.one_in(4) ? world.between(0, 500) : 0;
}

void Host::start_instance() {
  if (!state_) state_ = std::make_unique<runtime::LocalState>(disk_.mount(), world_.time);
  dead_ = tasks_moved_ = false;
  zombie_until_.reset();
  worker_ = std::make_unique<fakes::MemoryWorker>(
      fakes::MemoryWorker::Setup{fmt::format("{}.{}", name_, ++instances_), *world_.app.topology, world_.topics,
                                 options_, memory_, *state_, world_.checkpoints, world_.broker, world_.time, *this});
  world_.note("{} starts", worker_->id());
}

std::optional<runtime::WorkerProblem> Host::supervise() {
  const Millis now = world_.time.now();
  if (!worker_) {
    if (now >= start_at_) start_instance();
    return std::nullopt;
  }
  const bool has_learnt = zombie_until_ && now >= *zombie_until_;
  if (!dead_ && !has_learnt && !worker_->failure()) return std::nullopt;
  worker_->suspend(std::numeric_limits<Millis>::max());
  if (worker_->blocked()) return std::nullopt;
  try {
    if (!dead_ && worker_->failure()) std::rethrow_exception(worker_->failure());
    world_.note("{} ends", worker_->id());
  } catch (const runtime::Fatal& error) {
    return error.problem();
  } catch (const runtime::TryAgain& error) {
    world_.note("{} rejoins: {}", worker_->id(), error.what());
  } catch (const kafka::Error& error) {
    world_.note("{} rejoins: {}", worker_->id(), error.what());
  }
  worker_.reset();
  if (dead_) state_.reset();
  start_at_ = now + world_.between(0, dead_ ? 600 : 100);
  return std::nullopt;
}

void Host::crash() {
  if (!worker_ || std::exchange(dead_, true)) return;
  world_.note("{} crashes", worker_->id());
  worker_->suspend(std::numeric_limits<Millis>::max());
  const bool lost = world_.one_in(3);
  if (!disk_.empty()) world_.count(lost ? Fault::kDiskLost : Fault::kDiskKept);
  lost ? disk_.lose() : disk_.crash(world_.random);
}

void Host::become_zombie(Millis duration_ms) {
  world_.note("{} is cut off from the group", worker_->id());
  zombie_until_ = world_.time.now() + duration_ms;
}

void Host::lag_a_partition() {
  const auto& inputs = world_.layout.subtopologies[world_.random() % world_.layout.subtopologies.size()].inputs;
  const std::string& topic = inputs[world_.random() % inputs.size()].topic;
  const auto index = static_cast<int>(world_.between(0, world_.partitions - 1));
  lagging_until_[{topic, index}] = world_.time.now() + world_.between(300, 1500);
}

void Host::pause(Millis duration_ms) {
  troubled_until_ = world_.time.now() + duration_ms;
  worker_->suspend(troubled_until_);
  world_.time.run_for(duration_ms);
}

void Host::after(runtime::CommitStep step) {
  if (!dead_ && world_.strikes(static_cast<Fault>(step))) crash();
  if (!dead_ && world_.one_in(3) && world_.strikes(Fault::kPauseInCommit)) {
    const Millis duration_ms = world_.session_ms + world_.between(1, 600);
    become_zombie(duration_ms + world_.between(50, 500));
    pause(duration_ms);
  }
  // It stays in the group, as a thread that is stuck does.
  if (!dead_ && step == runtime::CommitStep::kOffsetsSent && world_.armed.erase(Fault::kTransactionTimeout) > 0) {
    pause(runtime::transaction_timeout_ms(options_) + 1);
  }
  if (dead_) throw Killed();
}

Delivery Host::deliver(Request request) {
  Delivery delivery{.request_ms = world_.between(0, most_latency_ms_),
                    .answer_ms = world_.between(0, most_latency_ms_)};
  if (dead_) return delivery;
  if (request > Request::kEndTxn) return deliver_query(request, delivery);
  world_.note("{} sends {}", worker_->id(), to_string(request));
  if (std::exchange(tasks_moved_, false)) world_.count(Fault::kZombieRequest);
  for (const auto& [fault, kind] : kRequestFaults) {
    // EndTxn is the last of a commit's many requests, and a late one does the most harm.
    if (!world_.armed.contains(fault) || (request != Request::kEndTxn && !world_.one_in(4))) continue;
    if (!world_.strikes(fault)) continue;
    delivery.kind = kind;
    delivery.late_ms = world_.between(1, 3 * world_.commit_interval_ms);
    delivery.late_requests = static_cast<int>(world_.between(0, 6));
    troubled_until_ = std::max(troubled_until_, world_.time.now() + delivery.late_ms + most_latency_ms_);
    if (fault == Fault::kCrashInRequest) crash();
    return delivery;
  }
  // The commit's outcome is open until EndTxn has arrived, and unknown to the worker until the answer has.
  if (request == Request::kEndTxn || world_.one_in(8)) slow_down(delivery);
  return delivery;
}

void Host::slow_down(Delivery& delivery) {
  Millis delay_ms = world_.one_in(4) ? world_.between(0, world_.commit_interval_ms) : 0;
  if (world_.strikes(Fault::kSlowCommit)) {
    delay_ms = world_.between(1, 4) * world_.commit_interval_ms;
  } else if (world_.strikes(Fault::kCrashInSlowCommit)) {
    delay_ms = 2 * world_.commit_interval_ms;
    world_.time.after(world_.between(1, delay_ms), [this] { crash(); });
    troubled_until_ = std::max(troubled_until_, world_.time.now() + delay_ms);
  } else if (world_.strikes(Fault::kZombieInSlowCommit)) {
    delay_ms = world_.session_ms + world_.between(1, 600);
    become_zombie(delay_ms + world_.between(50, 500));
  }
  (world_.one_in(2) ? delivery.request_ms : delivery.answer_ms) += delay_ms;
}

Delivery Host::deliver_query(Request request, Delivery delivery) {
  const Fault crash_here =
      request == Request::kOffsetFetch ? Fault::kCrashFetchingOffsets : Fault::kCrashListingChangelogs;
  const bool restores = world_.time.current_loop() == "restore";
  if (restores && request != Request::kListOffsets && world_.strikes(crash_here)) crash();
  if (world_.strikes(Fault::kFailedQuery)) delivery.kind = Delivery::Kind::kUnanswered;
  // One that is slow shows whether the order of a poll's queries is right.
  if (world_.one_in(30)) delivery.request_ms += world_.between(0, world_.commit_interval_ms);
  return delivery;
}

Millis Host::fetch_delay(const kafka::Partition& partition) {
  const Millis now = world_.time.now();
  // The restorer itself sends only a replay's first fetch.
  const bool replays = partition.topic.ends_with("-changelog") && world_.time.current_loop() != "restore";
  if (replays && !dead_ && world_.strikes(Fault::kCrashInReplay)) crash();
  const auto lagging = lagging_until_.find(partition);
  if (lagging == lagging_until_.end() || lagging->second <= now) return world_.between(0, 2 * most_latency_ms_ + 1);
  world_.count(Fault::kLaggingPartition);
  return lagging->second - now;
}

}  // namespace millrace::chaos
