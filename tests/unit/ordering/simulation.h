#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "worker/plan/graph.h"

// Real engines and the real ordering on a model of the broker, under a random schedule.
namespace millrace::ordering {

struct Event {
  std::string topic;
  std::string key;
  std::string value;
  Millis timestamp = 0;
};

// A topic whose name starts with "table" gives the last value of each key and window; any other, all its records. Both
// are sorted.
using Results = std::map<std::string, std::vector<std::string>>;

// `flows` is a manifest's `topology`.
std::shared_ptr<const topology::Graph> compile(const std::string& flows);

Results run_offline(const std::shared_ptr<const topology::Graph>& graph, const std::vector<Event>& events);

// The seed decides the partitions, how far the input is ahead, how fast each task is, and when tasks commit, spill and
// crash. Throws std::runtime_error if the tasks get stuck.
Results simulate(const std::shared_ptr<const topology::Graph>& graph, const std::vector<Event>& events,
                 std::uint64_t seed, bool watermarks = true);

}  // namespace millrace::ordering
