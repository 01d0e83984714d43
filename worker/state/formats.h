#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "worker/state/store.h"
#include "worker/state/task_state.h"

// The bytes of changelogs and engines. docs/state.md has them as tables.
namespace millrace::state {

// Holds `from` but not `to`.
struct KeyRange {
  std::string from;
  std::string to;
  [[nodiscard]] bool empty() const { return from >= to; }
};

// The orders in which an engine holds entries: the entries themselves, and an index of them.
enum class Order : std::uint8_t { kByKey, kByTime };

// Every key of either order lies between these; the summary's does not.
inline constexpr std::string_view kFirstEntryKey = "d";
inline constexpr std::string_view kAfterEntryKeys = "u";
inline constexpr std::string_view kSummaryKey = "~";

// What a store knows besides its entries.
struct Summary {
  StorePosition position;
  Millis newest = -1;
  std::int32_t sequence = 0;  // The last that a duplicate was given.
  bool operator==(const Summary&) const = default;
};

class StoreFormat {
 public:
  explicit StoreFormat(const StoreDefinition& definition);

  [[nodiscard]] bool timed() const { return kind_ != StoreKind::kKeyValue; }
  [[nodiscard]] bool indexed() const { return indexed_; }
  [[nodiscard]] Millis expired_before(Millis newest) const;

  // Kafka Streams' layout. The result may be a view of `scratch`.
  std::string_view changelog_key(const EntryId& id, std::string& scratch) const;
  // Empty if the key is too short for this kind of store.
  [[nodiscard]] std::optional<EntryId> parse_changelog_key(std::string_view bytes) const;

  void append_key(Order order, const EntryId& id, std::string& out) const;
  // The result's key is a view of `bytes` or `scratch`.
  EntryId parse_key(std::string_view bytes, std::string& scratch) const;

  // For a key-value store; `to` is left out.
  static KeyRange range_of_keys(std::string_view from, std::optional<std::string_view> to);
  // One range per segment that the times `from` to `to` touch, in order, each from `first` to `last` inclusive.
  [[nodiscard]] std::vector<KeyRange> ranges_of_entries(const EntryId& first, const std::optional<EntryId>& last,
                                                        Millis from, Millis to) const;
  static KeyRange range_of_times(Millis from, Millis to);
  // What can be dropped whole when the newest time moves from `before` to `now`. Mostly nothing.
  [[nodiscard]] std::vector<KeyRange> newly_dead(Millis before, Millis now) const;

  [[nodiscard]] std::string encode(const Summary& summary) const;
  // Empty if it was written for a store of another shape. Throws if it is damaged or of a newer format.
  [[nodiscard]] std::optional<Summary> decode_summary(std::string_view bytes) const;

 private:
  [[nodiscard]] std::uint64_t segment_of(Millis time) const;
  [[nodiscard]] std::string shape() const;

  std::string name_;
  StoreKind kind_;
  bool duplicates_;
  bool indexed_;
  Millis retention_ms_;
  Millis lead_ms_;
  std::uint64_t segment_ms_;
};

// What the keys of one window or session key in one segment start with. Empty for most keys of other shapes; if not,
// it is also the result for every key that starts with it.
std::string_view shared_prefix(std::string_view engine_key);

// An engine's value is the timestamp, then the changelog's value.
inline Millis timestamp_of(std::string_view stored) { return read_big_endian<Millis>(stored); }
inline std::string_view value_of(std::string_view stored) { return stored.substr(sizeof(Millis)); }

}  // namespace millrace::state
