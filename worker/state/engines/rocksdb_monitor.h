#pragma once

#include <rocksdb/listener.h>

#include <atomic>
#include <set>

#include "common/base/guarded.h"
#include "worker/state/engines/usage.h"

namespace millrace::state {

// Watches databases from outside. RocksDB's own Statistics would add work to every read and write.
class RocksDbMonitor final : public rocksdb::EventListener {
 public:
  // A database must be removed before it closes.
  void add(rocksdb::DB& database) { open_.lock()->insert(&database); }
  void remove(rocksdb::DB& database) { open_.lock()->erase(&database); }

  void count_spill(std::uint64_t file_bytes) { flushed_bytes_ += file_bytes; }

  // All but the memory.
  [[nodiscard]] Usage usage() const;

  void OnTableFileCreated(const rocksdb::TableFileCreationInfo& file) override;
  [[nodiscard]] const char* Name() const override { return "MillraceMonitor"; }

 private:
  Guarded<std::set<rocksdb::DB*>> open_;
  std::atomic<std::uint64_t> flushed_bytes_ = 0;
  std::atomic<std::uint64_t> compacted_bytes_ = 0;
};

}  // namespace millrace::state
