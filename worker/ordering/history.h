#pragma once

#include <cstddef>
#include <deque>
#include <utility>

namespace millrace::ordering {

inline constexpr std::size_t kMaxHistory = 32;

// Appends to a history of at most kMaxHistory items, in which losing one only delays what a later one allows. A full
// one loses every second item, so it still reaches as far back.
template <typename Item>
void remember(std::deque<Item>& history, Item item) {
  if (history.size() == kMaxHistory) {
    for (std::size_t kept = 1; kept < kMaxHistory / 2; ++kept) history[kept] = std::move(history[2 * kept]);
    history.resize(kMaxHistory / 2);
  }
  history.push_back(std::move(item));
}

}  // namespace millrace::ordering
