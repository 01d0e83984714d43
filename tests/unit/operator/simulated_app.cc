#include "tests/unit/operator/simulated_app.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace millrace::op {

SimulatedApp::SimulatedApp(int partitions, int workers, Millis step_ms)
    : shares(static_cast<std::size_t>(partitions), 1.0 / partitions),
      step_ms_(step_ms),
      partitions_(static_cast<std::size_t>(partitions)) {
  app.autoscaling = {.min_replicas = 1, .max_replicas = partitions};
  resize(workers);
  changes.clear();
  warm_at_ = now_;
}

void SimulatedApp::run(Millis duration, const std::function<double(Millis)>& rate, const Rule& rule) {
  for (const Millis end = now_ + duration; now_ < end;) {
    now_ += step_ms_;
    if (serving_ != replicas_ && (serving_ > replicas_ || now_ >= warm_at_)) assign();
    rate_ = broker_away ? 0 : rate(now_ - kStart);
    process(rate_);
    const double hours = static_cast<double>(step_ms_) / 3'600'000;
    worker_hours += replicas_ * hours;
    ideal_worker_hours += std::ceil(rate_ / kWorkerRate / (spec::Autoscaling().target_utilization / 100.0)) * hours;
    resize(rule ? rule(*this) : ask_scaler());
  }
}

double SimulatedApp::lag() const {
  double sum = 0;
  for (const Partition& partition : partitions_) sum += partition.end - partition.position;
  return sum;
}

int SimulatedApp::flaps(Millis within) const {
  int count = 0;
  for (std::size_t i = 1; i < changes.size(); ++i) {
    const Change& fall = changes[i - 1];
    const Change& next = changes[i];
    const bool undone = fall.to < fall.from && next.to >= fall.from && next.at - fall.at <= within;
    count += undone && next.rate < 2 * fall.rate ? 1 : 0;
  }
  return count;
}

void SimulatedApp::resize(int count) {
  if (count == replicas_) return;
  changes.push_back({now_, replicas_, count, rate_});
  if (count > replicas_ && serving_ >= replicas_) warm_at_ = now_ + kWarmUpMs;
  replicas_ = count;
  pods_.clear();
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const std::string name = "app-" + std::to_string(ordinal);
    pods_.push_back({.name = name, .uid = name, .ordinal = ordinal, .ready = true});
  }
}

// The heaviest first, each to the emptiest worker.
void SimulatedApp::assign() {
  serving_ = replicas_;
  if (serving_ == 0) return;
  std::vector<std::size_t> order(partitions_.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) { return shares[a] > shares[b]; });
  std::vector<double> carried(static_cast<std::size_t>(serving_));
  for (const std::size_t index : order) {
    const auto emptiest = std::min_element(carried.begin(), carried.end());
    *emptiest += shares[index];
    partitions_[index].owner = static_cast<std::size_t>(emptiest - carried.begin());
    partitions_[index].active_at = now_;
  }
}

void SimulatedApp::process(double rate) {
  const double seconds = static_cast<double>(step_ms_) / 1000;
  std::vector<WorkerLoad> loads(static_cast<std::size_t>(serving_));
  std::vector<double> waiting(loads.size() + 1);
  for (std::size_t i = 0; i < partitions_.size(); ++i) {
    partitions_[i].end += std::round(rate * shares[i] * seconds);
    if (serving_ > 0) waiting[partitions_[i].owner] += partitions_[i].end - partitions_[i].position;
  }
  const double possible = broker_away ? 0 : std::min(kWorkerRate, broker_rate / std::max(1, serving_)) * seconds;
  bool late = false;
  for (std::size_t i = 0; i < partitions_.size(); ++i) {
    Partition& partition = partitions_[i];
    const double arriving = rate * shares[i];
    const double backlog = partition.end - partition.position;
    if (backlog > 0) partition.active_at = now_;
    const double part = serving_ > 0 && backlog > 0 ? std::min(1.0, possible / waiting[partition.owner]) : 0;
    const double done = std::floor(backlog * part);
    partition.position += done;
    late = late || backlog - done > 60 * arriving;
    if (serving_ == 0 || broker_away) continue;
    WorkerLoad& load = loads[partition.owner];
    load.tasks.push_back({.id = "a_" + std::to_string(i),
                          .subtopology = "a",
                          .arrival_rate = arriving,
                          .rate = done / seconds,
                          .lag = std::llround(backlog - done),
                          .behind = backlog - done > 10 * arriving,
                          .busy = done / seconds / kWorkerRate,
                          .cpu = done / seconds / kWorkerRate,
                          .quiet_ms = now_ - partition.active_at,
                          .timer_pending = timer_pending});
    load.positions["in"] += std::llround(partition.position);
  }
  late_minutes += late && !broker_away ? seconds / 60 : 0;

  loads_.clear();
  for (std::size_t ordinal = 0; ordinal < loads.size(); ++ordinal) {
    WorkerLoad& load = loads[ordinal];
    load.moving = serving_ != replicas_;
    load.total_tasks = static_cast<int>(partitions_.size());
    load.draining = actions.orders.drain.contains(pods_[ordinal].uid);
    load.owned_tasks = load.draining && !holds_tasks ? 0 : static_cast<int>(load.tasks.size());
    load.restore_ms = restore_ms;
    load.seen_at = now_;
    if (possible < kWorkerRate * seconds && waiting[ordinal] > possible) {
      load.commit_wait = 1 - (possible / seconds / kWorkerRate);
      load.commit_ms = 2000;
    }
    loads_[pods_[ordinal].uid] = std::move(load);
  }
}

int SimulatedApp::ask_scaler() {
  std::optional<InputEnds> ends;
  if (!actions.watch.empty() && (broker_away || watch_refused)) {
    ends = {.error = "no answer", .refused = watch_refused};
  } else if (!actions.watch.empty()) {
    ends.emplace();
    for (const Partition& partition : partitions_) ends->ends["in"] += std::llround(partition.end);
  }
  // Only what the status holds reaches the next decision, as if each were a new leader's.
  const Status stored = api::read_status({{"status", api::to_json(Status{.scaling = actions.status})}});
  actions = decide_scaling({.app = app,
                            .workers = pods_,
                            .loads = loads_,
                            .status = stored.scaling,
                            .input_ends = ends,
                            .version = "v1",
                            .asked = app.replicas,
                            .replicas = replicas_,
                            .worker_limit = worker_limit,
                            .snapshot_settled = snapshot_settled,
                            .now = now_});
  status_writes += actions.status == stored.scaling ? 0 : 1;
  events.insert(events.end(), actions.events.begin(), actions.events.end());
  return actions.replicas;
}

}  // namespace millrace::op
