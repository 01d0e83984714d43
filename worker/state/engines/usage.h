#pragma once

#include <cstdint>

namespace millrace::state {

class Resources;

// Of all the RocksDB databases that share one Resources.
struct Usage {
  std::uint64_t cache_bytes = 0;  // Blocks, indexes, filters, and what memtables have reserved.
  std::uint64_t cache_capacity_bytes = 0;
  std::uint64_t memtable_bytes = 0;

  // Of those that are open.
  std::uint64_t file_bytes = 0;
  std::uint64_t pending_compaction_bytes = 0;
  std::uint64_t stalled_databases = 0;  // RocksDB slows or stops their writes.

  // Written so far, by closed ones too.
  std::uint64_t flushed_bytes = 0;
  std::uint64_t compacted_bytes = 0;
};

// Any thread may call it. It takes each database's mutex for a moment.
Usage usage_of(const Resources& resources);

}  // namespace millrace::state
