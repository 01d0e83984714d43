#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "worker/state/buffer/store.h"

namespace millrace::state {

// Owns a store's decoded entries, written or not, and knows which were used longest ago. Entries keep their addresses.
class EntryCache {
 public:
  static std::size_t hash_of(const EntryId& id) { return absl::HashOf(id.key, id.time, id.tail); }

  [[nodiscard]] Entry* find(const EntryId& id) { return find(id, hash_of(id)); }
  [[nodiscard]] Entry* find(const EntryId& id, std::size_t hash) {
    const auto found = entries_.find(Wanted{id, hash});
    if (found == entries_.end()) return nullptr;
    reused_ += is_in_use(*found->entry) ? 0 : 1;
    return found->entry.get();
  }

  // Only the first use in a commit reorders anything.
  void touch(Entry& entry) {
    if (entry.used_in != commit_) move_to_newest(entry);
  }

  Entry& add(std::unique_ptr<Entry> entry, std::size_t hash);
  void erase(Entry& entry);
  // `bytes` is the entry's size without its key. Returns by how much the cache grew.
  std::size_t set_bytes(Entry& entry, std::size_t bytes);

  // Call as a commit begins. Entries that are used from then on are in use until the next one.
  void begin_period() { ++commit_; }
  [[nodiscard]] bool is_in_use(const Entry& entry) const { return entry.used_in == commit_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  // Ends a commit: drops entries not in use until the rest fit in `max_bytes`, and the oldest while they are expired.
  // It keeps as little as a sixteenth of that while hardly any entry is used again in a later commit.
  // Returns the latest time among those that it dropped, or kEarliest.
  Millis trim(std::size_t max_bytes, Millis expired_before);
  void clear() { *this = EntryCache(); }

 private:
  // With its hash beside it, the table can move an entry without reading it.
  struct Owned {
    std::size_t hash;
    std::unique_ptr<Entry> entry;
  };
  struct Wanted {
    const EntryId& id;
    std::size_t hash;
  };

  // An entry that is in hand is found by its address, which spares a look at the others.
  struct Hash {
    using is_transparent = void;
    std::size_t operator()(const Wanted& wanted) const { return wanted.hash; }
    std::size_t operator()(const Owned& owned) const { return owned.hash; }
    std::size_t operator()(const Entry* entry) const { return entry->hash; }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const Owned& owned, const Wanted& wanted) const {
      return owned.hash == wanted.hash && owned.entry->id() == wanted.id;
    }
    bool operator()(const Owned& owned, const Owned& other) const { return owned.entry == other.entry; }
    bool operator()(const Owned& owned, const Entry* other) const { return owned.entry.get() == other; }
  };

  std::size_t worth_keeping(std::size_t max_bytes);
  void move_to_newest(Entry& entry);
  void link(Entry& entry);
  void unlink(Entry& entry);

  absl::flat_hash_set<Owned, Hash, Equal> entries_;
  Entry* oldest_ = nullptr;
  Entry* newest_ = nullptr;
  std::size_t bytes_ = 0;
  std::uint32_t commit_ = 0;
  // Since the cache was last found full: entries that were added, and lookups that found one of an earlier commit.
  std::size_t added_ = 0;
  std::size_t reused_ = 0;
  unsigned halvings_ = 0;  // Of the limit.
};

}  // namespace millrace::state
