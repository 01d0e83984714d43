#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string_view>
#include <utility>

#include "worker/plan/record.h"
#include "worker/plan/user_function.h"

namespace millrace::state {
class TaskState;
}

namespace millrace::processors {

using expr::Value;
using topology::Folder;
using topology::Function;
using topology::Headers;
using topology::ItemFunction;
using topology::Joiner;
using topology::OwnedHeaders;
using topology::Port;
using topology::Predicate;
using topology::Record;
using topology::Window;

enum class Drop : std::uint8_t { kLate, kNullKey, kNullValue, kDuplicate };
// The fixed word for metrics: late, null_key, null_value or duplicate.
std::string_view name_of(Drop reason);

// What a processor keeps with the task's progress, and so across restarts. All start at kNoTime.
inline constexpr Millis kNoTime = -1;
struct SavedTimes {
  Millis observed = kNoTime;  // Its own stream time, by which its windows close.
  Millis waiting = kNoTime;   // A stream join's mark among the records that wait for a partner.
  Millis latest = kNoTime;    // The latest timestamp that reached it. Other partitions' tasks may close by this.
  bool operator==(const SavedTimes&) const = default;
};

struct StoreLocation {
  state::TaskState* state = nullptr;
  std::size_t index = 0;
  bool global = false;  // Another thread fills it.
  // What its changelog takes in one record, key and value together.
  std::size_t max_entry_bytes = std::numeric_limits<std::size_t>::max();
};

// One processor's place in one task. It outlives the processor.
class Context {
 public:
  virtual ~Context() = default;

  // Runs the children, depth first. A child's expr::ValueError goes to `onError` there, and never comes back here.
  virtual void forward(const Record& record) = 0;
  // Runs one child, or whatever hangs on one branch.
  virtual void forward_to(std::size_t branch, const Record& record) = 0;
  // Writes to the window's topic for late records, if it has one.
  virtual void forward_late(const Record& record) = 0;

  virtual void count_drop(Drop reason) = 0;
  // Counts a record that came `behind` milliseconds after stream time, too late for any window.
  virtual void count_late(Millis /*behind*/) { count_drop(Drop::kLate); }
  // Applies `onError` as if `process` had thrown: it throws under `fail`, and otherwise returns. For a processor that
  // has other records to carry on with. During `flush`, `advance_time` and `resume` there is no input record to blame.
  virtual void fail(const Record& record, const expr::ValueError& error) = 0;

  // Calls `send`, which passes on records that were held back. The input that happened to set them off is not to blame
  // if they fail.
  virtual void send_held(const std::function<void()>& send) { send(); }

  // Has every step of the task send on the updates that it holds back to merge. Only for `resume`.
  virtual void flush_task() {}

  // One of the task's stores, or a global table's.
  [[nodiscard]] virtual StoreLocation store(std::string_view name) = 0;
  // The reference stays valid.
  [[nodiscard]] virtual SavedTimes& times() = 0;
  [[nodiscard]] virtual int partition() const = 0;

  // The place in event time of whatever is being sent on, by which the reader of a repartition topic merges it with
  // other tasks' records. It is the task's own time, unless an OrderTime is in scope. The reference stays valid.
  [[nodiscard]] virtual Millis& order_time() = 0;
  // Whether records come ahead of the watermark, so that only `advance_time` may close windows. It never changes.
  [[nodiscard]] virtual bool takes_early_records() const { return false; }

  // Whether this processor may hold updates back until `flush`: the task merges updates, and nothing downstream, in
  // any sub-topology, could tell. It never changes.
  [[nodiscard]] virtual bool merges_updates() const = 0;
  // Counts memory that it keeps outside the stores until `flush`, so that enough of it brings on a commit.
  virtual void hold_bytes(std::size_t /*bytes*/) {}
  // Whether a step that takes old values back is downstream in this sub-topology. It never changes.
  [[nodiscard]] virtual bool feeds_subtraction() const = 0;
  // How many stored entries one call may work through before it leaves the rest to `resume`. It never changes.
  [[nodiscard]] virtual std::size_t slice_size() const = 0;
  // Asks for one call of `resume`. Until then the task is busy. A processor may ask while it is being made.
  virtual void request_resume() = 0;
};

// While it lives, what a processor sends takes its place at `time`: for results that were held back until then.
class OrderTime {
 public:
  OrderTime(Context& context, Millis time) : current_(context.order_time()), before_(std::exchange(current_, time)) {}
  ~OrderTime() { current_ = before_; }
  OrderTime(const OrderTime&) = delete;
  OrderTime& operator=(const OrderTime&) = delete;

 private:
  Millis& current_;
  Millis before_;
};

// Belongs to one task. When `process` throws expr::ValueError, the record has changed no state.
class Processor {
 public:
  virtual ~Processor() = default;
  // Takes a record on port 0, which is all that most processors have.
  virtual void process(const Record& record) = 0;
  // Takes one on any later port. There may be any number of them.
  virtual void process_on(Port /*port*/, const Record& record) { process(record); }

  // Sends on the updates that were held back. Called before each commit, on parents before their children.
  virtual void flush() {}
  // Moves stream time on without a record, so that windows close. Called after `flush`, on parents before their
  // children, each only once the task is no longer busy. `stream_time` may be as large as kEndOfTime.
  virtual void advance_time(Millis /*stream_time*/) {}
  // Whether `advance_time` may still make it send something. In doubt, true.
  [[nodiscard]] virtual bool awaits_time() const { return false; }
  // Does one slice of the work that is left. What reaches a processor meanwhile waits its turn in that processor's
  // store, so its output keeps its order. Of several that asked, the one furthest downstream should go first.
  virtual void resume() {}
  // Called before `ttl` erases a row of its store: removes a slice of what it keeps beside that row, with tombstones at
  // `time`. It is called again until it returns true, and no record comes between.
  virtual bool forget(std::string_view /*key*/, Millis /*time*/) { return true; }
};

// Later than any record, with room to add any window's length.
inline constexpr Millis kEndOfTime = Millis{1} << 61;

// Every task makes its own processor with it, once the task's stores are restored.
using Factory = std::function<std::unique_ptr<Processor>(Context&)>;

}  // namespace millrace::processors
