#include "worker/state/engines/key_filter.h"

#include <algorithm>

namespace millrace::state {
namespace {

constexpr std::size_t kKeysPerBlock = 21;  // 12 bits each.
constexpr std::size_t kFewestBlocks = 16;
constexpr std::size_t kMostParts = 8;

}  // namespace

KeyFilter::Block KeyFilter::bits_of(std::uint64_t hash) {
  constexpr unsigned kBitsPerChoice = 5;
  // The high half chose the block.
  std::uint64_t choices = (hash ^ (hash >> 29U)) * 0xbf58476d1ce4e5b9;
  Block bits;
#pragma GCC unroll 8
  for (std::uint32_t& word : bits.words) {
    word = 1U << (choices >> (64 - kBitsPerChoice));
    choices <<= kBitsPerChoice;
  }
  return bits;
}

bool KeyFilter::has(std::uint64_t hash, const Block& bits) const {
  return std::ranges::any_of(parts_, [&](const Part& part) {
    const Block& block = part[block_of(hash, part)];
    std::uint32_t missing = 0;
    for (std::size_t i = 0; i < bits.words.size(); ++i) missing |= bits.words[i] & ~block.words[i];
    return missing == 0;
  });
}

bool KeyFilter::may_contain(std::uint64_t hash) const { return size_ > 0 && has(hash, bits_of(hash)); }

bool KeyFilter::add(std::span<const std::uint64_t> hashes, std::size_t room) {
  constexpr std::size_t kAhead = 8;
  for (std::size_t at = 0; at < hashes.size(); ++at) {
    if (at + kAhead < hashes.size()) prefetch(hashes[at + kAhead]);
    const Block bits = bits_of(hashes[at]);
    if (has(hashes[at], bits)) continue;
    if (size_ == capacity_ && !grow(room)) return false;
    Block& block = parts_.back()[block_of(hashes[at], parts_.back())];
    for (std::size_t i = 0; i < bits.words.size(); ++i) block.words[i] |= bits.words[i];
    ++size_;
  }
  return true;
}

bool KeyFilter::grow(std::size_t room) {
  const std::size_t blocks = std::max(kFewestBlocks, (std::max(room, capacity_) / kKeysPerBlock) + 1);
  const std::size_t bytes = blocks * sizeof(Block);
  if (parts_.size() == kMostParts || charge_.account().used() + bytes > charge_.account().limit()) return false;
  charge_.set(charge_.bytes() + bytes);
  parts_.emplace_back(blocks);
  capacity_ += blocks * kKeysPerBlock;
  return true;
}

}  // namespace millrace::state
