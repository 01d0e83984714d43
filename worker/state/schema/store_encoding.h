#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"
#include "worker/state/schema/store_definition.h"

// The bytes of changelogs and engines. docs/state.md has them as tables.
namespace millrace::state {

// Holds `from` but not `to`.
struct KeyRange {
  std::string from;
  std::string to;
  [[nodiscard]] bool empty() const { return from >= to; }
};

// An engine holds the entries by key, and may hold an index of them by time.
enum class Order : std::uint8_t { kByKey, kByTime };

// Every key of either order lies between the first two. The store's summary lies outside them.
inline constexpr std::string_view kFirstEntryKey = "d";
inline constexpr std::string_view kAfterEntryKeys = "u";
inline constexpr std::string_view kSummaryKey = "~";

// One store's keys, key ranges and expiry: its kind's schema with its own settings. Threads may share it.
class StoreEncoding {
 public:
  explicit StoreEncoding(const StoreDefinition& definition);

  [[nodiscard]] const StoreSchema& schema() const { return schema_; }
  [[nodiscard]] bool timed() const { return schema_.timed(); }
  [[nodiscard]] bool indexed() const { return indexed_; }
  // Entries with an earlier time have expired, once `newest` has been written.
  [[nodiscard]] Millis expired_before(Millis newest) const;

  // Kafka Streams' layout. The result may be a view of `scratch`.
  std::string_view changelog_key(const EntryId& id, std::string& scratch) const;
  // Empty if the key is too short for this kind of store.
  [[nodiscard]] std::optional<EntryId> parse_changelog_key(std::string_view bytes) const;

  // The engine's key.
  void append_key(Order order, const EntryId& id, std::string& out) const;
  // The result's key is a view of `bytes` or `scratch`.
  EntryId parse_key(std::string_view bytes, std::string& scratch) const;

  // For a store that is not timed; `to` is left out.
  static KeyRange range_of_keys(std::string_view from, std::optional<std::string_view> to);
  // The entries from `first` to `last` inclusive, in order. A timed store has one range for each segment that the times
  // `from` to `to` touch; any other has one range, and ignores all times.
  [[nodiscard]] std::vector<KeyRange> ranges_of_entries(const EntryId& first, const std::optional<EntryId>& last,
                                                        Millis from, Millis to) const;
  // The same for one key of a timed store, in one segment. It reuses the memory of `range`.
  static void range_in_segment(std::uint64_t segment, std::string_view key, Millis from, Millis to, KeyRange& range);
  [[nodiscard]] std::uint64_t segment_of(Millis time) const;
  // In the index by time. Includes both ends.
  static KeyRange range_of_times(Millis from, Millis to);
  // The segments that expire as the newest time moves from `before` to `now`. Usually none.
  [[nodiscard]] std::vector<KeyRange> newly_expired(Millis before, Millis now) const;

  // Stored with the data. Local state that was written under another fingerprint cannot be used.
  [[nodiscard]] std::string fingerprint() const;

 private:
  StoreSchema schema_;  // A copy, which saves the write path a load.
  StoreKind kind_;
  bool duplicates_;
  bool indexed_;
  Millis retention_ms_;
  Millis lead_ms_;
  std::uint64_t segment_ms_;
};

// The prefix that all of one key's entries in one segment share, for Bloom filters. It is empty for most other engine
// keys. Where it is not, every key that starts with it has the same result, as RocksDB requires.
std::string_view shared_prefix(std::string_view engine_key);

// The time in a timed store's engine key, of either order.
Millis time_in_key(std::string_view engine_key);

// The first key after all that start with `prefix`, if there is one.
std::optional<std::string> after_prefix(std::string_view prefix);

// In every kind of store, an engine's value is the timestamp and then the changelog's value.
inline void append_stored(Millis timestamp, std::string_view value, std::string& out) {
  append_big_endian(out, timestamp);
  out.append(value);
}
inline Millis timestamp_of(std::string_view stored) { return read_big_endian<Millis>(stored); }
inline std::string_view value_of(std::string_view stored) { return stored.substr(sizeof(Millis)); }

}  // namespace millrace::state
