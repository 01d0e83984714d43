#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "worker/runtime/config/status.h"
#include "worker/runtime/status/reports.h"

// Turns a worker's counters into rates. Nothing here reads a clock or does I/O.
namespace millrace::runtime {

// The rates of the last ten seconds. It starts afresh when tasks come or go, so that the process's figures and the
// tasks' are of the same work.
class Meter {
 public:
  static constexpr Millis kWindowMs = 10'000;
  static constexpr Millis kLeastWindowMs = 4000;

  struct Sample {
    Millis at = 0;
    std::chrono::nanoseconds process_cpu{0};
    CommitCounters commits;
    std::map<std::string, TaskCounters> tasks;  // Those that run.
  };

  explicit Meter(int threads) : threads_(threads) {}

  // The result has no tasks until the window is long enough.
  Measurements add(Sample sample);

 private:
  int threads_;
  std::deque<Sample> window_;
  std::map<std::string, Millis> active_at_;  // When each task last had input.
};

// Times a worker's restores against the nominal speeds of snapshot_duty.h.
class RestoreMeter {
 public:
  struct Copy {
    bool restoring = false;
    std::int64_t replayed_records = 0;
    std::uint64_t downloaded_bytes = 0;
  };
  using Copies = std::map<std::string, Copy>;

  void add(Millis now, Copies copies);

  // Drops the spell that is under way, since it has waited for the broker.
  void interrupt() { spell_ = {}; }

  // How many times longer than nominal the last spell of restoring took, of those that were long enough to tell.
  [[nodiscard]] std::optional<double> slowdown() const { return slowdown_; }

 private:
  struct Spell {
    std::optional<Millis> since;
    std::int64_t records = 0;
    std::uint64_t bytes = 0;
  };

  Copies last_;
  Spell spell_;
  std::optional<double> slowdown_;
};

}  // namespace millrace::runtime
