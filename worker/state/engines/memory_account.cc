#include "worker/state/engines/memory_account.h"

#include <rocksdb/write_buffer_manager.h>

#include <utility>

namespace millrace::state {

// A manager with no size of its own only counts, and reserves as much in the cache.
MemoryAccount::MemoryAccount(std::size_t limit, std::shared_ptr<rocksdb::Cache> block_cache)
    : limit_(limit), reservations_(std::make_unique<rocksdb::WriteBufferManager>(0, std::move(block_cache))) {}

MemoryAccount::~MemoryAccount() = default;

std::size_t MemoryAccount::used() const { return reservations_->memory_usage(); }

void MemoryCharge::set(std::size_t bytes) {
  if (bytes > bytes_) account_->reservations_->ReserveMem(bytes - bytes_);
  if (bytes < bytes_) account_->reservations_->FreeMem(bytes_ - bytes);
  bytes_ = bytes;
}

}  // namespace millrace::state
