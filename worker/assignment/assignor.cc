#include "worker/assignment/assignor.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace millrace::assignment {
namespace {

// Added to each task's measured load, so that idle tasks spread by number and noise moves none.
constexpr int kBaseLoad = 100;
// A worker sheds a task only to one that carries at least this much less.
constexpr double kImbalance = 0.2;
// And only a task that fills at most this much of the gap, so that a move never invites its reverse.
constexpr double kGapShare = 0.7;
constexpr std::size_t kFencedRemembered = 128;

// Edits a copy of the assignment, one concern after another.
class Assignor {
 public:
  Assignor(const Assignment& current, const Observed& seen) : assignment_(current), seen_(seen) {}

  Assignment run() {
    record_fenced();
    end_ownerships();
    if (const Report* newest = newest_live_report()) {
      choose_workers(*newest);
      if (adopt_fingerprint(*newest)) {
        tally();
        assign_free_tasks();
        drain();
        while (start_one_move()) {
        }
        revoke_for_ready_successors();
        place_standbys();
        name_uploaders();
      }
    }
    list_workers();
    return std::move(assignment_);
  }

 private:
  struct Candidate {
    const Report* report = nullptr;
    int load = 0;  // Of the tasks that it will have once the pending moves are done.
    int warmups = 0;
    int standbys = 0;

    [[nodiscard]] double threads() const {
      return static_cast<double>(std::max<std::size_t>(1, report->worker.transactional_ids.size()));
    }
    [[nodiscard]] double load_per_thread(int extra = 0) const { return (load + extra) / threads(); }
  };

  static int weight(const TaskAssignment& entry) { return kBaseLoad + entry.load; }

  [[nodiscard]] bool is_fenced(const InstanceId& worker) const {
    return seen_.fenced.contains(worker) ||
           std::find(assignment_.fenced.begin(), assignment_.fenced.end(), worker) != assignment_.fenced.end();
  }

  [[nodiscard]] bool is_alive(const InstanceId& worker) const {
    return seen_.members.contains(worker) && seen_.reports.contains(worker) && !is_fenced(worker);
  }

  [[nodiscard]] bool is_stateful(const TaskId& task) const {
    return fingerprint_->subtopologies.at(task.subtopology).stateful;
  }

  [[nodiscard]] Copy copy_at(const InstanceId& worker, const TaskId& task) const {
    const auto report = seen_.reports.find(worker);
    if (report == seen_.reports.end()) return {};
    const auto copy = report->second.copies.find(task);
    return copy == report->second.copies.end() ? Copy{} : copy->second;
  }

  // Greater is better. Warm copies count as equal: their offsets differ only by when they were reported.
  [[nodiscard]] std::pair<bool, std::int64_t> freshness(const InstanceId& worker, const TaskId& task) const {
    const Copy copy = copy_at(worker, task);
    return {copy.warm, copy.warm ? 0 : copy.offset};
  }

  // The worker that takes tasks with the greatest score, among those that have one.
  template <typename Score>
  [[nodiscard]] InstanceId best_worker(Score score) const {
    InstanceId best;
    std::invoke_result_t<Score, InstanceId, Candidate> best_score;
    for (const auto& [worker, candidate] : takers_) {
      if (auto scored = score(worker, candidate); scored > best_score) {
        best = worker;
        best_score = scored;
      }
    }
    return best;
  }

  void record_fenced() {
    for (const InstanceId& worker : seen_.fenced) {
      if (std::find(assignment_.fenced.begin(), assignment_.fenced.end(), worker) == assignment_.fenced.end()) {
        assignment_.fenced.push_back(worker);
      }
    }
  }

  void end_ownerships() {
    for (auto& [task, entry] : assignment_.tasks) {
      if (entry.owner.empty()) continue;
      if (const auto report = seen_.reports.find(entry.owner); report != seen_.reports.end()) {
        const auto measured = report->second.load.find(task);
        if (measured != report->second.load.end()) entry.load = std::clamp(measured->second, 0, 1000);
      }
      if (is_fenced(entry.owner) || is_released(task, entry, seen_.reports)) {
        entry.owner.clear();
        entry.revoked = false;
      }
    }
    if (assignment_.fenced.size() > kFencedRemembered) {
      assignment_.fenced.erase(assignment_.fenced.begin(), assignment_.fenced.end() - kFencedRemembered);
    }
  }

  [[nodiscard]] const Report* newest_live_report() const {
    const Report* newest = nullptr;
    const auto rank = [](const Report& report) {
      return std::pair(!report.worker.draining, report.fingerprint_since_ms);
    };
    for (const auto& [worker, report] : seen_.reports) {
      if (is_alive(worker) && (newest == nullptr || rank(report) > rank(*newest))) newest = &report;
    }
    return newest;
  }

  [[nodiscard]] bool has_recorded_changelogs(const Report& report) const {
    return std::all_of(report.changelog_ids.begin(), report.changelog_ids.end(), [&](const auto& changelog) {
      return assignment_.changelog_ids.at(changelog.first) == changelog.second;
    });
  }

