#pragma once

#include <absl/hash/hash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace millrace::state {

// Differs from one process to the next, so it is never stored. Filters use all of its bits, so they are mixed once
// more.
inline std::uint64_t hash_key(std::string_view key) {
  const std::uint64_t hash = absl::HashOf(key);
  return (hash ^ (hash >> 32U)) * 0x9e3779b97f4a7c15;
}

// Finds numbers by a hash, in 8 bytes each. It holds no keys: the caller knows what a number stands for, and compares.
// Half of the hash is kept, so a miss reads one cache line, and growing reads no key. Nothing is ever removed.
class HashIndex {
 public:
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t bytes() const { return slots_.size() * sizeof(Slot); }

  void prefetch(std::uint64_t hash) const {
    if (size_ > 0) __builtin_prefetch(&slots_[home(tag_of(hash))]);
  }

  // The first number with that hash for which `matches` is true, or null.
  template <typename Matches>
  const std::uint32_t* find(std::uint64_t hash, const Matches& matches) const {
    if (size_ == 0) return nullptr;
    const Slot& slot = slots_[probe(tag_of(hash), matches)];
    return slot.tag == 0 ? nullptr : &slot.number;
  }
  template <typename Matches>
  std::uint32_t* find(std::uint64_t hash, const Matches& matches) {
    return const_cast<std::uint32_t*>(std::as_const(*this).find(hash, matches));
  }

  void add(std::uint64_t hash, std::uint32_t number) {
    if (size_ * 4 >= slots_.size() * 3) reserve(size_ + 1);
    place({tag_of(hash), number});
    ++size_;
  }

  void reserve(std::size_t size) {
    constexpr std::size_t kFewestSlots = 8;
    if (size * 4 <= slots_.size() * 3) return;
    const std::size_t slots = std::bit_ceil(std::max(kFewestSlots, ((size * 4) + 2) / 3));
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots))) {
      if (slot.tag != 0) place(slot);
    }
  }

 private:
  struct Slot {
    std::uint32_t tag = 0;  // Zero if it is empty.
    std::uint32_t number = 0;
  };

  static std::uint32_t tag_of(std::uint64_t hash) { return static_cast<std::uint32_t>(hash >> 32U) | 1U; }
  // Slots lie roughly in the order of their tags, so growing writes memory in order.
  [[nodiscard]] std::size_t home(std::uint32_t tag) const { return (std::uint64_t{tag} * slots_.size()) >> 32U; }

  template <typename Matches>
  [[nodiscard]] std::size_t probe(std::uint32_t tag, const Matches& matches) const {
    std::size_t at = home(tag);
    while (slots_[at].tag != 0 && (slots_[at].tag != tag || !matches(slots_[at].number))) {
      at = (at + 1) & (slots_.size() - 1);
    }
    return at;
  }

  void place(Slot slot) {
    slots_[probe(slot.tag, [](std::uint32_t /*number*/) { return false; })] = slot;
  }

  std::vector<Slot> slots_;  // A power of two.
  std::size_t size_ = 0;
};

// Several numbers for each hash, such as the entries that share a record key. It gives up on a hash that has many, so
// that no lookup is slow; the caller then needs an ordered index. Two keys may share a group.
class GroupIndex {
 public:
  static constexpr std::size_t kCrowd = 16;

  struct Group {
    std::array<std::uint32_t, kCrowd> members;
    std::size_t size = 0;
    // Then some members may be missing.
    [[nodiscard]] bool crowded() const { return size == kCrowd; }
  };

  [[nodiscard]] std::size_t bytes() const { return index_.bytes(); }
  void prefetch(std::uint64_t hash) const { index_.prefetch(hash); }
  void reserve(std::size_t size) { index_.reserve(size); }

  // It takes the place of a member for which `replaces` is true, if there is one.
  template <typename Replaces>
  void add(std::uint64_t hash, std::uint32_t number, const Replaces& replaces) {
    std::size_t size = 0;
    std::uint32_t* const found =
        index_.find(hash, [&](std::uint32_t member) { return ++size == kCrowd || replaces(member); });
    if (found == nullptr) {
      index_.add(hash, number);
    } else {
      *found = number;  // The last of a crowd is of no use either.
    }
  }

  [[nodiscard]] Group find(std::uint64_t hash) const {
    Group group;
    index_.find(hash, [&](std::uint32_t member) {
      group.members[group.size++] = member;
      return group.crowded();
    });
    return group;
  }

 private:
  HashIndex index_;
};

}  // namespace millrace::state
