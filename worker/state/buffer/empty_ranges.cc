#include "worker/state/buffer/empty_ranges.h"

#include <algorithm>

namespace millrace::state {

void EmptyRanges::add(std::string from, std::string to) {
  if (from >= to) return;
  auto at = ranges_.upper_bound(from);
  if (at != ranges_.begin() && std::prev(at)->second.to >= from) --at;
  for (; at != ranges_.end() && at->first <= to; at = ranges_.erase(at)) {
    if (at->first < from) from = at->first;
    if (at->second.to > to) to = at->second.to;
  }
  insert(std::move(from), {std::move(to), ++additions_});
}

void EmptyRanges::remove(std::string_view key) {
  auto at = ranges_.upper_bound(key);
  if (at == ranges_.begin() || (--at)->second.to <= key) return;
  End end = at->second;
  at->second.to = key;
  if (at->first == key) ranges_.erase(at);
  std::string after = std::string(key) + '\0';
  if (after < end.to) insert(std::move(after), std::move(end));
}

void EmptyRanges::insert(std::string from, End end) {
  ranges_.emplace(std::move(from), std::move(end));
  if (ranges_.size() <= kMaxRanges) return;
  ranges_.erase(std::min_element(ranges_.begin(), ranges_.end(), [](const auto& left, const auto& right) {
    return left.second.added < right.second.added;
  }));
}

bool EmptyRanges::skip(KeyRange& range, Direction direction) const {
  if (direction == Direction::kForward) {
    auto at = ranges_.upper_bound(range.from);
    if (at == ranges_.begin() || (--at)->second.to <= range.from) return false;
    range.from = at->second.to;
  } else {
    auto at = ranges_.lower_bound(range.to);
    if (at == ranges_.begin() || (--at)->second.to < range.to) return false;
    range.to = at->first;
  }
  return true;
}

std::string_view EmptyRanges::limit(const KeyRange& range, Direction direction) const {
  if (direction == Direction::kForward) {
    const auto at = ranges_.upper_bound(range.from);
    return at == ranges_.end() ? range.to : std::min(at->first, range.to);
  }
  const auto at = ranges_.lower_bound(range.to);
  return at == ranges_.begin() ? range.from : std::max(std::prev(at)->second.to, range.from);
}

}  // namespace millrace::state