  void choose_workers(const Report& newest) {
    fingerprint_ = &newest.fingerprint;
    for (const auto& [worker, report] : seen_.reports) {
      if (!is_alive(worker) || report.fingerprint != *fingerprint_) continue;
      assignment_.changelog_ids.insert(report.changelog_ids.begin(), report.changelog_ids.end());
      if (report.standbys.set_at_ms > assignment_.standbys.set_at_ms) assignment_.standbys = report.standbys;
      if (!report.worker.draining && has_recorded_changelogs(report)) takers_[worker].report = &report;
    }
  }

  // Under the new fingerprint an input may belong to another task, so every task is released before any is assigned.
  bool adopt_fingerprint(const Report& newest) {
    if (assignment_.fingerprint_version == newest.fingerprint.version) return true;
    bool owned = false;
    for (auto& [task, entry] : assignment_.tasks) {
      entry.revoked = !entry.owner.empty();
      entry.successor.clear();
      owned = owned || entry.revoked;
    }
    if (owned) return false;

    std::map<TaskId, TaskAssignment> tasks;
    for (const auto& [name, part] : newest.fingerprint.subtopologies) {
      for (int partition = 0; partition < part.partitions; ++partition) {
        tasks[{name, partition}] = assignment_.tasks[{name, partition}];
      }
    }
    assignment_.tasks = std::move(tasks);
    assignment_.fingerprint_version = newest.fingerprint.version;
    return true;
  }

  // Forgets roles of workers that can no longer fill them, and adds up what the others carry.
  void tally() {
    for (auto& [task, entry] : assignment_.tasks) {
      if (!takers_.contains(entry.successor)) entry.successor.clear();
      std::erase_if(entry.standbys, [&](const InstanceId& worker) { return !takers_.contains(worker); });
      if (!entry.successor.empty()) {
        takers_[entry.successor].load += weight(entry);
        takers_[entry.successor].warmups += needs_warmup(entry.successor, task) ? 1 : 0;
      } else if (takers_.contains(entry.owner)) {
        takers_[entry.owner].load += weight(entry);
      }
    }
  }

  [[nodiscard]] bool needs_warmup(const InstanceId& worker, const TaskId& task) const {
    return is_stateful(task) && !copy_at(worker, task).warm;
  }

  [[nodiscard]] bool has_room(const InstanceId& worker, const TaskId& task) const {
    return !needs_warmup(worker, task) || takers_.at(worker).warmups < kMaxWarmupsPerWorker;
  }

  void name_successor(const TaskId& task, TaskAssignment& entry, const InstanceId& worker) {
    if (takers_.contains(entry.owner)) takers_[entry.owner].load -= weight(entry);
    entry.successor = worker;
    takers_[worker].load += weight(entry);
    takers_[worker].warmups += needs_warmup(worker, task) ? 1 : 0;
  }

  // Nothing is being processed for these tasks, so the most caught-up copy wins over balance.
  void assign_free_tasks() {
    for (auto& [task, entry] : assignment_.tasks) {
      if (!entry.owner.empty() || takers_.empty()) continue;
      entry.owner = best_worker([&, &task = task, &entry = entry](const InstanceId& worker, const Candidate& at) {
        return std::optional(
            std::tuple(freshness(worker, task), worker == entry.successor, -at.load_per_thread(weight(entry))));
      });
      if (entry.successor.empty()) takers_[entry.owner].load += weight(entry);
      if (entry.successor == entry.owner) entry.successor.clear();
      entry.previous = entry.epoch;
      entry.epoch = assignment_.epoch + 1;
    }
  }

  void drain() {
    for (auto& [task, entry] : assignment_.tasks) {
      if (!is_alive(entry.owner) || takers_.contains(entry.owner) || !entry.successor.empty()) continue;
      const InstanceId heir =
          best_worker([&, &task = task, &entry = entry](const InstanceId& worker, const Candidate& at) {
            const auto score = std::tuple(freshness(worker, task), -at.load_per_thread(weight(entry)));
            return has_room(worker, task) ? std::optional(score) : std::nullopt;
          });
      if (!heir.empty()) name_successor(task, entry, heir);
    }
  }

  // Moves one task toward the least loaded worker, from the most loaded that has one to spare.
  bool start_one_move() {
    const InstanceId target = best_worker(
        [](const InstanceId&, const Candidate& candidate) { return std::optional(-candidate.load_per_thread()); });
    if (target.empty()) return false;
    const Candidate& light = takers_[target];

    std::optional<std::tuple<double, std::pair<bool, std::int64_t>, double>> best_score;
    TaskId best;
    for (const auto& [task, entry] : assignment_.tasks) {
      const auto owner = takers_.find(entry.owner);
      if (owner == takers_.end() || entry.revoked || !entry.successor.empty() || !has_room(target, task)) continue;
      const Candidate& heavy = owner->second;
      const double gap = heavy.load_per_thread() - light.load_per_thread();
      const double shift = weight(entry) * (1 / heavy.threads() + 1 / light.threads()) / 2;
      if (gap < kImbalance * heavy.load_per_thread() || shift > kGapShare * gap) continue;
      const auto score = std::tuple(heavy.load_per_thread(), freshness(target, task), -std::abs(gap / 2 - shift));
      if (score > best_score) {
        best_score = score;
        best = task;
      }
    }
    if (best_score) name_successor(best, assignment_.tasks[best], target);
    return best_score.has_value();
  }

