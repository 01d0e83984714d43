#pragma once

#include <cstdint>
#include <cstdio>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "worker/assignment/protocol.h"

// A model of what Kafka gives the workers: a group, the control topic, and transactions that can be fenced.
namespace millrace::simulator {

using assignment::InstanceId;
using assignment::TaskId;

inline constexpr Millis kTickMs = 500;
inline constexpr Millis kSessionMs = 6000;

class Violation : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Cluster {
  explicit Cluster(std::uint64_t seed) : random(seed) {}

  // The standard distributions differ between libraries, and a seed must replay anywhere.
  int below(int bound) { return static_cast<int>(random() % static_cast<std::uint64_t>(bound)); }
  bool chance(int per_cent) { return below(100) < per_cent; }

  // Appends to the control topic, and returns the state to edit.
  assignment::ControlState& append() {
    control.push_back(std::make_shared<assignment::ControlState>(*control.back()));
    return *control.back();
  }

  void expire_sessions() {
    std::erase_if(heartbeats, [&](const auto& member) { return now - member.second > kSessionMs; });
    if (!heartbeats.contains(leader)) elect();
  }

  void elect() {
    leader = heartbeats.empty() ? "" : std::next(heartbeats.begin(), below(static_cast<int>(heartbeats.size())))->first;
  }

  [[nodiscard]] std::set<InstanceId> members() const {
    std::set<InstanceId> all;
    for (const auto& [member, heard] : heartbeats) all.insert(member);
    return all;
  }

  void note(const std::string& who, const std::string& what) const {
    if (tracing) std::fprintf(stderr, "%7.1f s  %-6s %s\n", static_cast<double>(now) / 1000, who.c_str(), what.c_str());
  }

  std::mt19937_64 random;
  Millis now = 0;
  bool faulty = true;  // Whether calls may fail.
  bool fencing = true;
  bool tracing = false;

  // The control topic, as its state after each transaction.
  std::vector<std::shared_ptr<assignment::ControlState>> control{std::make_shared<assignment::ControlState>()};
  int leader_epoch = 0;
  std::set<std::string> fenced_ids;
  std::map<InstanceId, Millis> heartbeats;
  InstanceId leader;
  std::map<TaskId, std::int64_t> committed;  // The length of each task's changelog.
};

}  // namespace millrace::simulator
