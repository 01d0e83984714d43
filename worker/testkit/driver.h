#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "worker/engine/task_engine.h"
#include "worker/plan/graph.h"
#include "worker/testkit/canned_calls.h"

namespace millrace::topology {

struct DriverInput {
  std::string_view topic;
  NullableBytes key;
  NullableBytes value;
  Millis timestamp = 0;
  std::span<const HeaderView> headers;
};

// A record that reached a sink, a topic for late records or the dead letter topic. Valid only during the call.
struct DriverOutput {
  std::string_view topic;
  NullableBytes key;
  NullableBytes value;
  Millis timestamp = 0;
  std::span<const HeaderView> headers;  // Without the window's.
  std::optional<Window> window;
  // A windowed key's format is `bytes`. A dead letter has its source's formats, which its bytes may not fit.
  const serde::Format* key_format = nullptr;
  const serde::Format* value_format = nullptr;
};

// Runs as workers do: a task for each sub-topology, updates merged until a commit, and long work cut into slices.
struct RandomCommits {
  std::uint64_t seed = 0;
  bool restarts = false;  // Whether some commits are followed by new tasks, made from changelogs and progress alone.
};

struct DriverOptions {
  Millis wall_clock = 0;
  std::optional<RandomCommits> random_commits;
  AnswerCall answer_call;  // For `call` steps, which make no request here.
};

// Runs a graph in memory, with one partition per topic and no broker. Unless commits are random, it commits after
// every record and orders its output as Kafka Streams' TopologyTestDriver does. Calls throw RecordFailure under
// `onError: fail`, after which the driver is only fit to be destroyed.
class Driver {
 public:
  Driver(std::shared_ptr<const Graph> graph, const DriverOptions& options,
         std::function<void(const DriverOutput&)> emit);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

  // Processes the record and all that it sets off. Throws std::invalid_argument if nothing reads the topic.
  void pipe(const DriverInput& input);
  // Runs the timers that are due.
  void set_wall_clock(Millis now);
  // Sends on what random commits have held back. Call at the end of the input.
  void finish();
  // Finishes, then closes every window and empties every buffer.
  void drain();

  // Committed data; null if there is no such store.
  [[nodiscard]] std::shared_ptr<const state::StoreReader> store(std::string_view name) const;
  // Each flow and reason once.
  void for_each_drop_count(const std::function<void(const DropCount&)>& visit) const;

 private:
  class Run;
  std::unique_ptr<Run> run_;
};

}  // namespace millrace::topology
