#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "worker/engine/drop_counter.h"
#include "worker/expr/eval/field_watcher.h"

namespace millrace::topology {

class Probes;

// The build option MILLRACE_STEP_COUNTERS turns this off, to measure what counting costs.
#ifdef MILLRACE_NO_STEP_COUNTERS
constexpr bool kCountsSteps = false;
#else
constexpr bool kCountsSteps = true;
#endif

// Counts calls, and picks some to measure: all at first, and ever fewer, at random gaps so that no rhythm in the input
// can mislead it.
class Stride {
 public:
  // The gaps come to average `mean_gap`, or more if `pace` finds calls frequent. With 0 it picks none.
  explicit Stride(std::uint32_t mean_gap)
      : left_(mean_gap == 0 ? std::numeric_limits<std::uint64_t>::max() : 1),
        due_at_(left_),
        pick_at_(left_),
        least_gap_(mean_gap),
        mean_gap_(mean_gap) {}

  // After true, call `next`.
  [[nodiscard]] bool due() { return kCountsSteps && --left_ == 0; }
  // Plans the next pick, and returns how many calls this one stands for: 0 if only `interrupt` made it due.
  std::uint32_t next();
  // Makes the next call due. The picks stay where they are.
  void interrupt() {
    due_at_ = calls() + 1;
    left_ = 1;
  }
  // Sets the gaps so that the calls since the last `pace` would have had about two picks, within 16 times `mean_gap`.
  void pace();
  [[nodiscard]] std::uint64_t calls() const { return due_at_ - left_; }

 private:
  std::uint64_t left_;
  // These three count calls.
  std::uint64_t due_at_;
  std::uint64_t pick_at_;
  std::uint64_t paced_at_ = 0;
  std::uint32_t least_gap_;
  std::uint32_t mean_gap_;
  std::uint32_t gap_ = 1;
};

// Measures one step of one task, on that task's thread. A record that is not sampled or tapped costs one count, as the
// step sends it on. That also counts it into the step's children.
class StepProbe {
 public:
  // Without `probes` it only counts. `step` indexes `step_names`.
  StepProbe(Probes* probes, std::size_t step);

  // Measures the step's own work for as long as it lives. `weight` is what a Stride's `next` gave.
  class Sample {
   public:
    Sample(StepProbe& probe, std::uint32_t weight, bool of_record);
    ~Sample();
    Sample(const Sample&) = delete;
    Sample& operator=(const Sample&) = delete;

   private:
    StepProbe& probe_;
    std::uint32_t weight_;
    std::optional<expr::FieldWatcher> watcher_;  // That takes time, so such a sample is not timed.
    std::chrono::nanoseconds cpu_at_start_{0};
  };

  // Keeps the work of later steps out of a sample. Make one to send a record on while `watched`.
  class Pause {
   public:
    explicit Pause(StepProbe& probe);
    ~Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    StepProbe& probe_;
    expr::FieldWatcher nobody_{nullptr};
  };

  // Calls `work`, as a sample if `stride` is due.
  template <typename Work>
  decltype(auto) measure(Stride& stride, const Work& work) {
    if (!stride.due()) [[likely]] {
      return work();
    }
    return sampled(stride, work);
  }

  // All that `parent` counts as `sent` comes to this step. It must stay where it is.
  void add_parent(const StepProbe& parent) { from_parents_.push_back(&parent.sent); }
  [[nodiscard]] std::uint64_t records_in() const;

  // `feeds_tap` says that a sink after it is tapped: a sink sends nothing on, so its parents offer its records.
  void set_tapped(bool tapped, bool feeds_tap);
  // Shows the record to the step's taps, if it has any.
  void offer(const Record& record);

  // Adds what is new to the worker's totals. A sink's records out are those that it has not dropped.
  void report(const DropCounter& drops, bool is_sink);

  Stride sent;            // Records out, to all its children. It is interrupted when `watched` becomes true.
  std::uint64_t out = 0;  // Other records out.
  Stride records;         // Records in, but for those that a parent has `sent`.
  bool watched = false;   // A sample is under way, or there is a tap.
  Stride peeks;           // Reading a record's event time.
  Stride chores;          // Flushes, timers and slices.

 private:
  template <typename Work>
  [[gnu::noinline]] decltype(auto) sampled(Stride& stride, const Work& work) {
    const Sample sample(*this, stride.next(), &stride == &records);
    return work();
  }

  void watch();
  void start_lap();
  void end_lap();
  [[nodiscard]] std::uint64_t records_out() const { return sent.calls() + out; }
  [[nodiscard]] std::chrono::nanoseconds untimed_laps() const;

  Probes* probes_;
  std::size_t step_;
  std::vector<const Stride*> from_parents_;
  bool tapped_ = false;
  bool feeds_tap_ = false;
  bool sampling_ = false;
  bool timing_ = false;
  std::uint64_t record_samples_ = 0;
  std::uint32_t untimed_ = 0;  // Records that the next timed one also stands for.
  std::chrono::steady_clock::time_point lap_start_;
  std::chrono::nanoseconds laps_{0};
  std::chrono::nanoseconds first_lap_{0};
  std::uint32_t lap_count_ = 0;
  std::uint64_t out_at_last_lap_ = 0;

  // Since the last report.
  std::chrono::nanoseconds cpu_{0};
  expr::FieldNotes notes_;
  // As of it.
  std::uint64_t reported_in_ = 0;
  std::uint64_t reported_out_ = 0;
  std::map<std::string_view, std::uint64_t> reported_drops_;
};

}  // namespace millrace::topology
