#include "worker/plan/window_assigner.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>

namespace millrace::topology {
namespace {

constexpr Millis kSecond = 1000;
constexpr Millis kHour = 3'600'000;
constexpr Millis kDay = 24 * kHour;
constexpr Millis kFirstMonday = 4 * kDay;
constexpr int kMonthsInYear = 12;
constexpr int kEpochYear = 1970;
// 2025-01-01. A zone's offset on a day in the past does not change with its rules.
constexpr std::int64_t kReferenceSeconds = 1'735'689'600;
// The end of the year 9999. The calendar's years are only 16 bits wide.
constexpr Millis kLastTime = 253'402'300'799'999;

std::int64_t floor_divide(std::int64_t number, std::int64_t by) { return (number / by) - (number % by < 0 ? 1 : 0); }

// Months are numbered from January 1970.
std::int64_t month_of(Millis local) {
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(floor_divide(local, kDay)))};
  return (std::int64_t{int{date.year()} - kEpochYear} * kMonthsInYear) + unsigned{date.month()} - 1;
}

Millis start_of_month(std::int64_t month) {
  const auto first = (std::chrono::year(kEpochYear) / 1 / 1) + std::chrono::months(month);
  return std::chrono::sys_days(first).time_since_epoch().count() * kDay;
}

// 0 for periods of one length.
int months_in(CalendarUnit unit) {
  if (unit == CalendarUnit::kYear) return kMonthsInYear;
  return unit == CalendarUnit::kMonth ? 1 : 0;
}

}  // namespace

WindowAssigner::WindowAssigner(Windows windows)
    : windows_(std::move(windows)),
      zone_(expr::TimeZone::named(windows_.time_zone).value_or(expr::TimeZone())),
      offset_(windows_.offset + (windows_.calendar == CalendarUnit::kWeek ? kFirstMonday : 0)),
      stride_(windows_.cumulates ? windows_.size : windows_.advance) {
  if (windows_.size > kHour) return;
  // An hour that the clock repeats is two hours, each with its own windows. The zone only says where they start.
  offset_ -= (zone_.to_local(kReferenceSeconds) - kReferenceSeconds) * kSecond;
  zone_ = {};
}

std::span<const Window> WindowAssigner::windows_at(Millis time) {
  if (time >= valid_.start && time < valid_.end) return found_;
  if (time > kLastTime) {
    throw expr::ValueError(fmt::format("the timestamp {} is after the year 9999; check its unit", time));
  }
  found_.clear();
  if (windows_.own) {
    find_own(time);
  } else if (windows_.cumulates) {
    find_cumulating(time);
  } else {
    find_hopping(time);
  }
  return found_;
}

void WindowAssigner::find_hopping(Millis time) {
  std::int64_t period = last_period_begun(time);
  valid_ = {instant(local_start(period)), instant(local_start(period + 1))};
  for (;; --period) {
    const Window window{instant(local_start(period)), instant(local_end(period))};
    if (window.end <= time) {
      valid_.start = std::max(valid_.start, window.end);
      break;
    }
    valid_.end = std::min(valid_.end, window.end);
    if (found_.empty() || found_.back() != window) found_.push_back(window);
  }
  std::reverse(found_.begin(), found_.end());
}

void WindowAssigner::find_cumulating(Millis time) {
  const std::int64_t period = last_period_begun(time);
  const Millis local = local_start(period);
  const Window whole{instant(local), instant(local_end(period))};
  const Millis step = windows_.advance;
  valid_.start = whole.start;
  for (Millis grown = step, end = whole.start; end < whole.end; grown += step) {
    end = std::min(whole.end, step > kHour ? instant(local + grown) : whole.start + grown);
    if (end <= time) {
      valid_.start = end;
    } else if (found_.empty() || found_.back().end != end) {
      found_.push_back({whole.start, end});
    }
  }
  valid_.end = found_.front().end;
}

void WindowAssigner::find_own(Millis time) {
  for (const auto& [start, end] : windows_.own(time)) {
    // `time - size` cannot overflow, as `end - start` could.
    if (start > time || end <= time || start < time - windows_.size || end > start + windows_.size) {
      throw expr::ValueError(
          fmt::format("the window from {} to {} must hold the time {}, and last at most {}ms; mend the function that "
                      "gives the windows, or raise their longest size",
                      start, end, time, windows_.size));
    }
    found_.push_back({start, end});
  }
  if (found_.empty()) {
    throw expr::ValueError(fmt::format("no window holds the time {}; filter such records out first", time));
  }
  if (std::ssize(found_) > kMaxWindowsPerRecord) {
    throw expr::ValueError(fmt::format("the time {} falls into {} windows, and the limit is {}; give fewer", time,
                                       found_.size(), kMaxWindowsPerRecord));
  }
  std::sort(found_.begin(), found_.end(), [](const Window& one, const Window& other) {
    return std::tie(one.end, one.start) < std::tie(other.end, other.start);
  });
  found_.erase(std::unique(found_.begin(), found_.end()), found_.end());
}

Millis WindowAssigner::local_start(std::int64_t period) const {
  const int months = months_in(windows_.calendar);
  return offset_ + (months == 0 ? period * stride_ : start_of_month(period * months));
}

Millis WindowAssigner::local_end(std::int64_t period) const {
  return months_in(windows_.calendar) == 0 ? local_start(period) + windows_.size : local_start(period + 1);
}

Millis WindowAssigner::instant(Millis local) const {
  const std::int64_t seconds = floor_divide(local, kSecond);
  const std::int64_t reached = zone_.first_reaches(seconds);
  const bool skipped = zone_.to_local(reached) != seconds;
  return (reached * kSecond) + (skipped ? 0 : local - (seconds * kSecond));
}

std::int64_t WindowAssigner::last_period_begun(Millis time) const {
  const std::int64_t seconds = floor_divide(time, kSecond);
  const Millis local = time + ((zone_.to_local(seconds) - seconds) * kSecond) - offset_;
  const int months = months_in(windows_.calendar);
  std::int64_t period = months == 0 ? floor_divide(local, stride_) : floor_divide(month_of(local), months);
  // A clock that has been put back has shown later times than this.
  while (instant(local_start(period + 1)) <= time) ++period;
  return period;
}

}  // namespace millrace::topology
