#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>

#include "worker/engine/task_engine.h"
#include "worker/plan/definitions.h"

namespace millrace::topology {

// The records that one step of one task has dropped, by reason. Those that users may not expect, the late ones and
// those without a key, are logged: the first in full, and the rest as counts.
class DropCounter {
 public:
  // `at` must outlive it.
  DropCounter(const Origin& at, bool logs, bool has_history = false)
      : at_(at), logs_(logs), has_history_(has_history) {}

  // `position` is that of the record in hand, if there is one. `behind` is how late it is.
  void count(processors::Drop reason, const std::optional<Position>& position, Millis behind = 0);
  void count(ErrorAction action) { ++counts_.at(action == ErrorAction::kSkip ? kSkipped : kDeadLetter); }
  // For a record that `millrace skip` named. Each is logged.
  void count_requested(const Position& position);

  // Logs how many there have been since the last line, if any.
  void log_further();
  void for_each(const std::function<void(const DropCount&)>& visit) const;

 private:
  // The processors' reasons, then the error policy's two.
  static constexpr std::size_t kSkipped = 4;
  static constexpr std::size_t kDeadLetter = 5;
  using Counts = std::array<std::uint64_t, 6>;

  const Origin& at_;
  bool logs_;
  bool has_history_;  // That is then what a late record has missed.
  Counts counts_{};
  Counts logged_{};
  std::uint64_t requested_ = 0;
};

}  // namespace millrace::topology
