#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/base/published.h"
#include "common/base/scheduler.h"
#include "common/kafka/cluster.h"
#include "worker/assignment/protocol.h"
#include "worker/engine/task_engine.h"
#include "worker/runtime/config/app_topics.h"
#include "worker/runtime/config/options.h"
#include "worker/runtime/config/settings.h"

namespace millrace::runtime {

// What every thread of a worker instance is given. It leads to no other thread and to no thread's data. Any thread may
// use any of it.
struct Context {
  const topology::Topology& topology;
  const WorkerOptions& options;
  const MemoryBudget& memory;
  // As the instance found them when it joined. Every id holds for its whole life, and so do the partitions of all but
  // the outputs.
  const AppTopics& topics;
  // The same, with the changes that need no rejoin. Settings, and the partitions of outputs, are read from here.
  const Published<AppTopics>& topic_catalog;
  const assignment::InstanceId& instance;
  kafka::ClusterQueries& admin;
  kafka::Clients& clients;
  const TimeSource& clock;
  Scheduler& scheduler;
  // Takes what has ended a thread, and so ends the instance.
  std::function<void(std::exception_ptr)> on_failure;
  topology::Probes* probes = nullptr;  // The worker's.
  // As AppRecord::finishing. Unless it is empty, only these sub-topologies read, and only what the app has written.
  std::set<std::string> finishing;
  std::map<std::string, std::vector<std::int64_t>> finishing_ends;  // As AppRecord's: the exception to that.

  // The index of the task's sub-topology in the layout.
  [[nodiscard]] std::size_t subtopology_index(const assignment::TaskId& task) const {
    std::size_t index = 0;
    while (topology.layout().subtopologies.at(index).name != task.subtopology) ++index;
    return index;
  }

  [[nodiscard]] const topology::Subtopology& subtopology(const assignment::TaskId& task) const {
    return topology.layout().subtopologies[subtopology_index(task)];
  }

  [[nodiscard]] bool reads(const topology::Subtopology& part, const topology::InputTopic& input) const {
    return finishing.empty() || (finishing.contains(part.name) && (input.repartition || input.sorted));
  }

  // Of an input that it does not read freely: the offset that a task still reads up to, which is mostly 0.
  [[nodiscard]] std::int64_t held_from(const std::string& topic, std::size_t partition) const {
    const auto ends = finishing_ends.find(topic);
    return ends != finishing_ends.end() && partition < ends->second.size() ? ends->second[partition] : 0;
  }

  // Of a topic that the app reads.
  [[nodiscard]] int partitions(const std::string& topic) const { return topics.identities.at(topic).partitions; }
};

}  // namespace millrace::runtime
