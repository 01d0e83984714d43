#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace rocksdb {
class Cache;
class WriteBufferManager;
}  // namespace rocksdb

namespace millrace::state {

class RocksDbMonitor;

// Memory for decoded entries that outlive their commit. Every open store gets an equal share.
struct DecodedBudget {
  std::size_t bytes = 0;
  std::atomic<std::size_t> stores = 0;
};

// The block cache and the memory budgets that all of a process's stores share.
class Resources {
 public:
  std::shared_ptr<rocksdb::Cache> block_cache;  // Indexes, filters and memtables are charged to it too.
  std::shared_ptr<rocksdb::WriteBufferManager> memtables;
  std::shared_ptr<DecodedBudget> decoded;
  std::shared_ptr<RocksDbMonitor> monitor;
  // How many more stores may filter their memtables. Each filter takes a hundredth of the memtables' budget.
  std::shared_ptr<std::atomic<int>> spare_filters = std::make_shared<std::atomic<int>>(16);
};

std::shared_ptr<Resources> make_resources(std::size_t memory_bytes);

}  // namespace millrace::state
