#include "worker/state/buffer/merged_cursor.h"

#include <algorithm>
#include <utility>

namespace millrace::state {
namespace {

// Most scans stop early, and a new seek costs as much as about ten rows.
constexpr std::size_t kFirstRowsPerRead = 8;
constexpr std::size_t kMaxRowsPerRead = 512;
constexpr std::size_t kMaxBytesPerRead = std::size_t{256} * 1024;

}  // namespace

MergedCursor::MergedCursor(BufferedStore& store, ScanPlan plan)
    : store_(store), plan_(std::move(plan)), rows_per_read_(kFirstRowsPerRead), generation_(store.generation_) {
  if (forward()) std::reverse(plan_.ranges.begin(), plan_.ranges.end());
}

const Entry* MergedCursor::next() {
  if (generation_ != store_.generation_) {
    generation_ = store_.generation_;
    ahead_index_ = ahead_.size();
    read_up_to_.reset();
    last_written_.reset();
  }
  while (!plan_.ranges.empty()) {
    const auto found = step(plan_.ranges.back());
    if (!found) {
      plan_.ranges.pop_back();
    } else if (found->written != nullptr) {
      if (wanted(found->written->id())) return found->written;
    } else if (const Entry* entry = entry_of(found->row)) {
      return entry;
    }
  }
  return nullptr;
}

bool MergedCursor::comes_before(std::string_view left, std::string_view right) const {
  return forward() ? left < right : left > right;
}

bool MergedCursor::within(std::string_view key, std::string_view limit) const {
  return forward() ? key < limit : key >= limit;
}

bool MergedCursor::wanted(const EntryId& id) const {
  return id.time >= store_.expired_before_ && id.tail <= plan_.max_tail;
}

// Finds the nearest key that is not erased, and moves the range past it.
std::optional<MergedCursor::Found> MergedCursor::step(KeyRange& range) {
  step_began_at_ = near_end(range);
  std::uint64_t tombstones = 0;
  std::size_t known_stretches = 0;
  std::optional<Found> found;
  std::string_view key;
  while (!found && !range.empty()) {
    if (store_.empty_ranges_.skip(range, plan_.direction)) ++known_stretches;
    if (range.empty()) break;
    limit_ = store_.empty_ranges_.limit(range, plan_.direction);
    found = take_nearest(range, key);
    if (found && found->written != nullptr && !found->written->present) {
      found.reset();
      ++tombstones;
    }
  }
  // A stretch that is known already grows by whatever it touches.
  if (tombstones >= EmptyRanges::kWorthRemembering || (known_stretches > 0 && tombstones + known_stretches > 1)) {
    std::string far = found ? std::string(key) : near_end(range);
    if (found && !forward()) far.push_back('\0');
    store_.empty_ranges_.add(std::min(step_began_at_, far), std::max(step_began_at_, far));
  }
  return found;
}

// Like `step`, but only as far as `limit_`, and it also stops at the buffer's tombstones.
std::optional<MergedCursor::Found> MergedCursor::take_nearest(KeyRange& range, std::string_view& key) {
  const auto row = nearest_row(range);
  const auto* written = nearest_written(range);
  if (written == nullptr && !row) {
    near_end(range) = limit_;
    return std::nullopt;
  }
  const bool row_is_nearer = written == nullptr || (row && comes_before(row->key, written->first));
  key = row_is_nearer ? row->key : written->first;
  near_end(range) = key;
  if (forward()) range.from.push_back('\0');
  return row_is_nearer ? Found{.row = *row} : Found{.written = written->second};
}

const BufferedStore::SortedWrites::value_type* MergedCursor::nearest_written(const KeyRange& range) {
  const auto& writes = store_.sorted_writes(plan_.order);
  // A forward scan of an unchanged buffer has moved on by one entry at most, unless it has jumped.
  const bool unchanged = forward() && last_written_ && last_written_->size == writes.size();
  auto at = unchanged ? last_written_->at : writes.end();
  const auto is_passed = [&] { return at != writes.end() && at->first < range.from; };
  if (is_passed()) ++at;
  if (!unchanged || is_passed()) at = writes.lower_bound(forward() ? range.from : range.to);
  last_written_ = {at, writes.size()};
  if (at == (forward() ? writes.end() : writes.begin())) return nullptr;
  if (!forward()) --at;
  return within(at->first, limit_) ? &*at : nullptr;
}

std::optional<MergedCursor::EngineRow> MergedCursor::nearest_row(const KeyRange& range) {
  while (true) {
    for (; ahead_index_ < ahead_.size(); ++ahead_index_) {
      const auto [key_size, stored_size] = ahead_[ahead_index_];
      const auto bytes = std::string_view(ahead_bytes_).substr(ahead_offset_, key_size + stored_size);
      const EngineRow row{bytes.substr(0, key_size), bytes.substr(key_size)};
      const bool passed = forward() ? row.key < range.from : row.key >= range.to;
      if (!passed) return within(row.key, limit_) ? std::optional(row) : std::nullopt;
      ahead_offset_ += bytes.size();
    }
    if (read_up_to_ && !comes_before(*read_up_to_, limit_)) return std::nullopt;
    read_ahead(range);
  }
}

void MergedCursor::read_ahead(const KeyRange& range) {
  ahead_bytes_.clear();
  ahead_.clear();
  ahead_index_ = ahead_offset_ = 0;
  read_up_to_.reset();
  ByteStore& engine = store_.committed_->engine();
  ++store_.buffered_bytes_;  // So that a commit follows, which ends the engine's scans.
  const std::string& near = forward() ? range.from : range.to;
  std::uint64_t tombstones = engine.erased_keys_passed();
  // `far` is a bound of a range, as `near` is.
  const auto note_tombstones = [&](std::string_view far, bool is_row) {
    const auto before = std::exchange(tombstones, engine.erased_keys_passed());
    if (tombstones - before < EmptyRanges::kWorthRemembering) return;
    std::string from = near;
    if (!ahead_.empty()) {
      from = ahead_bytes_.substr(ahead_bytes_.size() - ahead_.back().key - ahead_.back().stored, ahead_.back().key);
      if (forward()) from.push_back('\0');
    }
    remember_empty(from, is_row && !forward() ? std::string(far) + '\0' : std::string(far));
  };
  bool room = true;
  const auto visit = [&](std::string_view key, std::string_view stored) {
    note_tombstones(key, true);
    ahead_bytes_.append(key).append(stored);
    ahead_.push_back({key.size(), stored.size()});
    room = ahead_.size() < rows_per_read_ && ahead_bytes_.size() < kMaxBytesPerRead;
    return room;
  };
  engine.own_scan(forward() ? near : limit_, forward() ? limit_ : near, plan_.direction, std::ref(visit));
  if (room) {
    note_tombstones(limit_, false);
    read_up_to_ = limit_;
  } else {
    rows_per_read_ = std::min(rows_per_read_ * 4, kMaxRowsPerRead);
  }
}

// The engine has nothing between these bounds, but the buffer may.
void MergedCursor::remember_empty(std::string_view near, std::string_view far) {
  std::string from(std::min(near, far));
  const std::string_view to = std::max(near, far);
  const auto& writes = store_.sorted_writes(plan_.order);
  std::size_t parts = 0;
  for (auto at = writes.lower_bound(from); at != writes.end() && at->first < to; ++at) {
    if (!at->second->present) continue;
    store_.empty_ranges_.add(std::exchange(from, std::string(at->first) + '\0'), std::string(at->first));
    if (++parts == EmptyRanges::kMaxRanges / 4) return;
  }
  store_.empty_ranges_.add(std::move(from), std::string(to));
}

const Entry* MergedCursor::entry_of(const EngineRow& row) {
  const EntryId id = store_.encoding_.parse_key(row.key, key_scratch_);
  if (!wanted(id)) return nullptr;
  if (const Entry* cached = store_.cache_.find(id); cached != nullptr && cached->present) return cached;
  if (!decoded_) decoded_ = store_.codec_->make();
  decoded_->key = id.key;
  decoded_->time = id.time;
  decoded_->tail = id.tail;
  if (plan_.order == Order::kByTime) return store_.read_committed(id, *decoded_) ? decoded_.get() : nullptr;
  store_.decode(row.stored, *decoded_);
  return decoded_.get();
}

}  // namespace millrace::state
