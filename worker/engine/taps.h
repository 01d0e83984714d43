#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/guarded.h"
#include "common/base/scheduler.h"
#include "worker/plan/record.h"

namespace millrace::topology {

// The open taps of one worker. Stream threads offer them records, and their clients poll. Threads may share it.
class Taps {
 public:
  static constexpr std::size_t kMaxTaps = 8;
  static constexpr std::size_t kMaxLines = 1000;  // These two are for one tap, between two polls.
  static constexpr std::size_t kMaxBytes = std::size_t{256} << 10U;
  static constexpr Millis kLeaseMs = 10'000;  // A tap that nobody polls for this long is closed.
  // Together they get this share of one core, and may save up that much.
  static constexpr int kCpuPercent = 2;
  static constexpr std::chrono::milliseconds kMostSavedCpu{50};

  // Gives the line to show, or nothing for a record that the filter refuses. It may throw any std::exception. Threads
  // call it at once.
  using Render = std::function<std::optional<std::string>(const Record&)>;

  // Since the last poll.
  struct Catch {
    std::vector<std::string> lines;
    std::uint64_t seen = 0;
    std::uint64_t failed = 0;
    std::string failure;   // The first.
    bool sampled = false;  // It stopped looking for a while, for lack of room or of CPU time.
  };

  explicit Taps(const TimeSource& clock) : clock_(clock) {}

  // Opens the tap unless it is open, renews its lease, and takes what it has caught. It then catches at most `wanted`
  // lines, less those; so 0 closes it. Gives nothing if too many are open. `step` indexes `step_names`.
  std::optional<Catch> poll(const std::string& id, std::size_t step, std::size_t wanted, Render render);

  // It costs one load.
  [[nodiscard]] bool any() const { return any_.load(std::memory_order_relaxed); }
  // The steps whose records are wanted now.
  std::set<std::size_t> tapped_steps();
  // Says whether to offer more before asking `tapped_steps` again.
  bool offer(std::size_t step, const Record& record);

 private:
  struct Tap {
    std::size_t step = 0;
    Render render;
    Millis expires_at = 0;
    std::size_t room = 0;  // In lines.
    std::size_t bytes = 0;
    Catch caught;
  };
  struct State {
    std::map<std::string, std::shared_ptr<Tap>> taps;
    std::chrono::nanoseconds saved_cpu = kMostSavedCpu;
    Millis saved_at = 0;
  };

  void keep_time(State& state);
  static bool looks(const State& state, Tap& tap);

  const TimeSource& clock_;
  Guarded<State> state_;  // Also guards what its taps catch.
  std::atomic<bool> any_ = false;
};

}  // namespace millrace::topology
