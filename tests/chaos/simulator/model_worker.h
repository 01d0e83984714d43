#pragma once

#include <optional>

#include "tests/chaos/simulator/cluster.h"
#include "worker/assignment/leadership.h"
#include "worker/assignment/member.h"

namespace millrace::simulator {

// A worker process around the real Member and Leadership. Each call to the broker is a step of its own, so a fault can
// fall between any two.
class ModelWorker {
 public:
  ModelWorker(Cluster& cluster, std::string name, assignment::TopologyFingerprint fingerprint, int standbys);

  void tick();

  void restart(bool wipe_disk);
  void restart_as(assignment::TopologyFingerprint fingerprint);
  void set_standbys(int count) { report_.standbys = {count, cluster_.now + 1}; }
  void stop() { report_.worker.draining = true; }

  [[nodiscard]] bool exited() const { return exited_; }
  [[nodiscard]] const InstanceId& instance() const { return id_; }
  [[nodiscard]] const assignment::TopologyFingerprint& fingerprint() const { return report_.fingerprint; }

  // The tasks for which the broker would take its commit.
  [[nodiscard]] std::set<TaskId> could_commit() const;

  Millis absent_until = 0;  // Dead, paused or cut off: the broker cannot tell these apart.
  Millis hung_until = 0;    // Its stream thread is stuck, but it heartbeats.

 private:
  struct Term {
    int epoch = 0;
    std::size_t control_end = 0;
    std::optional<assignment::Leadership> leadership;
    std::optional<assignment::Leadership::Decision> decided;
  };

  bool acts() { return !cluster_.faulty || cluster_.chance(75); }
  bool fails() { return cluster_.faulty && cluster_.chance(4); }
  [[nodiscard]] const assignment::ControlState& view() const { return *cluster_.control[read_]; }

  void rejoin();
  void read_control();
  void restore();
  void commit();
  void write_report();
  void lead();
  void carry_out(const assignment::Leadership::Decision& decision);

  Cluster& cluster_;
  int lives_ = 0;
  InstanceId id_;
  std::optional<assignment::Member> member_;
  assignment::Report report_;
  bool reported_ = false;
  std::size_t read_ = 0;
  std::map<TaskId, std::int64_t> disk_;
  std::map<std::pair<TaskId, assignment::AssignmentEpoch>, std::int64_t> targets_;
  std::set<TaskId> running_;
  std::set<TaskId> stopping_;
  std::set<InstanceId> described_;
  bool thinks_it_leads_ = false;
  std::optional<Term> term_;
  bool leaving_ = false;
  bool exited_ = false;
};

}  // namespace millrace::simulator
