#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "common/base/published.h"
#include "worker/runtime/status/reports.h"

namespace millrace::runtime {

// Lists who publishes what in one worker instance. A thread is given its own entry to write, and the registry or other
// entries only to read. Two entries may be of different moments. It outlives the instance while a reader holds it.
struct StatusRegistry {
  using Tasks = std::map<assignment::TaskId, std::shared_ptr<const TaskReport>>;

  // Of a worker that has not joined.
  StatusRegistry() = default;
  StatusRegistry(assignment::InstanceId id, assignment::TopologyFingerprint joined_with, int threads)
      : instance(std::move(id)),
        fingerprint(std::move(joined_with)),
        stream_threads(static_cast<std::size_t>(threads)) {}

  [[nodiscard]] Tasks tasks() const;
  // Null if it has no open state here.
  [[nodiscard]] std::shared_ptr<const TaskReport> task(const assignment::TaskId& id) const;

  // Over all threads.
  [[nodiscard]] CommitCounters commits() const;
  [[nodiscard]] Statistics statistics() const;
  [[nodiscard]] kafka::Offsets unneeded_before() const;

  const assignment::InstanceId instance;
  const assignment::TopologyFingerprint fingerprint;

  Published<MemberReport> member;
  Published<RestorerReport> restorer;
  std::vector<Published<StreamThreadReport>> stream_threads;
  Published<Statistics> uploader;
  Published<kafka::Offsets> savepoint_reads;  // A savepoint has yet to copy the records from these on.
  Published<TopicMonitorReport> topic_monitor;
  Published<std::optional<Measurements>> metrics_sampler;
  // By the thread that watches the group. Until then, on the steady clock, no leader will fence this worker.
  Published<Millis> confirmed_until;
};

}  // namespace millrace::runtime
