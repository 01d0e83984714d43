#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/state/engines/packed_table.h"
#include "worker/state/engines/resources.h"

namespace rocksdb {
class ColumnFamilyHandle;
class DB;
class Status;
}  // namespace rocksdb

namespace millrace::state {

class DamageFlag;

// A task's RocksDB database. It takes writes only as whole sorted files, so its memtables stay empty. A new one is
// created only when it is first written or copied, since that takes milliseconds; until then it must not be read.
// Threads may share it, but only one at a time may call the methods that are not const. Whatever meets damage raises
// `damage()` and throws StateDamaged; other faults throw std::runtime_error.
class RocksDbFiles {
 public:
  // The family that holds each store's summary, under the name of that store's family. Among the entries, summaries
  // would make every file overlap every other.
  static constexpr std::size_t kSummaries = 0;
  class Scanner;

  // Has a family for each store, numbered from 1, and drops the others.
  RocksDbFiles(const Resources& resources, std::string folder, const std::vector<std::string>& stores);
  RocksDbFiles(const RocksDbFiles&) = delete;
  RocksDbFiles& operator=(const RocksDbFiles&) = delete;
  ~RocksDbFiles();

  // Removes the database's files from `folder`, if it has any.
  static void destroy(const std::string& folder);

  [[nodiscard]] const std::shared_ptr<DamageFlag>& damage() const { return damage_; }
  [[nodiscard]] std::size_t families() const { return names_.size(); }
  [[nodiscard]] const std::string& name_of(std::size_t family) const { return names_[family]; }
  [[nodiscard]] bool has_files(std::size_t family) const;
  [[nodiscard]] std::uint64_t estimated_keys(std::size_t family) const;
  [[nodiscard]] int uncompacted_files(std::size_t family) const;

  bool get(std::size_t family, std::string_view key, std::string& value) const;
  // Stops once `visit` returns false. It leaves the block cache as it is.
  void for_each_key(std::size_t family, std::string_view from,
                    const std::function<bool(std::string_view)>& visit) const;
  // How many tombstones this thread's scanners have stepped over.
  static std::uint64_t erased_keys_passed();

  // Writes a table's rows, in order, and its erased ranges to a file, for `ingest`.
  void write_file(std::size_t family, const PackedTable& table, std::span<const SortedRef> rows);
  // Adds the files that were written since the last call, all or none, and returns when that would survive a crash.
  // It first waits while compactions are far behind.
  void ingest();
  // It costs a write to the disk, if it changes anything.
  void defer_compactions(std::size_t family, bool defer);
  [[nodiscard]] bool defers_compactions(std::size_t family) const { return deferred_[family]; }

  // Compacts the families that are mostly files that no copy has. Throws StoreUnavailable once `closing` is set.
  // Returns whether there was any. It may run beside any method but `link_copy`.
  bool compact_for_sharing(std::atomic<bool>& closing) const;
  // Makes `folder`, of hard links. With `as_base`, later calls of `compact_for_sharing` count its files as old.
  void link_copy(const std::string& folder, bool as_base);
  // Opens such a copy, and gives each store's summary, or an empty string.
  [[nodiscard]] std::vector<std::string> summaries_in(const std::string& copy) const;

 private:
  struct WrittenFile {
    std::size_t family = 0;
    std::uint64_t bytes = 0;
    std::vector<KeyRange> dead;  // Where a compaction would free much.
  };

  [[nodiscard]] rocksdb::ColumnFamilyHandle* handle(std::size_t family) const { return families_[family].get(); }
  [[nodiscard]] std::string path_of_written(std::size_t family) const;
  [[nodiscard]] bool has_keys_in(std::size_t family, const KeyRange& range) const;
  [[nodiscard]] std::uint64_t property(std::size_t family, const std::string& name) const;
  [[nodiscard]] std::uint64_t newest_file() const;
  [[nodiscard]] bool is_mostly_new(std::size_t family) const;
  void open();
  void drop_unnamed_families();
  void check(const rocksdb::Status& status) const;
  void check_open(const rocksdb::Status& status) const;
  void check_manifests(const std::string& folder) const;
  [[noreturn]] void fail(const rocksdb::Status& status, bool damaged) const;

  const std::string folder_;
  const Resources resources_;
  std::vector<std::string> names_;  // Of the families.
  const std::shared_ptr<DamageFlag> damage_;
  std::uint64_t copied_through_ = 0;  // Files with higher numbers were made since the last base copy, or the open.
  std::atomic<bool> is_open_ = false;
  std::unique_ptr<rocksdb::DB> db_;
  std::vector<std::unique_ptr<rocksdb::ColumnFamilyHandle>> families_;  // They must go before the database.
  std::vector<bool> deferred_;                                          // By family.
  std::vector<WrittenFile> written_;
};

// An iterator for any number of scans of the files as they were when it was made. Making one costs more than a short
// scan does.
class RocksDbFiles::Scanner {
 public:
  // One that is `within_prefix` lets Bloom filters rule files out, and is only for ranges that have a `prefix_hash`.
  Scanner(const RocksDbFiles& files, std::size_t family, bool within_prefix);
  Scanner(const Scanner&) = delete;
  Scanner& operator=(const Scanner&) = delete;
  ~Scanner();

  // The range's keys must last until the next call.
  void start(const ScanRange& range);
  // Null at the end.
  [[nodiscard]] const PackedTable::Row* row() const { return at_end_ ? nullptr : &row_; }
  void advance();

 private:
  struct Iterator;

  void read();

  const RocksDbFiles& files_;
  std::unique_ptr<Iterator> iterator_;
  Direction direction_ = Direction::kForward;
  PackedTable::Row row_;
  bool at_end_ = true;
};

}  // namespace millrace::state
