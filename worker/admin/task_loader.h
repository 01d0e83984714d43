#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/base/wakeup.h"
#include "common/kafka/sink.h"
#include "state-backup/savepoint.h"
#include "worker/admin/rewind_rules.h"
#include "worker/assignment/protocol.h"
#include "worker/runtime/config/app_topics.h"
#include "worker/runtime/config/options.h"
#include "worker/state/task_state.h"

namespace millrace::runtime {

struct LoadedTask {
  std::map<std::string, MovedOvertaking> moved;      // By repartition topic.
  std::optional<assignment::SnapshotNote> snapshot;  // That spares workers the replay.
};

// Writes a savepoint's tasks to the app's new, empty topics, one at a time, and leaves a snapshot of each. It is for
// one thread. It writes in transactions only so that a later reset can fence it.
class TaskLoader {
 public:
  // Loaders share these.
  struct Tools {
    const WorkerOptions& options;
    const AppTopics& topics;  // The app's own.
    const std::string& generation;
    backup::Repository& repository;
    std::shared_ptr<state::Resources> resources;
    std::size_t queue_bytes = 0;                    // For each producer.
    std::function<void(std::uint64_t)> on_written;  // With a number of records.
  };

  // Initialises its transactional id. Throws kafka::Error.
  TaskLoader(const Tools& tools, int number);

  // `folder` has the task's files, and is of no use afterwards. Throws std::runtime_error.
  LoadedTask load(const backup::SavedTask& task, const std::filesystem::path& folder,
                  const backup::Cancelled& cancelled);

 private:
  class ChangelogSender;

  void write_unread(const std::string& topic, const backup::SavedInput& input);
  void store_seed();
  void store_snapshot(state::TaskState& database);
  void send(const kafka::Outgoing& record);
  void commit();

  const Tools& tools_;
  const backup::SavedTask* task_ = nullptr;
  std::filesystem::path folder_;
  backup::Cancelled cancelled_;
  // The producer's threads use these three, so it is declared after them.
  Wakeup commit_ended_;
  LoadedTask loaded_;
  std::map<std::string, std::int64_t> ends_;  // By changelog.
  std::unique_ptr<kafka::Sink> producer_;
  std::uint64_t unreported_ = 0;
  Millis commit_by_ = 0;
};

}  // namespace millrace::runtime
