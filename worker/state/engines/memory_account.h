#pragma once

#include <cstddef>
#include <memory>

namespace rocksdb {
class Cache;
class WriteBufferManager;
}  // namespace rocksdb

namespace millrace::state {

// Counts memory that the block cache gives up for another use. Its users keep to the limit. Threads may share it.
class MemoryAccount {
 public:
  MemoryAccount(std::size_t limit, std::shared_ptr<rocksdb::Cache> block_cache);
  MemoryAccount(const MemoryAccount&) = delete;
  MemoryAccount& operator=(const MemoryAccount&) = delete;
  ~MemoryAccount();

  [[nodiscard]] std::size_t limit() const { return limit_; }
  [[nodiscard]] std::size_t used() const;

 private:
  friend class MemoryCharge;

  std::size_t limit_;
  std::unique_ptr<rocksdb::WriteBufferManager> reservations_;
};

// One user's part of an account, until it is destroyed.
class MemoryCharge {
 public:
  explicit MemoryCharge(std::shared_ptr<MemoryAccount> account) : account_(std::move(account)) {}
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge() { set(0); }

  [[nodiscard]] const MemoryAccount& account() const { return *account_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  void set(std::size_t bytes);

 private:
  std::shared_ptr<MemoryAccount> account_;
  std::size_t bytes_ = 0;
};

}  // namespace millrace::state
