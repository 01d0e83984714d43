#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "worker/plan/record.h"
#include "worker/plan/windows.h"
#include "worker/value/time_zone.h"

namespace millrace::topology {

// Finds the windows of WindowKind::kHopping that hold a time. It belongs to one thread.
//
// Bounds are laid out on the zone's clock, and each is the first instant at which the clock has reached it. So windows
// that tumble leave no gap and never overlap, whatever the clock skips or repeats.
class WindowAssigner {
 public:
  // `windows` must pass `check_windows`.
  explicit WindowAssigner(Windows windows);

  // At least one, by their ends. Valid until the next call. Throws expr::ValueError for a program's own windows that
  // are wrong.
  [[nodiscard]] std::span<const Window> windows_at(Millis time);
  // Times that have the same windows as the last one that was asked for. It may be empty.
  [[nodiscard]] Window pane() const { return valid_; }

 private:
  void find_hopping(Millis time);
  void find_cumulating(Millis time);
  void find_own(Millis time);

  // Periods are numbered from the epoch. These times are on the zone's clock.
  [[nodiscard]] Millis local_start(std::int64_t period) const;
  [[nodiscard]] Millis local_end(std::int64_t period) const;
  [[nodiscard]] Millis instant(Millis local) const;
  [[nodiscard]] std::int64_t last_period_begun(Millis time) const;

  Windows windows_;
  expr::TimeZone zone_;
  Millis offset_;
  Millis stride_;  // Between the starts of two periods, unless those are months or years.
  std::vector<Window> found_;
  Window valid_;  // The times that `found_` holds for.
};

}  // namespace millrace::topology
