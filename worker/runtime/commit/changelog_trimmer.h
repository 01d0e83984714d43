#pragma once

#include <cstdint>
#include <deque>

#include "worker/state/task_state.h"

namespace millrace::runtime {

// Works out how much of a window or session store's changelog holds only expired entries. It goes by stream time: by
// the broker's clock, a replay of old data would lose its open windows.
class ChangelogTrimmer {
 public:
  // Call after each commit, with where the changelog ends. Returns the offset before which nothing is needed.
  std::int64_t advance(const state::Horizon& horizon, std::int64_t end) {
    if (!marks_.empty() && marks_.back().newest == horizon.newest) marks_.pop_back();
    marks_.push_back({horizon.newest, end});
    for (; !marks_.empty() && marks_.front().newest < horizon.expired_before; marks_.pop_front()) {
      unneeded_before_ = marks_.front().end;
    }
    if (marks_.size() > kMaxMarks) thin_out();
    return unneeded_before_;
  }

 private:
  static constexpr std::size_t kMaxMarks = 256;

  struct Mark {
    Millis newest = 0;  // No record before `end` is newer.
    std::int64_t end = 0;
  };

  // Dropping a mark only delays a trim. Those that are left are evenly spread over the time that they cover.
  void thin_out() {
    const Millis spacing = (marks_.back().newest - marks_.front().newest) / static_cast<Millis>(kMaxMarks / 2) + 1;
    std::deque<Mark> kept;
    for (const Mark& mark : marks_) {
      if (kept.empty() || mark.newest - kept.back().newest >= spacing) kept.push_back(mark);
    }
    marks_ = std::move(kept);
  }

  std::deque<Mark> marks_;
  std::int64_t unneeded_before_ = 0;
};

}  // namespace millrace::runtime
