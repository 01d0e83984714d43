#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string_view>

#include "worker/engine/drop_counter.h"
#include "worker/expr/eval/field_watcher.h"

namespace millrace::topology {

class Probes;

// Counts calls, and picks some to measure: all at first, and ever fewer, at random gaps so that no rhythm in the input
// can mislead it.
class Stride {
 public:
  // The gaps come to average `mean_gap`. With 0 it picks none.
  explicit Stride(std::uint32_t mean_gap)
      : left_(mean_gap == 0 ? std::numeric_limits<std::uint64_t>::max() : 1), planned_(left_), mean_gap_(mean_gap) {}

  // After true, call `next`.
  [[nodiscard]] bool due() { return --left_ == 0; }
  // Plans the next pick, and returns how many calls this one stands for.
  std::uint32_t next();
  [[nodiscard]] std::uint64_t calls() const { return planned_ - left_; }

 private:
  std::uint64_t left_;
  std::uint64_t planned_;
  std::uint32_t mean_gap_;
  std::uint32_t gap_ = 1;
};

// Measures one step of one task, on that task's thread. A record that is not sampled or tapped costs it two counts and
// a test.
class StepProbe {
 public:
  // Without `probes` it only counts. `step` indexes `step_names`.
  StepProbe(Probes* probes, std::size_t step);

  // Measures the step's own work for as long as it lives. Make one when `stride`, one of the probe's, is due.
  class Sample {
   public:
    Sample(StepProbe& probe, Stride& stride);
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
    const Sample sample(*this, stride);
    return work();
  }

  // `feeds_tap` says that a sink after it is tapped: a sink sends nothing on, so its parents offer its records.
  void set_tapped(bool tapped, bool feeds_tap);
  // Shows the record to the step's taps, if it has any.
  void offer(const Record& record);

  // Adds what is new to the worker's totals. A sink's records out are those that it has not dropped.
  void report(const DropCounter& drops, bool is_sink);

  Stride records;  // Its calls are the records in.
  std::uint64_t out = 0;
  bool watched = false;  // A sample is under way, or there is a tap.
  Stride peeks;          // Reading a record's event time.
  Stride chores;         // Flushes, timers and slices.

 private:
  void start_lap();
  void end_lap();

  Probes* probes_;
  std::size_t step_;
  bool tapped_ = false;
  bool feeds_tap_ = false;
  bool sampling_ = false;
  bool timing_ = false;
  std::uint64_t record_samples_ = 0;
  std::uint32_t untimed_ = 0;  // Records that the next timed one also stands for.
  std::chrono::steady_clock::time_point lap_start_;
  std::chrono::nanoseconds laps_{0};

  // Since the last report.
  std::chrono::nanoseconds cpu_{0};
  expr::FieldNotes notes_;
  // As of it.
  std::uint64_t reported_in_ = 0;
  std::uint64_t reported_out_ = 0;
  std::map<std::string_view, std::uint64_t> reported_drops_;
};

}  // namespace millrace::topology
