#pragma once

#include <absl/container/btree_set.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "worker/state/engines/byte_store.h"
#include "worker/state/engines/hash_index.h"
#include "worker/state/engines/key_sort.h"
#include "worker/state/engines/memory_account.h"
#include "worker/state/engines/packed_log.h"
#include "worker/state/schema/store_encoding.h"

namespace millrace::state {

// The keys of a scan, which holds `from` but not `to`.
struct ScanRange {
  ScanRange(std::string_view from, std::string_view to, Direction direction);

  std::string_view from;
  std::string_view to;
  Direction direction;
  std::optional<std::uint64_t> prefix_hash;  // If all its keys have one `shared_prefix`.
};

// A store's committed writes that are not in its files yet, in place of a memtable: each key's last value or tombstone,
// and the ranges that were erased. Writes and lookups go through a hash table, and rows are put in order only once a
// scan needs that. Threads may share the const methods. Each `hash` is that of the key, from `hash_key`.
class PackedTable {
 public:
  using Kind = PackedLog::Kind;
  using Row = PackedLog::Row;
  class Cursor;

  explicit PackedTable(std::shared_ptr<MemoryAccount> account) : charge_(std::move(account)) {}

  // Its kind is kGone if the table has nothing for that key.
  [[nodiscard]] Row find(std::string_view key, std::uint64_t hash) const;
  void prefetch(std::uint64_t hash) const { by_key_.prefetch(hash); }

  // Whether older layers' keys there are erased. The table's own rows are newer than its erased ranges.
  [[nodiscard]] bool hides(std::string_view key) const;
  [[nodiscard]] bool hides(const ScanRange& range) const;
  [[nodiscard]] const std::vector<KeyRange>& erased_ranges() const { return erased_ranges_; }

  // For a spill: the values and tombstones that have not expired.
  [[nodiscard]] std::vector<SortedRef> sorted_rows() const { return sorted_rows_from({}); }
  [[nodiscard]] const PackedLog& log() const { return log_; }

  // A null value leaves a tombstone.
  void put(std::string_view key, std::uint64_t hash, NullableBytes value);
  // Erases a key that no older layer has, and so leaves nothing.
  void forget(std::string_view key, std::uint64_t hash);
  void erase_range(std::string_view from, std::string_view to);
  // Only for a timed store, and before its first `put`. Rows with an earlier time may vanish from now on.
  void expire_before(Millis time) { expired_before_ = time; }
  // Frees dead rows if they have come to take half of the memory, and returns what the table now takes.
  std::size_t end_batch();

 private:
  using Ref = PackedLog::Ref;
  struct KeyOrder {
    using is_transparent = void;
    bool operator()(Ref left, Ref right) const { return log->row(left).key < log->row(right).key; }
    bool operator()(Ref left, std::string_view right) const { return log->row(left).key < right; }
    bool operator()(std::string_view left, Ref right) const { return left < log->row(right).key; }
    const PackedLog* log;
  };
  using Ordered = absl::btree_set<Ref, KeyOrder>;

  [[nodiscard]] Millis time_of(std::string_view key) const { return expired_before_ ? time_in_key(key) : kLatest; }
  [[nodiscard]] bool has_expired(std::string_view key) const { return time_of(key) < expired_before_; }
  [[nodiscard]] std::vector<SortedRef> sorted_rows_from(PackedLog::Position position) const;
  void compact();
  [[nodiscard]] const GroupIndex& by_prefix() const;
  [[nodiscard]] const Ordered& in_order() const;
  void update_charge() const;

  PackedLog log_;
  HashIndex by_key_;                     // Each key's latest row, which may be gone.
  std::vector<KeyRange> erased_ranges_;  // They never touch.
  std::optional<Millis> expired_before_;

  // A scan brings the index that it needs up to date, and it then stays as it is until the next write.
  mutable std::mutex indexing_;
  mutable GroupIndex by_prefix_;
  mutable PackedLog::Position by_prefix_covers_;
  mutable Ordered in_order_{KeyOrder{&log_}};
  mutable PackedLog::Position in_order_covers_;
  mutable MemoryCharge charge_;
};

// A table's rows in a range. Some may be gone, and then say nothing about their keys. It lasts until the next write.
class PackedTable::Cursor {
 public:
  Cursor(const PackedTable& table, const ScanRange& range);

  // Null at the end.
  [[nodiscard]] const Row* row() const { return at_end_ ? nullptr : &row_; }
  void advance();

 private:
  bool list_group(const PackedTable& table);

  const PackedLog& log_;
  const ScanRange& range_;
  Row row_;
  bool at_end_ = false;
  GroupIndex::Group listed_;          // The rows that are left, the next one last.
  const Ordered* ordered_ = nullptr;  // In place of that list.
  Ordered::const_iterator next_;      // Going backwards, it is past the next row.
};

}  // namespace millrace::state
