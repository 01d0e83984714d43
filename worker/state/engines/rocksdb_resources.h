#pragma once

#include <memory>

#include "worker/state/engines/memory_account.h"
#include "worker/state/engines/spiller.h"

namespace millrace::state {

class RocksDbMonitor;

// How many files a bulk load may pile up uncompacted. Spills wait only well beyond that.
inline constexpr int kMaxBulkLoadFiles = 96;

// What all of a process's databases share.
struct RocksDbResources {
  std::shared_ptr<rocksdb::Cache> block_cache;  // The files' indexes and filters are in it, and both accounts too.
  std::shared_ptr<MemoryAccount> packed;
  std::shared_ptr<MemoryAccount> key_filters;
  std::shared_ptr<Spiller> spiller;
  std::shared_ptr<RocksDbMonitor> monitor;
  bool compacts = true;  // A process that only reads its databases through once is quicker without.
};

}  // namespace millrace::state
