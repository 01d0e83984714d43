#include "worker/state/buffer/key_cursor.h"

#include <algorithm>
#include <functional>
#include <tuple>

namespace millrace::state {

KeyCursor::KeyCursor(BufferedStore& store, std::string_view key)
    : store_(store), key_(key), generation_(store.generation_) {}

std::unique_ptr<Cursor> KeyCursor::open(BufferedStore& store, std::string_view key, Millis from, Millis to,
                                        std::int64_t max_tail, Direction direction) {
  auto cursor = std::make_unique<KeyCursor>(store, key);
  if (from > to) return cursor;
  const std::uint64_t hash = hash_key(key);
  store.by_key_.prefetch(hash);
  if (!cursor->list_committed(from, to) || !cursor->list_written(hash, from, to)) return nullptr;
  auto& left = cursor->left_;
  left.erase(std::remove_if(left.begin(), left.end(), [&](const Listed& each) { return each.tail > max_tail; }),
             left.end());
  if (left.size() < 2) return cursor;
  const auto id_of = [](const Listed& each) { return std::tie(each.time, each.tail); };
  // Of two with one id, the written one comes first, and stays.
  std::ranges::sort(left, {},
                    [](const Listed& each) { return std::tuple(each.time, each.tail, each.written == nullptr); });
  left.erase(std::ranges::unique(left, {}, id_of).begin(), left.end());
  if (direction == Direction::kForward) std::ranges::reverse(left);
  return cursor;
}

bool KeyCursor::list_written(std::uint64_t hash, Millis from, Millis to) {
  const GroupIndex::Group group = store_.writes_by_key().find(hash);
  if (group.crowded()) return false;
  for (std::size_t member = 0; member < group.size; ++member) {
    const Entry& entry = *store_.written_[group.members[member]];
    if (entry.time >= from && entry.time <= to && entry.key == key_) left_.push_back({entry.time, entry.tail, &entry});
  }
  return true;
}

bool KeyCursor::list_committed(Millis from, Millis to) {
  constexpr std::size_t kMostBytes = std::size_t{64} << 10U;
  to = std::min(to, store_.committed_->summary().newest);
  if (from > to) return true;
  const StoreEncoding& encoding = store_.encoding_;
  ByteStore& engine = store_.committed_->engine();
  ++store_.buffered_bytes_;  // So that a commit follows, which ends the engine's scans.
  const std::uint64_t tombstones = engine.erased_keys_passed();
  bool few = true;
  const auto visit = [&](std::string_view key, std::string_view stored) {
    few = left_.size() < GroupIndex::kCrowd && stored_.size() + stored.size() <= kMostBytes;
    if (!few) return false;
    const EntryId id = encoding.parse_key(key, store_.key_scratch_);
    left_.push_back({id.time, id.tail, nullptr, stored_.size(), stored.size()});
    stored_ += stored;
    return true;
  };
  KeyRange& range = store_.range_scratch_;
  const std::uint64_t last = encoding.segment_of(to);
  for (std::uint64_t segment = encoding.segment_of(from); few && segment <= last; ++segment) {
    StoreEncoding::range_in_segment(segment, key_, from, to, range);
    engine.own_scan(range.from, range.to, Direction::kForward, std::ref(visit));
  }
  // A MergedCursor would remember where they are.
  return few && engine.erased_keys_passed() - tombstones < EmptyRanges::kWorthRemembering;
}

const Entry* KeyCursor::next() {
  while (!left_.empty()) {
    const Listed listed = left_.back();
    left_.pop_back();
    if (listed.time < store_.expired_before_) continue;
    const EntryId id{key_, listed.time, listed.tail};
    const bool unmoved = generation_ == store_.generation_;
    const Entry* cached = unmoved ? listed.written : nullptr;
    // A duplicate never changes, and decoding one costs less than finding it in a large cache.
    if (cached == nullptr && !(unmoved && store_.definition().keeps_duplicates)) cached = store_.cache_.find(id);
    if (cached != nullptr) {
      if (cached->present) return cached;
      continue;
    }
    if (!decoded_) {
      decoded_ = store_.codec_->make();
      decoded_->key = key_;
    }
    decoded_->time = id.time;
    decoded_->tail = id.tail;
    if (unmoved) {
      store_.decode(std::string_view(stored_).substr(listed.stored_at, listed.stored_size), *decoded_);
      return decoded_.get();
    }
    if (store_.read_committed(id, *decoded_)) return decoded_.get();
  }
  return nullptr;
}

}  // namespace millrace::state
