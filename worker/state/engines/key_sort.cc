#include "worker/state/engines/key_sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <string_view>
#include <utility>

// The rows lie far apart in memory, so comparing their keys would mostly wait for it. Instead each row brings 8 bytes
// of its key, from where the keys begin to differ, and those that tie bring the next 8.
namespace millrace::state {
namespace {

constexpr std::size_t kAhead = 8;
constexpr std::size_t kFewRows = 8;
constexpr int kMostRounds = 8;

std::size_t shared_size(std::span<const SortedRef> rows, const PackedLog& log) {
  std::string_view shared = log.row(rows.front().ref).key;
  for (std::size_t at = 1; at < rows.size(); ++at) {
    if (at + kAhead < rows.size()) log.prefetch(rows[at + kAhead].ref);
    const std::string_view key = log.row(rows[at].ref).key;
    if (key.starts_with(shared)) continue;
    shared = {shared.begin(), std::mismatch(shared.begin(), shared.end(), key.begin(), key.end()).first};
  }
  return shared.size();
}

std::uint64_t head_of(std::string_view rest) {
  std::array<char, sizeof(std::uint64_t)> padded{};
  if (rest.size() >= padded.size()) return read_big_endian<std::uint64_t>(rest);
  rest.copy(padded.data(), padded.size());
  return read_big_endian<std::uint64_t>({padded.data(), padded.size()});
}

// A radix sort in place, by the highest 8 bits in which the heads differ. It has none of std::sort's mispredicted
// branches.
void sort_by_head(std::span<SortedRef> rows) {
  constexpr std::size_t kWorthCounting = 96;
  constexpr int kDigitBits = 8;
  constexpr std::size_t kDigits = std::size_t{1} << kDigitBits;
  if (rows.size() < kWorthCounting) {
    std::sort(rows.begin(), rows.end(), [](const auto& left, const auto& right) { return left.head < right.head; });
    return;
  }
  std::uint64_t differing = 0;
  for (const SortedRef& row : rows) differing |= row.head ^ rows.front().head;
  if (differing == 0) return;
  const int shift = std::max(0, static_cast<int>(std::bit_width(differing)) - kDigitBits);
  const auto digit_of = [shift](const SortedRef& row) { return (row.head >> shift) % kDigits; };

  std::array<std::uint32_t, kDigits> ends{};
  for (const SortedRef& row : rows) ++ends[digit_of(row)];
  std::array<std::uint32_t, kDigits> next{};
  for (std::size_t digit = 1; digit < kDigits; ++digit) {
    next[digit] = ends[digit - 1];
    ends[digit] += next[digit];
  }
  // Each swap puts one row where it belongs. Those that it brings back wait for the next pass, so no swap depends on
  // the one before.
  for (bool done = false; !done;) {
    done = true;
    for (std::size_t digit = 0; digit < kDigits; ++digit) {
      for (std::size_t at = next[digit]; at < ends[digit]; ++at) std::swap(rows[at], rows[next[digit_of(rows[at])]++]);
      done = done && next[digit] == ends[digit];
    }
  }
  std::size_t begin = 0;
  for (const std::size_t end : ends) {
    if (end - begin > 1) sort_by_head(rows.subspan(begin, end - begin));
    begin = end;
  }
}

void sort_round(std::span<SortedRef> rows, const PackedLog& log, int rounds_left) {
  if (rows.size() <= kFewRows || rounds_left == 0) {
    std::sort(rows.begin(), rows.end(),
              [&](const auto& left, const auto& right) { return log.row(left.ref).key < log.row(right.ref).key; });
    return;
  }
  const std::size_t shared = shared_size(rows, log);
  for (SortedRef& row : rows) row.head = head_of(log.row(row.ref).key.substr(shared));
  sort_by_head(rows);
  for (std::size_t begin = 0, end = 1; begin < rows.size(); begin = end++) {
    while (end < rows.size() && rows[end].head == rows[begin].head) ++end;
    if (end - begin > 1) sort_round(rows.subspan(begin, end - begin), log, rounds_left - 1);
  }
}

}  // namespace

void sort_by_key(std::span<SortedRef> rows, const PackedLog& log) { sort_round(rows, log, kMostRounds); }

}  // namespace millrace::state
