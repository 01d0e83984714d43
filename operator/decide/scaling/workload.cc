#include "operator/decide/scaling/workload.h"

#include <algorithm>
#include <functional>
#include <map>
#include <queue>

namespace millrace::op {
namespace {

// Fetching and producing run on other threads, but cost no more than this many times the tasks' own CPU. What a process
// uses beyond that it would use with no input as well, so another worker would not take any of it.
constexpr double kMostCpuPerTaskCpu = 4;
// However slow commits are, a thread with a backlog gets half of its time for records.
constexpr double kLeastThreadShare = 0.5;
// Below both of these, a task does too little to measure what its records cost. It is taken to be like its siblings.
constexpr double kLeastMeasurableRate = 100;
constexpr double kLeastMeasurableThreads = 0.05;

constexpr Millis kSlowCommitMs = 500;
constexpr double kSlowCommitWait = 0.4;
constexpr double kIdleThreadCpu = 0.25;
constexpr double kThrottledShare = 0.8;

double sum_of(const WorkerLoad& worker, double TaskLoad::* figure) {
  double sum = 0;
  for (const TaskLoad& task : worker.tasks) sum += task.*figure;
  return sum;
}

double share_of_threads(const WorkerLoad& worker) {
  const double available = worker.threads * std::max(kLeastThreadShare, 1 - worker.commit_wait);
  return std::min(1.0, sum_of(worker, &TaskLoad::busy) / available);
}

// Wall time alone will not do under a CPU limit: it shows the limit only once the worker is being throttled.
double share_of_cpu(const WorkerLoad& worker) {
  if (!worker.cpu_limit) return 0;
  return std::min(1.0, std::min(worker.cpu, kMostCpuPerTaskCpu * sum_of(worker, &TaskLoad::cpu)) / *worker.cpu_limit);
}

bool waits_for_broker(const WorkerLoad& worker) {
  const bool throttled = worker.cpu_limit && worker.cpu >= kThrottledShare * *worker.cpu_limit;
  return worker.commit_ms >= kSlowCommitMs && worker.commit_wait >= kSlowCommitWait && !throttled &&
         sum_of(worker, &TaskLoad::cpu) < kIdleThreadCpu * worker.threads;
}

struct Entry {
  const TaskLoad* task = nullptr;
  double threads = 0;  // What it uses now.
};

// The totals of some tasks.
struct Throughput {
  double threads = 0;
  double rate = 0;
  double wanted_rate = 0;  // What they would process if they kept up, as far as one thread each allows.
  double wanted_lag = 0;   // The lag that they can work off within catchUpTime.
};

class Estimator {
 public:
  Estimator(std::span<const WorkerLoad* const> workers, Millis catch_up_ms)
      : workers_(workers), catch_up_seconds_(static_cast<double>(catch_up_ms) / 1000) {}

  Workload estimate() && {
    attribute_load();
    for (const auto& [name, entries] : entries_) flow_of(name);
    if (all_.threads > 0) workload_.worker_capacity = all_.rate / all_.threads * workload_.threads_per_worker;
    workload_.stalled = workload_.behind && all_.rate <= 0;
    workload_.slow_sink = is_held_up_by_broker();
    return std::move(workload_);
  }

 private:
  // Divides each worker's load among its tasks: by CPU time if the CPU limit binds, since throttling adds wall time to
  // whichever task happens to be running, and otherwise by wall time.
  void attribute_load() {
    double by_threads = 0;
    double by_cpu = 0;
    for (const WorkerLoad* worker : workers_) {
      by_threads += share_of_threads(*worker);
      by_cpu += share_of_cpu(*worker);
    }
    const bool cpu_bound = by_cpu > kThrottledShare * by_threads;
    const WorkerLoad& first = *workers_.front();
    workload_.threads_per_worker = first.threads;
    if (cpu_bound && first.cpu_limit)
      workload_.threads_per_worker = std::clamp(static_cast<int>(*first.cpu_limit), 1, first.threads);

    const auto key = cpu_bound ? &TaskLoad::cpu : &TaskLoad::busy;
    for (const WorkerLoad* worker : workers_) {
      const double threads = std::max(share_of_threads(*worker), share_of_cpu(*worker)) * workload_.threads_per_worker;
      const double total = sum_of(*worker, key);
      for (const TaskLoad& task : worker->tasks) {
        const double own = total > 0 ? threads * task.*key / total : 0;
        entries_[task.subtopology].push_back({&task, own});
        all_.threads += own;
        all_.rate += task.rate;
      }
    }
  }

