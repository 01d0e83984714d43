#include "tests/chaos/simulator/model_worker.h"

#include <algorithm>
#include <utility>

namespace millrace::simulator {
namespace {

constexpr std::int64_t kReplayPerTick = 6;
constexpr std::int64_t kWarmLag = 3;

}  // namespace

ModelWorker::ModelWorker(Cluster& cluster, std::string name, assignment::TopologyFingerprint fingerprint, int standbys)
    : cluster_(cluster) {
  report_.worker = {.name = std::move(name), .node = std::to_string(cluster.below(3))};
  set_standbys(standbys);
  restart_as(std::move(fingerprint));
}

void ModelWorker::restart_as(assignment::TopologyFingerprint fingerprint) {
  report_.fingerprint = std::move(fingerprint);
  report_.fingerprint_since_ms = cluster_.now;
  restart(false);
}

// The old worker instance stays in the group until its session ends.
void ModelWorker::restart(bool wipe_disk) {
  if (wipe_disk) disk_.clear();
  id_ = report_.worker.name + "." + std::to_string(++lives_);
  report_.worker.transactional_ids = {id_};
  member_.emplace(id_);
  read_ = cluster_.control.size() - 1;
  targets_.clear();
  running_.clear();
  stopping_.clear();
  term_.reset();
  reported_ = thinks_it_leads_ = leaving_ = false;
  hung_until = 0;
  cluster_.note(id_, wipe_disk ? "starts on an empty disk" : "starts");
}

void ModelWorker::rejoin() {
  cluster_.heartbeats.erase(id_);
  restart(false);
}

std::set<TaskId> ModelWorker::could_commit() const {
  return exited_ || cluster_.fenced_ids.contains(id_) ? std::set<TaskId>{} : running_;
}

void ModelWorker::tick() {
  if (exited_ || cluster_.now < absent_until) return;
  if (reported_ && acts()) {
    cluster_.heartbeats[id_] = cluster_.now;
    thinks_it_leads_ = cluster_.leader == id_;
  }
  if (acts()) read_control();
  if (acts()) restore();
  if (cluster_.now >= hung_until && acts()) commit();
  // The wait for successors also ends by a time-out.
  if (report_.worker.draining && !leaving_ && (member_->drained(view()) || fails())) {
    leaving_ = true;
    for (const TaskId& task : member_->leave()) stopping_.insert(task);
  }
  if (acts()) write_report();
  // A leader makes several calls in the time of one commit.
  for (int call = 0; call < 2 && !exited_ && acts(); ++call) lead();
}

void ModelWorker::read_control() {
  const std::int64_t epoch = view().assignment.epoch;
  const int unread = static_cast<int>(cluster_.control.size() - 1 - read_);
  read_ += static_cast<std::size_t>(acts() ? unread : cluster_.below(unread + 1));
  if (view().assignment.epoch == epoch) return;
  for (const TaskId& task : member_->follow(view().assignment)) stopping_.insert(task);
  if (member_->fenced()) rejoin();
}

void ModelWorker::restore() {
  for (const TaskId& task : member_->following()) {
    if (!running_.contains(task)) disk_[task] = std::min(cluster_.committed[task], disk_[task] + kReplayPerTick);
  }
  for (const auto& [task, epoch] : member_->restoring()) {
    const auto [target, just_asked] = targets_.try_emplace({task, epoch}, cluster_.committed[task]);
    if (just_asked || disk_[task] < target->second || !member_->started(task, epoch)) continue;
    cluster_.note(id_, "runs " + to_string(task) + " under epoch " + std::to_string(epoch));
    running_.insert(task);
  }
}

void ModelWorker::commit() {
  // An idle worker commits nothing, and so does not find out that it has been fenced.
  if (running_.empty() || (stopping_.empty() && cluster_.faulty && cluster_.chance(50))) return;
  if (cluster_.fenced_ids.contains(id_)) return rejoin();
  const bool answer_lost = fails() && cluster_.chance(25);
  for (const TaskId& task : running_) {
    if (disk_[task] != cluster_.committed[task]) {
      throw Violation(id_ + " committed " + to_string(task) + " on state that lacks another owner's commit");
    }
    ++cluster_.committed[task];
    if (!answer_lost) ++disk_[task];
  }
  if (answer_lost) return rejoin();
  for (const TaskId& task : std::exchange(stopping_, {})) {
    cluster_.note(id_, "releases " + to_string(task));
    running_.erase(task);
    member_->stopped(task);
  }
}

void ModelWorker::write_report() {
  report_.released = member_->released();
  report_.copies.clear();
  for (const auto& [task, offset] : disk_) {
    const bool warm = member_->following().contains(task) && cluster_.committed[task] - offset <= kWarmLag;
    report_.copies[task] = {warm ? 1 : offset, warm};
  }
  const assignment::Reports& stored = cluster_.control.back()->reports;
  if (!stored.contains(id_) || stored.at(id_) != report_) cluster_.append().reports[id_] = report_;
  reported_ = true;
  if (!leaving_ || member_->owns_tasks()) return;
  cluster_.note(id_, "leaves");
  cluster_.heartbeats.erase(id_);
  exited_ = true;
}

void ModelWorker::lead() {
  if (!thinks_it_leads_) return term_.reset();
  if (!term_) {
    term_ = Term{++cluster_.leader_epoch, cluster_.control.size() - 1};
    return;
  }
  if (!term_->leadership) {
    if (read_ < term_->control_end) return;
    described_ = cluster_.members();
    term_->leadership.emplace(view().assignment);
    cluster_.note(id_, "leads");
  }
  if (term_->decided) return carry_out(*std::exchange(term_->decided, std::nullopt));
  if (view().assignment.epoch > term_->leadership->assignment().epoch) return term_.reset();
  if (acts()) described_ = cluster_.members();
  term_->decided = term_->leadership->decide(view().reports, described_, cluster_.now);
}

void ModelWorker::carry_out(const assignment::Leadership::Decision& decision) {
  for (const auto& [worker, ids] : decision.fence) {
    if (fails()) continue;
    if (cluster_.fencing) cluster_.fenced_ids.insert(ids.begin(), ids.end());
    cluster_.note(id_, "fences " + worker);
    if (!fails()) term_->leadership->fenced(worker);
  }
  if (!decision.assignment && decision.forget.empty()) return;
  if (term_->epoch != cluster_.leader_epoch || fails()) return term_.reset();
  assignment::ControlState& state = cluster_.append();
  for (const InstanceId& worker : decision.forget) state.reports.erase(worker);
  if (!decision.assignment) return;
  if (decision.assignment->epoch != state.assignment.epoch + 1)
    throw Violation(id_ + " published an assignment that skips another");
  state.assignment = *decision.assignment;
  cluster_.note(id_, "publishes assignment " + std::to_string(state.assignment.epoch));
  if (fails()) return term_.reset();
  term_->leadership->published(*decision.assignment);
}

}  // namespace millrace::simulator
