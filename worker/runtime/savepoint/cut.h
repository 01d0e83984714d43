#pragma once

#include <filesystem>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/loop_thread.h"
#include "state-backup/savepoint_store.h"
#include "worker/runtime/savepoint/unread_records.h"
#include "worker/runtime/status/status_registry.h"
#include "worker/runtime/tasks/stream_thread.h"

namespace millrace::runtime {

// One worker's part in one attempt at a savepoint. assignment/savepoint_rules.h has the protocol.
class Cut {
 public:
  // Its ties to the rest of the worker instance.
  struct Links {
    std::list<StreamThread>& threads;
    std::filesystem::path folder;  // Its own, on the state's file system.
    const StatusRegistry& registry;
    Published<kafka::Offsets>& reads;
    Mailbox<Event>& events;
  };
  struct Tools {
    backup::SavepointStore& store;
    Wakeup& wakeup;  // Of the calling thread. It is signalled for each new control state.
    const backup::Cancelled& stopping;
  };

  Cut(const Context& context, const Links& links, const Tools& tools, std::string name,
      assignment::SavepointState begun);

  // Returns once it has noted kStored or kFailed.
  void take();

 private:
  using Control = std::shared_ptr<const assignment::ControlState>;

  void prepare();
  void hold_and_freeze();
  void hold_threads(Millis deadline);
  [[nodiscard]] std::map<std::string, std::vector<std::int64_t>> find_ends() const;
  void freeze(const TaskCut& cut) const;
  void store_part();
  [[nodiscard]] backup::SavedTask describe(const TaskCut& cut) const;
  void store_unread(backup::SavedTask& task);
  void store_file(backup::SavedTask& task, const std::filesystem::path& file);

  void reach(assignment::CutStage stage);
  // Returns the control state in which all have reached `stage`.
  Control await(assignment::CutStage stage, std::optional<Millis> deadline = std::nullopt) const;
  // Throws if the attempt cannot get to `stage`.
  [[nodiscard]] std::pair<Control, bool> look(assignment::CutStage stage) const;
  [[nodiscard]] bool is_off() const;

  const Context& context_;
  const Links& links_;
  Tools tools_;
  assignment::SavepointState begun_;
  assignment::CutNote note_;
  std::map<assignment::TaskId, assignment::AssignmentEpoch> own_;
  std::vector<TaskCut> cuts_;
  std::map<std::string, std::vector<std::int64_t>> ends_;
  backup::Savepoint part_;
  std::optional<UnreadRecords> unread_;
  backup::Cancelled cancelled_ = [this] { return is_off(); };
  Every noting_{1000};
};

}  // namespace millrace::runtime
