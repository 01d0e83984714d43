#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace millrace::state {

struct RocksDbResources;

// Memory for decoded entries that outlive their commit. Every open store gets an equal share.
struct DecodedBudget {
  std::size_t bytes = 0;
  std::atomic<std::size_t> stores = 0;
};

// The block cache and the memory budgets that all of a process's stores share.
class Resources {
 public:
  std::shared_ptr<DecodedBudget> decoded;
  std::shared_ptr<RocksDbResources> rocksdb;
};

std::shared_ptr<Resources> make_resources(std::size_t memory_bytes);

}  // namespace millrace::state
