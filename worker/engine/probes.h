#pragma once

#include <chrono>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/base/guarded.h"
#include "common/base/published.h"
#include "worker/engine/taps.h"
#include "worker/expr/eval/field_watcher.h"
#include "worker/plan/definitions.h"
#include "worker/plan/step_names.h"

namespace millrace::topology {

class Graph;

struct StepCounts {
  std::uint64_t in = 0;
  std::uint64_t out = 0;
  std::map<std::string, std::uint64_t> dropped;  // By reason.
  std::chrono::nanoseconds cpu{0};               // Estimated from samples, and without the steps after it.
};

struct StepReport {
  StepName name;
  bool global = false;  // Every worker reads all of a global table.
  StepCounts counts;
  std::map<std::string, std::string> missing_fields;  // As FieldNotes::warnings.
};

// A record that someone has asked the app to pass over.
struct SkippedRecord {
  std::string topic;
  int partition = 0;
  std::int64_t offset = 0;
  auto operator<=>(const SkippedRecord&) const = default;
};
using Skips = std::set<SkippedRecord>;

// What a worker shares with all its engines: the totals of its steps, its taps, and the records to skip. It outlives
// tasks and rejoins. Threads may share it, and none comes here for each record unless that is tapped.
class Probes {
 public:
  // A field that only some records have should not be logged for the first of them.
  static constexpr std::uint64_t kRecordsBeforeWarning = 100;

  Probes(std::shared_ptr<const Graph> graph, const TimeSource& clock);

  [[nodiscard]] const Graph& graph() const { return *graph_; }
  [[nodiscard]] const TimeSource& clock() const { return clock_; }

  // `step` indexes `step_names`. Logs each missing field once.
  void add(std::size_t step, const StepCounts& more, const expr::FieldNotes& notes);
  // Every step, in the order of `step_names`.
  [[nodiscard]] std::vector<StepReport> report() const;

  // For a record that stops the worker, though no committed offset shows that it has yet to be processed.
  void note_failure(const Position& record) {
    failures_.lock()->insert({std::string(record.topic), record.partition, record.offset});
  }
  Skips take_failures() { return std::exchange(*failures_.lock(), {}); }

  Taps taps;
  Published<Skips> skips;

 private:
  struct Step {
    StepCounts counts;
    expr::FieldNotes notes;
    std::set<std::string> logged;
  };

  std::shared_ptr<const Graph> graph_;
  const TimeSource& clock_;
  std::vector<StepName> names_;
  Guarded<std::map<std::size_t, Step>> steps_;
  Guarded<Skips> failures_;
};

}  // namespace millrace::topology
