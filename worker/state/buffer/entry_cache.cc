#include "worker/state/buffer/entry_cache.h"

#include <algorithm>
#include <utility>

namespace millrace::state {

Entry& EntryCache::add(std::unique_ptr<Entry> entry, std::size_t hash) {
  Entry& added = *entry;
  added.hash = hash;
  entries_.insert(Owned{hash, std::move(entry)});
  ++added_;
  link(added);
  return added;
}

void EntryCache::erase(Entry& entry) {
  unlink(entry);
  bytes_ -= entry.bytes;
  entries_.erase(entries_.find(&std::as_const(entry)));
}

std::size_t EntryCache::set_bytes(Entry& entry, std::size_t bytes) {
  constexpr std::size_t kOverhead = 32;  // The allocator's and the hash table's.
  const std::size_t before = entry.bytes;
  entry.bytes = static_cast<std::uint32_t>(std::min<std::size_t>(bytes + entry.key.size() + kOverhead, UINT32_MAX));
  bytes_ = bytes_ - before + entry.bytes;
  return entry.bytes > before ? entry.bytes - before : 0;
}

// Entries that are never used again only push the table, and the memory for new entries, out of the processor's cache.
// If the keys in use would fit in `max_bytes`, a sixteenth of it still finds one in 16, and so grows again.
std::size_t EntryCache::worth_keeping(std::size_t max_bytes) {
  constexpr unsigned kMostHalvings = 4;
  if (bytes_ > max_bytes >> halvings_ && added_ > 0) {
    const bool pays = reused_ << (kMostHalvings + 1) >= added_;
    halvings_ = pays ? std::max(halvings_, 1U) - 1 : std::min(halvings_ + 1, kMostHalvings);
    added_ = reused_ = 0;
  }
  return max_bytes >> halvings_;
}

Millis EntryCache::trim(std::size_t max_bytes, Millis expired_before) {
  constexpr std::size_t kAhead = 8;
  constexpr std::size_t kCacheLine = 64;
  max_bytes = worth_keeping(max_bytes);
  Millis latest_dropped = kEarliest;
  const Entry* coming = oldest_;
  for (std::size_t lead = 0; oldest_ != nullptr && !is_in_use(*oldest_); --lead) {
    if (bytes_ <= max_bytes && oldest_->time >= expired_before) break;
    // These have long left the processor's cache, and so have their places in the table.
    for (; lead < kAhead && coming != nullptr; ++lead, coming = coming->newer) {
      entries_.prefetch(coming);
      __builtin_prefetch(coming);
      __builtin_prefetch(reinterpret_cast<const char*>(coming) + (2 * kCacheLine));
    }
    latest_dropped = std::max(latest_dropped, oldest_->time);
    erase(*oldest_);
  }
  // The table does not shrink by itself after a burst.
  constexpr std::size_t kSlack = 16;
  if (entries_.capacity() > kSlack * (entries_.size() + kSlack)) entries_.rehash(0);
  return latest_dropped;
}

void EntryCache::move_to_newest(Entry& entry) {
  unlink(entry);
  link(entry);
}

void EntryCache::link(Entry& entry) {
  entry.used_in = commit_;
  entry.older = newest_;
  entry.newer = nullptr;
  (newest_ != nullptr ? newest_->newer : oldest_) = &entry;
  newest_ = &entry;
}

void EntryCache::unlink(Entry& entry) {
  (entry.older != nullptr ? entry.older->newer : oldest_) = entry.newer;
  (entry.newer != nullptr ? entry.newer->older : newest_) = entry.older;
}

}  // namespace millrace::state
