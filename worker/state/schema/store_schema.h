#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "worker/state/schema/entry_id.h"

namespace millrace::state {

// What EntryId::time holds.
enum class EntryTime : std::uint8_t { kNone, kWindowStart, kWindowEnd };

// What EntryId::tail holds. A sequence number is 0 unless the store keeps duplicates.
enum class EntryTail : std::uint8_t { kNone, kSequence, kWindowStart };

// The changelog topic's cleanup.policy. Expired entries get no tombstones, so their records must be deleted.
enum class ChangelogCleanup : std::uint8_t { kCompact, kCompactAndDelete };

struct WindowBounds {
  Millis start = 0;
  Millis end = 0;
  bool operator==(const WindowBounds&) const = default;
};

// Inclusive upper bounds on the parts of an EntryId.
struct EntryLimits {
  Millis time = kLatest;
  std::int64_t tail = kLatest;
};

// Everything that differs between kinds of store. It is plain data, so that the write path can read it for each entry.
// StoreEncoding derives the keys in the engine and in the changelog from it.
struct StoreSchema {
  std::string_view name;         // For people: in `millrace describe`.
  std::string_view stored_name;  // In the topology description. Never change it.
  EntryTime time = EntryTime::kNone;
  EntryTail tail = EntryTail::kNone;
  ChangelogCleanup cleanup = ChangelogCleanup::kCompact;
  // Whether each input record reads all of its key's entries, which are few. The buffer then caches their ids.
  bool caches_ids_by_key = false;
  // Whether a query's range of times is about an entry's start, although its time is its end.
  bool queried_by_start = false;

  // Whether entries have a time. Those that do expire, and the engine groups them in segments.
  [[nodiscard]] constexpr bool timed() const { return time != EntryTime::kNone; }
  // Whether an entry's id holds only its window's start, so that the end follows from the store's window size.
  [[nodiscard]] constexpr bool has_window_size() const { return time == EntryTime::kWindowStart; }

  // The entry for a key in a window. Only for a timed store.
  [[nodiscard]] constexpr EntryId id_of(std::string_view key, WindowBounds window) const {
    return {key, time == EntryTime::kWindowEnd ? window.end : window.start,
            tail == EntryTail::kWindowStart ? window.start : 0};
  }

  // The reverse of `id_of`. Empty unless the store is timed.
  [[nodiscard]] constexpr std::optional<WindowBounds> window_of(const EntryId& id, Millis window_size_ms) const {
    if (!timed()) return std::nullopt;
    if (!has_window_size()) return WindowBounds{id.tail, id.time};
    return WindowBounds{id.time, std::min(id.time, kLatest - window_size_ms) + window_size_ms};
  }

  // Selects the entries whose windows start at or before `latest_start`.
  [[nodiscard]] constexpr EntryLimits starting_by(Millis latest_start) const {
    return {time == EntryTime::kWindowStart ? latest_start : kLatest,
            tail == EntryTail::kWindowStart ? latest_start : kLatest};
  }
};

// The kinds of store. Each has a file that defines its schema. The numbers are stored, so add new kinds at the end.
enum class StoreKind : std::uint8_t { kKeyValue, kWindow, kSession, kPeriod };
extern const StoreSchema kKeyValueSchema, kWindowSchema, kSessionSchema, kPeriodSchema;
inline constexpr std::array kStoreSchemas{&kKeyValueSchema, &kWindowSchema, &kSessionSchema, &kPeriodSchema};

inline const StoreSchema& schema_of(StoreKind kind) { return *kStoreSchemas[static_cast<std::size_t>(kind)]; }

}  // namespace millrace::state
