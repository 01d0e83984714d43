#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/engine/engine.h"

namespace millrace::topology {

// One of the driver's tasks: an engine with its state in memory.
class MemoryTask final : private Output, private state::ChangelogWriter {
 public:
  // `sink` is null for a dead letter.
  using Send = std::function<void(const MemoryTask& from, const Node* sink, const OutputRecord&)>;
  struct Settings {
    std::vector<state::TaskState*> globals;
    bool merge_updates = false;
    bool keeps_changelogs = false;  // So that it can `restart`.
    std::size_t slice_size = 0;
    Send send;
    CallService* calls = nullptr;
  };

  MemoryTask(const LoweredPlan& plan, TaskWiring wiring, Settings settings, Millis wall_clock);
  ~MemoryTask() override = default;

  [[nodiscard]] const Subtopology& subtopology() const { return wiring_.subtopology; }
  [[nodiscard]] Engine& engine() const { return *engine_; }
  [[nodiscard]] state::TaskState& state() const { return *state_; }

  // Has the input of a pattern stand for one of its topics, until the next call.
  void read_as(std::size_t input, const std::string& topic) { wiring_.subtopology.inputs[input].topic = topic; }
  // The topic that a sink with a route last chose.
  [[nodiscard]] const std::string& routed_topic() const { return routed_topic_; }

  void commit();
  // Just after a commit: forgets all but the changelogs and the progress, and starts again from those.
  void restart(Millis wall_clock);

 private:
  struct Change {
    std::string key;
    std::optional<std::string> value;
    Millis timestamp = 0;
  };

  void send(std::size_t output, const OutputRecord& record) override;
  [[nodiscard]] int partitions(std::size_t /*output*/) const override { return 1; }
  void route(const std::string& topic) override { routed_topic_ = topic; }
  void write(std::size_t store, const state::ChangelogRecord& record) override;

  void start_engine(std::string_view progress, Millis wall_clock);
  [[nodiscard]] bool worth_restoring() const;
  void restore();

  const LoweredPlan& plan_;
  TaskWiring wiring_;
  Settings settings_;
  std::vector<std::vector<Change>> changelogs_;
  std::string routed_topic_;
  std::size_t changes_ = 0;
  std::size_t changes_restored_ = 0;
  std::unique_ptr<state::TaskState> state_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace millrace::topology
