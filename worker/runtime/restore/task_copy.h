#pragma once

#include <memory>
#include <optional>

#include "common/base/loop_thread.h"
#include "worker/runtime/restore/follower.h"
#include "worker/runtime/restore/handover.h"
#include "worker/runtime/restore/seed_fetch.h"
#include "worker/runtime/restore/snapshot_fetch.h"
#include "worker/runtime/restore/warmth.h"
#include "worker/state/engines/damage.h"

namespace millrace::runtime {

// What the restorer lends to its copies.
struct RestoreTools {
  const Context& context;
  LocalState& state;
  backup::Repository* repository;  // Null for an app without snapshots.
  kafka::Source& consumer;
  Wakeup& wakeup;
  ReplayThreads& threads;
};

// A task's state while it is not running: a standby, a warm-up, or an assigned task that has yet to catch up. It starts
// from the cheapest of the local state, a snapshot and the bare changelog, and publishes the task's report.
class TaskCopy {
 public:
  // Takes over `replica` from a task that has just stopped; if that is null, opens the local state.
  TaskCopy(const RestoreTools& tools, assignment::TaskId task, std::shared_ptr<Published<TaskReport>> report,
           ReplicaLease replica);

  // Does a bounded piece of work toward `epoch`, which is 0 for a standby. It starts a download only if `may_download`.
  Follower::Turn advance(assignment::AssignmentEpoch epoch, bool may_download, Millis now);

  // Stops fetching until the next `advance`.
  void pause();

  // The same, for a copy that has lost its role.
  void retire();

  // Starts writing the state to disk. Without `now`, only if that is due.
  void persist(bool now = true);

  [[nodiscard]] const Warmth& warmth() const { return warmth_; }
  [[nodiscard]] bool far_behind() const { return !warmth_.near_end() && source_chosen_ && !fetch_; }
  [[nodiscard]] bool downloading() const { return fetch_ != nullptr; }
  [[nodiscard]] bool caught_up_for(assignment::AssignmentEpoch epoch) const {
    return !fetch_ && follower_->caught_up_for(epoch);
  }
  [[nodiscard]] std::int64_t offset() const { return follower_->offset(); }

  enum class Role : std::uint8_t { kNone, kStandby, kOwner };
  void publish(Role role, Millis now);

  // Once it has caught up. Throws kafka::Error, with nothing lost, if the broker cannot tell where the inputs stand;
  // and Fatal as `choose_start` does. Gives nothing while it downloads a seed. Otherwise this is the last call.
  std::optional<Restored> hand_over(assignment::AssignmentEpoch epoch, TaskHistory history);

 private:
  [[nodiscard]] ReplicaLease open();
  void hold(ReplicaLease replica);
  void start_over(const state::StateDamaged& damage);
  Follower::Turn follow(assignment::AssignmentEpoch epoch, bool may_download, Millis now);
  bool choose_source(bool may_download);
  void finish_download(const SnapshotFetch::Outcome& outcome);
  void explain_wait();
  StartingPoint find_start(const TaskHistory& history);
  bool wants_seed(const Seed& seed, const StartingPoint& start);
  bool plant_seed(const Seed& seed, const StartingPoint& start);
  void add_note(const std::string& note);

  const RestoreTools& tools_;
  assignment::TaskId task_;
  const std::vector<state::StoreDefinition>& stores_;
  std::shared_ptr<Published<TaskReport>> report_;
  RestoreProgress progress_;
  std::unique_ptr<Follower> follower_;
  std::unique_ptr<SnapshotFetch> fetch_;
  std::unique_ptr<SeedFetch> seed_fetch_;
  std::optional<Millis> explain_wait_at_;     // Set while a restore for an epoch gets no records.
  std::optional<Millis> doubt_until_;         // Set once the broker's answers have not fitted together.
  std::optional<Millis> explain_offsets_at_;  // Set while the group's offsets cannot be had.
  bool source_chosen_;
  Warmth warmth_;
  bool whole_ = true;  // No store of it began after its changelog was cut, as far as was last seen.
  // When it was first seen to be far behind, and by how much, for the time left.
  std::optional<std::pair<Millis, std::int64_t>> behind_since_;
  Every logging_{5000};
};

}  // namespace millrace::runtime
