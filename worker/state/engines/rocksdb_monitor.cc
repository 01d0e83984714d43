#include "worker/state/engines/rocksdb_monitor.h"

#include <rocksdb/advanced_cache.h>
#include <rocksdb/db.h>

#include "worker/state/engines/resources.h"
#include "worker/state/engines/rocksdb_resources.h"

namespace millrace::state {
namespace {

using Properties = rocksdb::DB::Properties;

std::uint64_t over_all_stores(rocksdb::DB& database, const std::string& property) {
  std::uint64_t value = 0;
  return database.GetAggregatedIntProperty(property, &value) ? value : 0;
}

bool is_set(rocksdb::DB& database, const std::string& property) {
  std::uint64_t value = 0;
  return database.GetIntProperty(property, &value) && value != 0;
}

}  // namespace

Usage RocksDbMonitor::usage() const {
  Usage usage{.flushed_bytes = flushed_bytes_, .compacted_bytes = compacted_bytes_};
  const auto open = open_.lock();
  for (rocksdb::DB* database : *open) {
    usage.file_bytes += over_all_stores(*database, Properties::kTotalSstFilesSize);
    usage.pending_compaction_bytes += over_all_stores(*database, Properties::kEstimatePendingCompactionBytes);
    if (is_set(*database, Properties::kIsWriteStopped) || is_set(*database, Properties::kActualDelayedWriteRate)) {
      ++usage.stalled_databases;
    }
  }
  return usage;
}

void RocksDbMonitor::OnTableFileCreated(const rocksdb::TableFileCreationInfo& file) {
  if (file.status.ok() && file.reason == rocksdb::TableFileCreationReason::kCompaction)
    compacted_bytes_ += file.file_size;
}

Usage usage_of(const Resources& resources) {
  Usage usage = resources.rocksdb->monitor->usage();
  usage.cache_bytes = resources.rocksdb->block_cache->GetUsage();
  usage.cache_capacity_bytes = resources.rocksdb->block_cache->GetCapacity();
  usage.memtable_bytes = resources.rocksdb->packed->used();
  return usage;
}

}  // namespace millrace::state
