#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace millrace::state {

enum class Direction : std::uint8_t { kForward, kBackward };

// An engine: the ordered map of bytes that holds one store's committed data, and its changelog position with it.
// Keys compare as unsigned bytes, and ranges hold `from` but not `to`. Several threads may be in the const methods at
// once, but never between a write and its `commit`. Faults throw std::runtime_error.
//
// An engine that forgets everything when it closes is filled again from the changelog. One that keeps data must come
// back as it was just after some `commit`, though not necessarily the last.
class ByteStore {
 public:
  // Returns whether to go on. The views are valid only during the call.
  using Visitor = std::function<bool(std::string_view key, std::string_view value)>;

  virtual ~ByteStore() = default;

  // Returns false, and leaves `value` unspecified, when there is no such key.
  virtual bool get(std::string_view key, std::string& value) const = 0;
  virtual void scan(std::string_view from, std::string_view to, Direction direction, const Visitor& visit) const = 0;

  // As `scan`, but only for the thread that writes, and not from within a visitor. What it sets up may be kept for the
  // next such scan, until a `commit` or `end_own_scans`.
  virtual void own_scan(std::string_view from, std::string_view to, Direction direction, const Visitor& visit) {
    scan(from, to, direction, visit);
  }
  virtual void end_own_scans() {}

  virtual void put(std::string_view key, std::string_view value) = 0;
  virtual void erase(std::string_view key) = 0;
  virtual void erase_range(std::string_view from, std::string_view to) = 0;
  // A hint that belongs to the batch: entries of a timed store with an earlier time will not be read again.
  virtual void expire_before(std::int64_t /*time*/) {}
  // Whether the puts and erasures of a batch should come in the order of their keys, each key once.
  [[nodiscard]] virtual bool wants_sorted_writes() const { return true; }
  // Ends a batch of writes, which take effect in their order.
  virtual void commit() {}

  // Starts to make what was committed survive a restart. With `wait`, returns when it would.
  virtual void persist(bool /*wait*/) {}

  // A hint that a long run of writes with no reads begins, or has ended.
  virtual void set_bulk_loading(bool /*loading*/) {}

  // For engines whose scans slow down over erased keys: a running count of those that this thread's scans have stepped
  // over. Ranges in which it grows are remembered as empty, and not scanned again.
  [[nodiscard]] virtual std::uint64_t erased_keys_passed() const { return 0; }
};

}  // namespace millrace::state
