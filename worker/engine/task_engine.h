#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "common/base/bytes.h"
#include "worker/engine/progress.h"
#include "worker/plan/layout.h"
#include "worker/state/task_state.h"

// The boundary between a topology and whatever runs it: a worker, `millrace run` or the test driver.
namespace millrace::topology {

class CallService;
struct Origin;
struct CallStatistics;

// Headers are parsed only when a step or a sink asks for them.
class HeaderSource {
 public:
  virtual ~HeaderSource() = default;
  [[nodiscard]] virtual std::span<const HeaderView> headers() = 0;
};

// Views that stay valid for one call.
struct InputRecord {
  NullableBytes key;
  NullableBytes value;
  Millis timestamp = 0;
  std::int64_t offset = 0;
  HeaderSource* headers = nullptr;  // Null when there are none.
};

struct OutputRecord {
  NullableBytes key;
  NullableBytes value;
  Millis timestamp = 0;
  std::span<const HeaderView> headers;
  std::optional<int> partition;  // By default murmur2 of the key, or any partition for a null key.
};

// Thrown by Output::send for a record that the topic would never take. The engine applies `onError`.
class Unproducible : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A record that stops the app. The message names the flow, step, topic, partition and offset.
class RecordFailure : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A key that would not meet its equals. The message names the source, the key, the likely partitioner and the remedy.
class KeysMisplaced : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// `output` indexes Subtopology::outputs. Other exceptions than Unproducible must pass through the engine untouched.
class Output {
 public:
  virtual ~Output() = default;
  virtual void send(std::size_t output, const OutputRecord& record) = 0;
  [[nodiscard]] virtual int partitions(std::size_t output) const = 0;
  // Has the output after the last of Subtopology::outputs stand for `topic`, until the next call. Throws Unproducible
  // if that cannot be written.
  virtual void route(const std::string& topic) { throw Unproducible("there is no topic " + topic); }
  // What the changelog of one of Subtopology::stores takes in one record, key and value together.
  [[nodiscard]] virtual std::size_t max_entry_bytes(std::size_t /*store*/) const {
    return std::numeric_limits<std::size_t>::max();
  }
};

// Totals since the engine was made.
struct DropCount {
  std::string_view flow;
  std::string_view reason;  // A fixed word, such as late, null_key, skipped or dead_letter.
  std::uint64_t records = 0;
  std::string_view step;  // Its name, or else its kind.
};

// The processors of one task. It belongs to one thread. After an exception it is only fit to be destroyed.
class TaskEngine {
 public:
  virtual ~TaskEngine() = default;

  // Call at least once per batch, and while idle. Sets the wall clock that records and timers see, and runs the timers
  // that are due. `caught_up_at` is the last time as of which all that the broker had has been processed, if there is
  // one. `idleAdvance` and wall-clock time-outs go no further.
  virtual void tick(Millis wall_clock, std::optional<Millis> caught_up_at) = 0;

  // The record's event time, or in a repartition topic its order time: what it is merged by. A record without one gets
  // 0, so `process` meets it next.
  [[nodiscard]] virtual Millis event_time(std::size_t input, const InputRecord& record) = 0;

  // Call just before `process`. Does what is due by the record's time, such as expiring rows. If it returns false, the
  // engine is `busy`, and the record must be offered again later.
  [[nodiscard]] virtual bool ready_for(std::size_t /*input*/, const InputRecord& /*record*/) { return true; }

  // `input` indexes Subtopology::inputs. Not to be called while `busy`.
  virtual void process(std::size_t input, const InputRecord& record) = 0;

  // Says that one of Subtopology::lanes has had every record before `time`. A record says as much, unless its lane
  // takes records early.
  virtual void reach(std::size_t lane, Millis time) = 0;
  // Closes windows and fires timers as the records of other partitions would have. `furthest` has the greatest of each
  // time over the sub-topology's tasks. Each lane must have had all its records up to its time there, unless it takes
  // records early. Not to be called while `busy`, which it may become.
  virtual void share_clocks(const EventTimeProgress& furthest) = 0;

