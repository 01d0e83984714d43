// millrace-simulate FIRST_SEED RUNS [--no-fencing] [--trace]
//
// Runs the real assignor and hand-over state machine under random faults, and prints the outcome as JSON. A run depends
// on its seed alone.

#include <algorithm>
#include <cstdio>
#include <list>

#include "tests/chaos/simulator/model_worker.h"

namespace millrace::simulator {
namespace {

constexpr Millis kFaultsEndMs = 40'000;
constexpr Millis kMustSettleByMs = 160'000;
constexpr Millis kQuietMs = 2000;
constexpr std::size_t kMostWorkers = 5;

class Run {
 public:
  Run(std::uint64_t seed, bool fencing, bool tracing) : cluster_(seed) {
    cluster_.fencing = fencing;
    cluster_.tracing = tracing;
    widen_topology();
    for (int count = 1 + cluster_.below(3); count > 0; --count) add_worker();
  }

  // Throws Violation. Returns the number of faults.
  int play() {
    int faults = 0;
    for (; cluster_.now < kFaultsEndMs; tick()) {
      if (!cluster_.chance(12)) continue;
      inject_fault();
      ++faults;
    }
    end_faults();
    std::string unsettled;
    for (Millis settled_since = cluster_.now; cluster_.now - settled_since < kQuietMs;) {
      if (cluster_.now > kMustSettleByMs) throw Violation("no progress once faults stopped: " + unsettled);
      const std::int64_t epoch = assignment().epoch;
      const auto committed = cluster_.committed;
      tick();
      unsettled = assignment().epoch != epoch ? "assignments keep changing" : why_unsettled(committed);
      if (!unsettled.empty()) settled_since = cluster_.now;
    }
    return faults;
  }

 private:
  [[nodiscard]] const assignment::Assignment& assignment() const { return cluster_.control.back()->assignment; }

  void widen_topology() {
    fingerprint_.subtopologies["stateful"] = {fingerprint_.subtopologies["stateful"].partitions + 1 + cluster_.below(2),
                                              true};
    fingerprint_.subtopologies["stateless"] = {cluster_.below(3), false};
    fingerprint_.version += "+";
  }

  void add_worker() {
    workers_.emplace_back(cluster_, "w" + std::to_string(++named_), fingerprint_, cluster_.below(3));
  }

  void inject_fault() {
    if (workers_.empty()) return add_worker();
    ModelWorker& worker = *std::next(workers_.begin(), cluster_.below(static_cast<int>(workers_.size())));
    const Millis until = cluster_.now + cluster_.below(4 * kSessionMs);
    const int kind = cluster_.below(10);
    cluster_.note(worker.instance(), "gets fault " + std::to_string(kind) + " until " + std::to_string(until));
    if (kind < 2) worker.restart(kind == 0);
    if (kind < 4) worker.absent_until = until;
    if (kind == 4) worker.hung_until = until + kSessionMs;
    if (kind == 5) cluster_.elect();
    if (kind == 6) worker.stop();
    if (kind == 7 && workers_.size() < kMostWorkers) add_worker();
    if (kind == 8) worker.set_standbys(cluster_.below(3));
    if (kind == 9 && cluster_.chance(30)) widen_topology();
    if (kind == 9) worker.restart_as(fingerprint_);
  }

  void end_faults() {
    cluster_.faulty = false;
    cluster_.note("", "faults stop");
    for (ModelWorker& worker : workers_) {
      worker.absent_until = worker.hung_until = 0;
      if (worker.fingerprint() != fingerprint_) worker.restart_as(fingerprint_);
    }
  }

  void tick() {
    cluster_.now += kTickMs;
    if (!cluster_.faulty && workers_.empty()) add_worker();
    cluster_.expire_sessions();
    for (ModelWorker& worker : workers_) {
      worker.tick();
      require_single_owners();
    }
    workers_.remove_if([](const ModelWorker& worker) { return worker.exited(); });
  }

  void require_single_owners() const {
    std::set<TaskId> owned;
    const assignment::TopologyFingerprint* fingerprint = nullptr;
    for (const ModelWorker& worker : workers_) {
      for (const TaskId& task : worker.could_commit()) {
        if (!owned.insert(task).second) throw Violation("two owners of " + to_string(task));
        if (fingerprint != nullptr && fingerprint->version != worker.fingerprint().version)
          throw Violation("two fingerprints run at once");
        fingerprint = &worker.fingerprint();
      }
    }
  }

  // Empty when every task is committing, on balanced workers, with its standbys.
  std::string why_unsettled(const std::map<TaskId, std::int64_t>& committed_before) const {
    if (assignment().fingerprint_version != fingerprint_.version || assignment().workers.size() != workers_.size())
      return "workers are not all in";
    std::map<InstanceId, int> owned;
    for (const ModelWorker& worker : workers_) owned[worker.instance()] = 0;
    const int others = static_cast<int>(workers_.size()) - 1;
    for (const auto& [task, entry] : assignment().tasks) {
      const auto before = committed_before.find(task);
      if (before == committed_before.end() || before->second == cluster_.committed.at(task)) {
        return to_string(task) + " does not commit";
      }
      if (!entry.successor.empty() || entry.revoked) return to_string(task) + " is still moving";
      const int standbys = task.subtopology == "stateful" ? std::min(assignment().standbys.count, others) : 0;
      if (std::ssize(entry.standbys) != standbys || entry.standbys.contains(entry.owner)) {
        return to_string(task) + " has the wrong standbys";
      }
      ++owned[entry.owner];
    }
    const auto [least, most] = std::minmax_element(owned.begin(), owned.end(),
                                                   [](const auto& a, const auto& b) { return a.second < b.second; });
    return owned.empty() || most->second - least->second > 1 ? "tasks are not balanced" : "";
  }

  Cluster cluster_;
  assignment::TopologyFingerprint fingerprint_;
  std::list<ModelWorker> workers_;
  int named_ = 0;
};

int simulate(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2) {
    std::fputs("usage: millrace-simulate FIRST_SEED RUNS [--no-fencing] [--trace]\n", stderr);
    return 2;
  }
  const auto has = [&](const char* flag) { return std::count(arguments.begin(), arguments.end(), flag) > 0; };
  const std::uint64_t first = std::stoull(arguments[0]);
  const std::uint64_t runs = std::stoull(arguments[1]);
  long faults = 0;
  long violations = 0;
  std::string first_violation;
  for (std::uint64_t seed = first; seed < first + runs; ++seed) {
    try {
      faults += Run(seed, !has("--no-fencing"), has("--trace")).play();
    } catch (const Violation& violation) {
      if (violations++ == 0) first_violation = "seed " + std::to_string(seed) + ": " + violation.what();
    }
  }
  std::printf("{\"runs\": %s, \"faults\": %ld, \"violations\": %ld, \"first_violation\": \"%s\"}\n",
              std::to_string(runs).c_str(), faults, violations, first_violation.c_str());
  return violations == 0 ? 0 : 1;
}

}  // namespace
}  // namespace millrace::simulator

int main(int argc, char** argv) { return millrace::simulator::simulate({argv + 1, argv + argc}); }
