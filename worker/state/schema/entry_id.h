#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <string_view>

#include "common/base/clock.h"

namespace millrace::state {

inline constexpr Millis kEarliest = std::numeric_limits<Millis>::min();
inline constexpr Millis kLatest = std::numeric_limits<Millis>::max();

// A step keeps its own bookkeeping under keys that start with this. Such entries are not rows, and queries skip them.
inline constexpr std::string_view kNotePrefix = "\xff$millrace.note.v1";

// Identifies an entry in any kind of store, and orders the entries of one key. The store's schema says what `time` and
// `tail` hold.
struct EntryId {
  std::string_view key;
  Millis time = 0;        // Retention goes by this.
  std::int64_t tail = 0;  // Tells apart entries with the same key and time.
  auto operator<=>(const EntryId&) const = default;
};

}  // namespace millrace::state