  // Whether a record or a timer set off more work than fits in one call. `resume` does a bounded part of it. Commits
  // may come in between, and a new engine on the same state and progress carries on.
  [[nodiscard]] virtual bool busy() const = 0;
  virtual void resume() = 0;

  // For a sub-topology with `call` steps. Call `take_answers` before each batch; it may make the engine busy. While the
  // engine is `full` of records that wait for answers, give it no more. Commits need not wait for them.
  virtual void take_answers() {}
  [[nodiscard]] virtual bool full() const { return false; }
  virtual void for_each_call(const std::function<void(const Origin&, const CallStatistics&)>& /*visit*/) const {}

  // Whether time alone may still make it do something, so that it must not be stopped for lack of input.
  [[nodiscard]] virtual bool has_pending_timer() const = 0;

  // Sends downstream the updates that were held back to be merged. Call before each commit.
  virtual void flush() = 0;
  // The memory that they take until then, apart from those that the stores account for.
  [[nodiscard]] virtual std::size_t held_bytes() const = 0;
  // Whether a processor has asked for a commit since the last `flush`.
  [[nodiscard]] virtual bool wants_commit() const { return false; }

  // Stream time and whatever else must be committed with the input offsets. Its promises hold only after `flush`.
  [[nodiscard]] virtual EventTimeProgress progress() const = 0;

  virtual void for_each_drop_count(const std::function<void(const DropCount&)>& visit) const = 0;
  // Adds what its steps have done since the last call to TaskSetup::probes. Call it straight after a commit.
  virtual void report_steps() = 0;
};

// Fills one global table. It belongs to one thread, while engines on other threads read what has been applied.
class GlobalTableLoader {
 public:
  virtual ~GlobalTableLoader() = default;
  // What to restore into the table's store for this record, valid until the next call; nothing for a record that is
  // dropped. Throws RecordFailure under `onError: fail`.
  virtual std::optional<state::ChangelogRecord> convert(int partition, const InputRecord& record) = 0;
  // Reports to its Probes, and takes up their taps and skips. Call it before and after each batch.
  virtual void follow_probes() = 0;
};

class Probes;

struct TaskSetup {
  std::size_t subtopology = 0;
  int partition = 0;
  state::TaskState* state = nullptr;           // Opened with the sub-topology's stores, and restored.
  std::span<state::TaskState* const> globals;  // One per Layout::global_tables, each holding that one store.
  Output* output = nullptr;
  std::string_view progress;   // What was last committed; empty for a new task.
  bool merge_updates = false;  // Whether updates to one key may be merged until `flush`.
  Millis wall_clock = 0;
  bool watermarks = false;  // Whether the caller sorts its inputs, and calls `reach` and `share_clocks`.
  bool logs_drops = false;
  std::span<const int> input_partitions;  // For each of Subtopology::inputs. Empty stands for one each.
  Probes* probes = nullptr;               // A worker's, made from the same graph.
  CallService* calls = nullptr;           // Needed for `call` steps. It must outlive the engine.
  std::function<void()> on_answer;        // Any thread may call it, once there is work for `take_answers`.
};

class Graph;

// A compiled app. It never changes, so threads may share it. It must outlive what it makes.
class Topology {
 public:
  virtual ~Topology() = default;
  [[nodiscard]] virtual const std::shared_ptr<const Graph>& graph() const = 0;
  [[nodiscard]] virtual const Layout& layout() const = 0;
  [[nodiscard]] virtual std::unique_ptr<TaskEngine> make_engine(const TaskSetup& setup) const = 0;
  [[nodiscard]] virtual std::unique_ptr<GlobalTableLoader> make_loader(std::size_t global_table,
                                                                       Probes* probes) const = 0;
};

}  // namespace millrace::topology