  // An owner that is itself still restoring gives way to a successor that is further along.
  void revoke_for_ready_successors() {
    for (auto& [task, entry] : assignment_.tasks) {
      if (entry.successor.empty()) continue;
      entry.revoked = entry.revoked || !needs_warmup(entry.successor, task) ||
                      freshness(entry.successor, task) > freshness(entry.owner, task);
    }
  }

  // How many other copies of the task would fail together with one on `worker`: in its node, and in its zone.
  [[nodiscard]] std::pair<int, int> shared_fate(const InstanceId& worker, const TaskAssignment& entry,
                                                const std::set<InstanceId>& chosen) const {
    const WorkerInfo& here = takers_.at(worker).report->worker;
    std::pair<int, int> shared;
    std::set<InstanceId> others = chosen;
    others.insert(entry.successor.empty() ? entry.owner : entry.successor);
    for (const InstanceId& other : others) {
      const auto report = seen_.reports.find(other);
      if (report == seen_.reports.end()) continue;
      shared.first += !here.node.empty() && here.node == report->second.worker.node ? 1 : 0;
      shared.second += !here.zone.empty() && here.zone == report->second.worker.zone ? 1 : 0;
    }
    return shared;
  }

  void place_standbys() {
    for (const auto& [task, entry] : assignment_.tasks) {
      for (const InstanceId& worker : entry.standbys) ++takers_[worker].standbys;
    }
    for (auto& [task, entry] : assignment_.tasks) {
      // A moving task keeps its standbys, and its old owner is there to be chosen afterwards.
      if (!entry.successor.empty() && !entry.standbys.contains(entry.owner)) continue;
      for (const InstanceId& worker : entry.standbys) --takers_[worker].standbys;
      std::set<InstanceId> chosen;
      while (is_stateful(task) && std::ssize(chosen) < assignment_.standbys.count) {
        const InstanceId next =
            best_worker([&, &task = task, &entry = entry](const InstanceId& worker, const Candidate& at) {
              const auto [node, zone] = shared_fate(worker, entry, chosen);
              const auto score =
                  std::tuple(-node, -zone, entry.standbys.contains(worker), freshness(worker, task), -at.standbys);
              return worker != entry.owner && !chosen.contains(worker) ? std::optional(score) : std::nullopt;
            });
        if (next.empty()) break;
        chosen.insert(next);
        ++takers_[next].standbys;
      }
      entry.standbys = std::move(chosen);
    }
  }

  // A copy shares files only with its own earlier snapshots, so a standby keeps the job for as long as it is warm.
  void name_uploaders() {
    for (auto& [task, entry] : assignment_.tasks) {
      const auto is_warm = [&, &task = task](const InstanceId& worker) { return copy_at(worker, task).warm; };
      if (entry.standbys.contains(entry.uploader) && is_warm(entry.uploader)) continue;
      const auto standby = std::find_if(entry.standbys.begin(), entry.standbys.end(), is_warm);
      entry.uploader = standby != entry.standbys.end() ? *standby : entry.owner;
      if (!is_stateful(task)) entry.uploader.clear();
    }
  }

  // A dead owner stays listed, since fencing it takes its transactional ids.
  void list_workers() {
    std::map<InstanceId, WorkerInfo> workers;
    for (const auto& [worker, report] : seen_.reports) {
      if (is_alive(worker) && report.fingerprint.version == assignment_.fingerprint_version)
        workers[worker] = report.worker;
    }
    for (const auto& [task, entry] : assignment_.tasks) {
      if (!entry.owner.empty() && !workers.contains(entry.owner))
        workers[entry.owner] = assignment_.workers[entry.owner];
    }
    assignment_.workers = std::move(workers);
  }

  Assignment assignment_;
  const Observed& seen_;
  const TopologyFingerprint* fingerprint_ = nullptr;
  std::map<InstanceId, Candidate> takers_;  // The workers that may be given tasks.
};

Assignment without_loads(Assignment assignment) {
  for (auto& [task, entry] : assignment.tasks) entry.load = 0;
  return assignment;
}

}  // namespace

bool is_released(const TaskId& task, const TaskAssignment& entry, const Reports& reports) {
  const auto report = reports.find(entry.owner);
  if (report == reports.end()) return false;
  const auto released = report->second.released.find(task);
  return released != report->second.released.end() && released->second >= entry.epoch;
}

std::optional<Assignment> next_assignment(const Assignment& current, const Observed& seen) {
  Assignment next = Assignor(current, seen).run();
  if (without_loads(next) == without_loads(current)) return std::nullopt;
  ++next.epoch;
  return next;
}

}  // namespace millrace::assignment
