#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "worker/state/engines/byte_store.h"
#include "worker/state/schema/store_encoding.h"

namespace millrace::state {

// Ranges of keys that are known to hold nothing but tombstones. A store used as a queue leaves a pile of them at its
// head, and every scan would cross it again. Only the ranges added last are kept.
class EmptyRanges {
 public:
  static constexpr std::size_t kMaxRanges = 64;
  static constexpr std::uint64_t kWorthRemembering = 16;  // Tombstones.

  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  void clear() { ranges_.clear(); }

  // Joins it with those that it touches.
  void add(std::string from, std::string to);
  // `key` is no longer empty.
  void remove(std::string_view key);

  // Moves the near end of `range` out of an empty range. Returns whether it was in one.
  bool skip(KeyRange& range, Direction direction) const;
  // How far a scan of `range`, after `skip`, goes before it meets an empty range or the far end.
  [[nodiscard]] std::string_view limit(const KeyRange& range, Direction direction) const;

 private:
  struct End {
    std::string to;
    std::uint64_t added = 0;
  };

  void insert(std::string from, End end);

  std::map<std::string, End, std::less<>> ranges_;  // By their first keys. They never touch.
  std::uint64_t additions_ = 0;
};

}  // namespace millrace::state
