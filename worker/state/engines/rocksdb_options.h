#pragma once

#include <rocksdb/options.h>

#include "worker/state/engines/resources.h"

namespace millrace::state {

class RocksDbMonitor;

struct RocksDbResources {
  std::shared_ptr<rocksdb::Cache> block_cache;  // Indexes, filters and memtables are charged to it too.
  std::shared_ptr<rocksdb::WriteBufferManager> memtables;
  std::shared_ptr<RocksDbMonitor> monitor;
  // How many more stores may filter their memtables. Each filter takes a hundredth of the memtables' budget.
  std::shared_ptr<std::atomic<int>> spare_filters = std::make_shared<std::atomic<int>>(16);
};

// How many flushed files a bulk load may pile up uncompacted. Writes are slowed only well beyond that.
inline constexpr int kMaxBulkLoadFiles = 96;

rocksdb::DBOptions database_options(const Resources& resources);
rocksdb::ColumnFamilyOptions family_options(const Resources& resources);
// For reading one table file through, with next to no memory.
rocksdb::Options options_for_checking();

// Whether a file is missing or holds something else than was written, as opposed to a fault of the disk.
inline bool is_damage(const rocksdb::Status& status) { return status.IsCorruption() || status.IsPathNotFound(); }
// The same, when files are opened. A changed byte can then also pass for a feature that this RocksDB lacks.
inline bool is_unreadable(const rocksdb::Status& status) {
  return is_damage(status) || status.IsNotSupported() || status.IsInvalidArgument() || status.IsNotFound();
}

}  // namespace millrace::state
