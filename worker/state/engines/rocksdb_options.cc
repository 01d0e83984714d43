#include "worker/state/engines/rocksdb_options.h"

#include <rocksdb/cache.h>
#include <rocksdb/convenience.h>
#include <rocksdb/env.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/table.h>
#include <rocksdb/table_properties.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "common/base/log.h"
#include "worker/state/engines/rocksdb_monitor.h"
#include "worker/state/engines/rocksdb_resources.h"
#include "worker/state/schema/store_encoding.h"

namespace millrace::state {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
// A worker that stops has to write it all.
constexpr std::size_t kMostPackedBytes = 512 * kMiB;

// Has the output of a compaction compacted in turn when it drops a range or is mostly tombstones, until the dead data
// has met what it erases.
class DeadDataDetector final : public rocksdb::TablePropertiesCollector {
 public:
  rocksdb::Status AddUserKey(const rocksdb::Slice& /*key*/, const rocksdb::Slice& /*value*/, rocksdb::EntryType type,
                             rocksdb::SequenceNumber /*sequence*/, std::uint64_t /*file_size*/) override {
    ++entries_;
    if (type == rocksdb::kEntryDelete) ++tombstones_;
    if (type == rocksdb::kEntryRangeDeletion) drops_range_ = true;
    return rocksdb::Status::OK();
  }
  [[nodiscard]] bool NeedCompact() const override {
    return drops_range_ || is_mostly_tombstones(tombstones_, entries_);
  }
  rocksdb::Status Finish(rocksdb::UserCollectedProperties* /*properties*/) override { return rocksdb::Status::OK(); }
  [[nodiscard]] rocksdb::UserCollectedProperties GetReadableProperties() const override { return {}; }
  [[nodiscard]] const char* Name() const override { return "MillraceDeadData"; }

 private:
  std::uint64_t entries_ = 0;
  std::uint64_t tombstones_ = 0;
  bool drops_range_ = false;
};

class DeadDataDetectors final : public rocksdb::TablePropertiesCollectorFactory {
 public:
  rocksdb::TablePropertiesCollector* CreateTablePropertiesCollector(Context /*context*/) override {
    return std::make_unique<DeadDataDetector>().release();
  }
  [[nodiscard]] const char* Name() const override { return "MillraceDeadData"; }
};

// Lets Bloom filters rule files out for a scan of one key's windows or sessions.
class SharedPrefix final : public rocksdb::SliceTransform {
 public:
  [[nodiscard]] const char* Name() const override { return "MillraceSharedPrefix1"; }
  [[nodiscard]] rocksdb::Slice Transform(const rocksdb::Slice& key) const override {
    return shared_prefix(key.ToStringView());
  }
  [[nodiscard]] bool InDomain(const rocksdb::Slice& key) const override { return !Transform(key).empty(); }
};

// Passes errors on to the process's log, in place of a log file per database.
class ErrorLog final : public rocksdb::Logger {
 public:
  ErrorLog() : Logger(rocksdb::InfoLogLevel::ERROR_LEVEL) {}
  using Logger::Logv;
  void LogHeader(const char* /*format*/, va_list /*arguments*/) override {}
  void Logv(const char* format, va_list arguments) override {
    const log::Scope scope(context_);
    std::array<char, kKiB> line{};
    if (std::vsnprintf(line.data(), line.size(), format, arguments) > 0) log::warn("RocksDB: {}", line.data());
  }

 private:
  log::Context context_ = log::Scope::current();  // For RocksDB's own threads.
};

// A database keeps ten or more files open, so the usual soft limit of 1024 would not last for a hundred tasks.
void allow_many_open_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) log::debug("the limit on open files could not be raised");
}

std::shared_ptr<rocksdb::TableFactory> table_factory(std::shared_ptr<rocksdb::Cache> cache) {
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = std::move(cache);
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  // A search within a block would miss the processor's cache at each step.
  table.data_block_index_type = rocksdb::BlockBasedTableOptions::kDataBlockBinaryAndHash;
  // In small parts, indexes and filters work from a cache that is much smaller than they are.
  table.cache_index_and_filter_blocks = true;
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table.partition_filters = true;
  table.metadata_block_size = 16 * kKiB;
  return std::shared_ptr<rocksdb::TableFactory>(rocksdb::NewBlockBasedTableFactory(table));
}

}  // namespace