  [[nodiscard]] double cost_of(const Entry& entry, const Throughput& siblings) const {
    const double rate = entry.task->rate;
    if (rate >= kLeastMeasurableRate || (rate > 0 && entry.threads >= kLeastMeasurableThreads))
      return entry.threads / rate;
    if (siblings.rate > 0) return siblings.threads / siblings.rate;
    return all_.rate > 0 ? all_.threads / all_.rate : 0;
  }

  Throughput flow_into(const std::string& subtopology) {
    Throughput sum;
    const auto& upstream = workers_.front()->upstream;
    const auto writers = upstream.find(subtopology);
    if (writers == upstream.end()) return sum;
    for (const std::string& writer : writers->second) {
      const Throughput flow = flow_of(writer);
      sum.rate += flow.rate;
      sum.wanted_rate += flow.wanted_rate;
      sum.wanted_lag += flow.wanted_lag;
    }
    return sum;
  }

  // Adds the sub-topology's tasks to the workload, the first time.
  Throughput flow_of(const std::string& subtopology) {
    const auto entries = entries_.find(subtopology);
    if (entries == entries_.end()) return {};
    // The entry is made first, so that a cycle ends.
    if (const auto [known, added] = flows_.try_emplace(subtopology); !added) return known->second;
    const Throughput before = flow_into(subtopology);
    Throughput flow;
    for (const Entry& entry : entries->second) {
      flow.threads += entry.threads;
      flow.rate += entry.task->rate;
    }
    for (const Entry& entry : entries->second) add_task(entry, before, flow);
    return flows_[subtopology] = flow;
  }

  void add_task(const Entry& entry, const Throughput& before, Throughput& flow) {
    const TaskLoad& task = *entry.task;
    double rate = task.arrival_rate;
    auto lag = static_cast<double>(task.lag);
    workload_.arrival_rate += rate;
    workload_.lag += lag;
    workload_.behind = workload_.behind || task.behind;
    if (before.rate > 0) {
      const double share = std::min(task.repartitioned_rate, rate) / before.rate;
      rate += share * (before.wanted_rate - before.rate);
      lag += share * before.wanted_lag;
    }
    const double cost = cost_of(entry, flow);
    const double without_input = task.rate > 0 ? 0 : entry.threads;
    workload_.tasks.push_back({task.id, without_input + (cost * rate), cost * lag, task.behind});

    const double possible = cost > 0 ? std::min(rate, 1 / cost) : rate;
    flow.wanted_rate += possible;
    flow.wanted_lag += cost > 0 ? std::min(lag, ((1 / cost) - possible) * catch_up_seconds_) : lag;
  }

  [[nodiscard]] bool is_held_up_by_broker() const {
    double lag = 0;
    for (const WorkerLoad* worker : workers_) {
      if (!waits_for_broker(*worker)) continue;
      for (const TaskLoad& task : worker->tasks) lag += static_cast<double>(task.lag);
    }
    return lag > workload_.lag / 2;
  }

  std::span<const WorkerLoad* const> workers_;
  double catch_up_seconds_;
  std::map<std::string, std::vector<Entry>> entries_;  // By sub-topology.
  std::map<std::string, Throughput> flows_;
  Throughput all_;
  Workload workload_;
};

}  // namespace

Workload estimate_workload(std::span<const WorkerLoad* const> workers, Millis catch_up_ms) {
  return workers.empty() ? Workload() : Estimator(workers, catch_up_ms).estimate();
}

Packing::Packing(const Workload& workload, double utilization, Millis catch_up_ms)
    : threads_per_worker_(workload.threads_per_worker) {
  const double seconds = static_cast<double>(std::max<Millis>(1, catch_up_ms)) / 1000;
  for (const Workload::Task& task : workload.tasks) {
    needs_.push_back(std::min(1.0, (task.steady / utilization) + (task.backlog / seconds)));
  }
  std::sort(needs_.begin(), needs_.end(), std::greater<>());
}

double Packing::peak(int workers) const {
  const auto threads = static_cast<std::size_t>(std::max(1, workers)) * static_cast<std::size_t>(threads_per_worker_);
  if (threads >= needs_.size()) return largest();
  std::priority_queue<double, std::vector<double>, std::greater<>> emptiest;
  double peak = 0;
  for (const double need : needs_) {
    double carried = need;
    if (emptiest.size() == threads) {
      carried += emptiest.top();
      emptiest.pop();
    }
    emptiest.push(carried);
    peak = std::max(peak, carried);
  }
  return peak;
}

std::optional<int> Packing::fewest(double peak, int most) const {
  if (most < 1 || this->peak(most) > peak) return std::nullopt;
  int too_few = 0;
  while (most - too_few > 1) {
    const int middle = too_few + ((most - too_few) / 2);
    (this->peak(middle) <= peak ? most : too_few) = middle;
  }
  return most;
}

}  // namespace millrace::op
