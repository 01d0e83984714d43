#include "worker/state/buffer/entry_cache.h"

#include <algorithm>
#include <utility>

namespace millrace::state {

Entry& EntryCache::add(std::unique_ptr<Entry> entry) {
  entry->hash = hash_of(entry->id());
  Entry& added = **entries_.insert(std::move(entry)).first;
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

Millis EntryCache::trim(std::size_t max_bytes, Millis expired_before) {
  Millis latest_dropped = kEarliest;
  while (oldest_ != nullptr && !is_in_use(*oldest_) && (bytes_ > max_bytes || oldest_->time < expired_before)) {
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