rocksdb::DBOptions database_options(const Resources& resources) {
  rocksdb::DBOptions options;
  options.create_if_missing = true;
  options.create_missing_column_families = true;
  // A process may hold hundreds of databases, so an idle one must cost no threads, timers or reserved disk.
  options.max_file_opening_threads = 1;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  options.allow_fallocate = false;
  options.max_manifest_file_size = kMiB;
  options.writable_file_max_buffer_size = 16 * kKiB;
  options.compaction_readahead_size = 64 * kKiB;  // Per input file.
  // A whole file written back at once would hold up every read of that disk, and so the results.
  options.bytes_per_sync = 512 * kKiB;
  options.info_log = std::make_shared<ErrorLog>();
  options.listeners.push_back(resources.rocksdb->monitor);
  return options;
}

rocksdb::Options options_for_checking() {
  rocksdb::Options options;
  // A filter's parts are read, and so checked, only by a reader that would use them.
  options.table_factory = table_factory(rocksdb::NewLRUCache(64 * kKiB, /*num_shard_bits=*/0));
  return options;
}

rocksdb::ColumnFamilyOptions family_options(const Resources& resources) {
  rocksdb::ColumnFamilyOptions options;
  options.table_factory = table_factory(resources.rocksdb->block_cache);
  options.prefix_extractor = std::make_shared<SharedPrefix>();
  options.table_properties_collector_factories.push_back(std::make_shared<DeadDataDetectors>());
  options.disable_auto_compactions = !resources.rocksdb->compacts;
  options.arena_block_size = 32 * kKiB;
  // Small, so that in all but small stores updates gather in a level of their own, and the large files below stay as
  // they are from one snapshot to the next.
  options.max_bytes_for_level_base = 16 * kMiB;
  options.level0_slowdown_writes_trigger = 2 * kMaxBulkLoadFiles;
  options.level0_stop_writes_trigger = 3 * kMaxBulkLoadFiles;
  options.target_file_size_base = 16 * kMiB;
  const auto& supported = rocksdb::GetSupportedCompressions();
  const bool has_lz4 = std::find(supported.begin(), supported.end(), rocksdb::kLZ4Compression) != supported.end();
  options.compression = has_lz4 ? rocksdb::kLZ4Compression : rocksdb::kNoCompression;
  return options;
}

// A quarter is for decoded entries. Packed tables may take a half and key filters an eighth, and blocks what they
// leave.
std::shared_ptr<Resources> make_resources(std::size_t memory_bytes) {
  allow_many_open_files();
  // They would otherwise start at the first open, and keep the priority of that thread, which may be a restore's.
  for (const auto pool : {rocksdb::Env::LOW, rocksdb::Env::HIGH}) {
    rocksdb::Env::Default()->IncBackgroundThreadsIfNeeded(1, pool);
  }
  auto resources = std::make_shared<Resources>();
  resources->decoded = std::make_shared<DecodedBudget>();
  resources->decoded->bytes = memory_bytes / 4;
  const auto cache = rocksdb::NewLRUCache(std::max(memory_bytes - resources->decoded->bytes, 2 * kMiB),
                                          /*num_shard_bits=*/2);
  const auto packed = std::make_shared<MemoryAccount>(std::min(memory_bytes / 2, kMostPackedBytes), cache);
  resources->rocksdb = std::make_shared<RocksDbResources>(
      RocksDbResources{.block_cache = cache,
                       .packed = packed,
                       .key_filters = std::make_shared<MemoryAccount>(memory_bytes / 8, cache),
                       .spiller = std::make_shared<Spiller>(packed),
                       .monitor = std::make_shared<RocksDbMonitor>()});
  return resources;
}

}  // namespace millrace::state
