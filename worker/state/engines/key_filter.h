#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "worker/state/engines/memory_account.h"

namespace millrace::state {

// A Bloom filter that grows, over hashes from `hash_key`. It is wrong about at most one absent key in 25, and usually
// one in 100. Each part is as large as all before it, and a lookup reads one cache line of each.
class KeyFilter {
 public:
  explicit KeyFilter(std::shared_ptr<MemoryAccount> account) : charge_(std::move(account)) {}

  // Roughly how many different hashes it was given.
  [[nodiscard]] std::size_t size() const { return size_; }

  void prefetch(std::uint64_t hash) const {
    for (const Part& part : parts_) __builtin_prefetch(&part[block_of(hash, part)]);
  }
  [[nodiscard]] bool may_contain(std::uint64_t hash) const;

  // If it has to grow, it makes room for at least `room` more. Returns false if it has all the parts that it may have,
  // or the account is full. It then lacks some of `hashes`, and must not be used again.
  [[nodiscard]] bool add(std::span<const std::uint64_t> hashes, std::size_t room);

 private:
  // A hash sets one bit in each word of one block.
  struct alignas(32) Block {
    std::array<std::uint32_t, 8> words{};
  };
  using Part = std::vector<Block>;

  static std::size_t block_of(std::uint64_t hash, const Part& part) { return ((hash >> 32U) * part.size()) >> 32U; }
  static Block bits_of(std::uint64_t hash);
  [[nodiscard]] bool has(std::uint64_t hash, const Block& bits) const;
  bool grow(std::size_t room);

  std::vector<Part> parts_;  // Only the last has room.
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
  MemoryCharge charge_;
};

}  // namespace millrace::state
