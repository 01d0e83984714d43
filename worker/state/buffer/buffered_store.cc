#include "worker/state/buffer/buffered_store.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <typeinfo>
#include <utility>

#include "worker/state/buffer/key_cursor.h"
#include "worker/state/buffer/merged_cursor.h"

namespace millrace::state {
namespace {

// A KeyCursor that gives up has read for nothing, so a store with many entries for each key seldom tries one.
constexpr int kScansAfterACrowd = 32;

// Unlike `clear`, this frees the memory: hundreds of idle stores must not each keep their largest commit's.
template <typename Container>
void release_memory(Container& container) {
  Container().swap(container);
}

// A commit's entries have mostly left the processor's cache, so this fetches them a little ahead of their turn.
template <typename Visit>
void for_each_entry(const std::vector<Entry*>& entries, const Visit& visit) {
  constexpr std::size_t kAhead = 8;
  constexpr std::size_t kCacheLine = 64;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const char* const coming = reinterpret_cast<const char*>(entries[std::min(index + kAhead, entries.size() - 1)]);
    for (std::size_t at = 0; at < sizeof(Entry) + kCacheLine; at += kCacheLine) __builtin_prefetch(coming + at);
    visit(*entries[index], index);
  }
}

}  // namespace

BufferedStore::BufferedStore(std::shared_ptr<CommittedStore> committed, std::shared_ptr<DecodedBudget> budget,
                             std::size_t& buffered_bytes)
    : committed_(std::move(committed)),
      encoding_(committed_->encoding()),
      budget_(std::move(budget)),
      buffered_bytes_(buffered_bytes) {
  if (encoding_.schema().caches_ids_by_key) {
    const auto scan_all = [this](std::string_view key) {
      return scan_segments(key, kEarliest, kLatest, kLatest, Direction::kForward);
    };
    session_lists_.emplace(*this, scan_all, buffered_bytes_);
  }
  ++budget_->stores;
  reset();
}

BufferedStore::~BufferedStore() {
  --budget_->stores;
  committed_->close();
}

void BufferedStore::bind(std::unique_ptr<EntryCodec> codec) {
  const EntryCodec* const before = codec_.get();
  const EntryCodec* const now = codec.get();
  if (before != nullptr && typeid(*before) != typeid(*now)) {
    throw std::logic_error("store '" + definition().name + "' is used with two types of value; use one throughout");
  }
  codec_ = std::move(codec);
}

Entry& BufferedStore::find(const EntryId& id, bool load) {
  const std::size_t hash = EntryCache::hash_of(id);
  Entry* const cached = id.time < expired_before_ ? nullptr : cache_.find(id, hash);
  if (cached == nullptr) return create(id, hash, load);
  cache_.touch(*cached);
  return *cached;
}

Entry& BufferedStore::create(const EntryId& id, std::size_t hash, bool load) {
  auto entry = codec_->make();
  entry->key.append(id.key);
  entry->time = id.time;
  entry->tail = id.tail;
  if (id.time < expired_before_) {
    entry->expired = true;
    buffered_bytes_ += codec_->footprint(*entry) + id.key.size();
    return *expired_.emplace_back(std::move(entry));
  }
  if (encoding_.timed() && id.time > all_cached_after_) {
    entry->in_engine = Entry::InEngine::kNo;
  } else if (load) {
    entry->in_engine = read_committed(id, *entry) ? Entry::InEngine::kYes : Entry::InEngine::kNo;
  }
  Entry& added = cache_.add(std::move(entry), hash);
  // Entries are evicted only at commits, so those that are only read count towards the next commit too.
  update_size(added);
  return added;
}

bool BufferedStore::read_committed(const EntryId& id, Entry& entry) {
  if (!committed_->engine().get(engine_key(Order::kByKey, id), value_scratch_)) return false;
  decode(value_scratch_, entry);
  return true;
}

void BufferedStore::decode(std::string_view stored, Entry& entry) {
  codec_->decode(value_of(stored), entry);
  entry.timestamp = timestamp_of(stored);
  entry.present = entry.was_present = true;
}

void BufferedStore::update_size(Entry& entry) { buffered_bytes_ += cache_.set_bytes(entry, codec_->footprint(entry)); }

void BufferedStore::wrote(Entry& entry) {
  if (entry.expired) return;
  wrote_since_logged_ = true;
  if (!entry.present || !entry.was_present) track_presence(entry);
  entry.was_present = entry.present;
  ++entry.writes;
  if ((entry.writes & (entry.writes - 1)) != 0) return;  // std::has_single_bit would be a call.
  update_size(entry);
  if (entry.writes > 1) return;
  cache_.touch(entry);
  written_.push_back(&entry);
  buffered_bytes_ += entry.bytes;  // For the encoded copies that the commit makes.
  if (encoding_.timed() && entry.time > newest_) {
    newest_ = entry.time;
    expired_before_ = encoding_.expired_before(newest_);
  }
}

void BufferedStore::track_presence(const Entry& entry) {
  if (session_lists_) session_lists_->update(entry);
  if (!entry.present || empty_ranges_.empty()) return;
  empty_ranges_.remove(engine_key(Order::kByKey, entry.id()));
  if (encoding_.indexed()) empty_ranges_.remove(engine_key(Order::kByTime, entry.id()));
}

std::int32_t BufferedStore::next_sequence() {
  if (!definition().keeps_duplicates) return 0;
  sequence_ = sequence_ == std::numeric_limits<std::int32_t>::max() ? 0 : sequence_ + 1;
  return sequence_;
}

std::unique_ptr<Cursor> BufferedStore::scan_keys(std::string_view from, std::optional<std::string_view> to,
                                                 Direction direction) {
  ScanPlan plan{.direction = direction};
  plan.ranges.push_back(StoreEncoding::range_of_keys(from, to));
  return std::make_unique<MergedCursor>(*this, std::move(plan));
}

std::unique_ptr<Cursor> BufferedStore::scan_keys_at(Millis time, std::string_view from, std::string_view to) {
  ScanPlan plan{.ranges =
                    encoding_.ranges_of_entries({from, time, kEarliest}, EntryId{to, time, kEarliest}, time, time)};
  return std::make_unique<MergedCursor>(*this, std::move(plan));
}

std::unique_ptr<Cursor> BufferedStore::scan_key(std::string_view key, Millis from, Millis to, std::int64_t max_tail,
                                                Direction direction) {
  auto listed =
      session_lists_ ? session_lists_->scan(key, std::max(from, expired_before_), to, max_tail, direction) : nullptr;
  return listed ? std::move(listed) : scan_segments(key, from, to, max_tail, direction);
}

std::unique_ptr<Cursor> BufferedStore::scan_segments(std::string_view key, Millis from, Millis to,
                                                     std::int64_t max_tail, Direction direction) {
  from = std::max(from, expired_before_);
  to = std::min(to, newest_);
  if (crowded_scans_ > 0) {
    --crowded_scans_;
  } else if (encoding_.timed()) {
    if (auto listed = KeyCursor::open(*this, key, from, to, max_tail, direction)) return listed;
    crowded_scans_ = kScansAfterACrowd;
  }
  ScanPlan plan{.ranges = encoding_.ranges_of_entries({key, from, kEarliest}, EntryId{key, to, kLatest}, from, to),
                .direction = direction,
                .max_tail = max_tail};
  return std::make_unique<MergedCursor>(*this, std::move(plan));
}

std::unique_ptr<Cursor> BufferedStore::scan_times(Millis from, Millis to, Direction direction) {
  if (!encoding_.indexed()) throw std::logic_error("store '" + definition().name + "' is not indexed by time");
  ScanPlan plan{.order = Order::kByTime, .direction = direction};
  plan.ranges.push_back(StoreEncoding::range_of_times(std::max(from, expired_before_), to));
  return std::make_unique<MergedCursor>(*this, std::move(plan));
}

std::unique_ptr<Cursor> BufferedStore::scan_around(Millis from, Millis to, Direction direction) {
  ScanPlan plan{.ranges = encoding_.ranges_of_entries({"", kEarliest, kEarliest}, std::nullopt,
                                                      std::max(from, expired_before_), std::min(to, newest_)),
                .direction = direction};
  return std::make_unique<MergedCursor>(*this, std::move(plan));
}

std::string_view BufferedStore::engine_key(Order order, const EntryId& id) {
  key_scratch_.clear();
  encoding_.append_key(order, id, key_scratch_);
  return key_scratch_;
}

const BufferedStore::SortedWrites& BufferedStore::sorted_writes(Order order) {
  LazilySorted& sorted = sorted_[static_cast<std::size_t>(order)];
  for (; sorted.covered < written_.size(); ++sorted.covered) {
    Entry* const entry = written_[sorted.covered];
    const std::string_view key = engine_key(order, entry->id());
    auto* const kept = static_cast<char*>(sorted_keys_.allocate(key.size(), 1));
    sorted.entries.emplace(std::string_view(kept, key.copy(kept, key.size())), entry);
  }
  return sorted.entries;
}

const GroupIndex& BufferedStore::writes_by_key() {
  if (by_key_covers_ == 0 && !written_.empty()) by_key_.reserve(last_sealed_);
  for (; by_key_covers_ < written_.size(); ++by_key_covers_) {
    by_key_.add(hash_key(written_[by_key_covers_]->key), static_cast<std::uint32_t>(by_key_covers_),
                [](std::uint32_t /*member*/) { return false; });
  }
  return by_key_;
}

// Whether it was created and deleted within one commit, as most of a growing session's entries are, and so needs no
// tombstone. One with the newest time gets a tombstone anyway, since a restore works out expiry from that time.
bool BufferedStore::is_transient(const Entry& entry) const {
  return !entry.present && entry.in_engine == Entry::InEngine::kNo && !(encoding_.timed() && entry.time == newest_);
}

// `log` is given each entry and its encoded value.
template <typename Log>
Batch BufferedStore::encode_writes(const Log& log) {
  constexpr std::size_t kSample = 16;
  Batch batch(encoding_, {committed_->summary().position, newest_, sequence_});
  for_each_entry(written_, [&](const Entry& entry, std::size_t index) {
    // It is sized once. Doubling would leave as much again in freed pages, which stay resident for a while.
    if (index == kSample) {
      batch.reserve(written_.size(), std::min(batch.bytes() * written_.size() / kSample * 9 / 8, buffered_bytes_));
    }
    value_scratch_.clear();
    if (entry.present) codec_->encode(entry, value_scratch_);
    const NullableBytes value = entry.present ? NullableBytes(value_scratch_) : std::nullopt;
    batch.add(entry.id(), value, entry.timestamp, entry.in_engine);
    log(entry, value);
  });
  return batch;
}

void BufferedStore::write_changelog(std::size_t store, ChangelogWriter& writer) {
  const bool logged = definition().logged;
  logged_ = encode_writes([&](const Entry& entry, NullableBytes value) {
    if (!logged || is_transient(entry)) return;
    writer.write(store, {encoding_.changelog_key(entry.id(), key_scratch_), value, entry.timestamp});
  });
  wrote_since_logged_ = false;
}

Batch BufferedStore::seal() {
  if (logged_ && wrote_since_logged_) {
    throw std::logic_error("store '" + definition().name + "' was written in the middle of a commit");
  }
  Batch batch = logged_ ? *std::exchange(logged_, std::nullopt) : encode_writes([](const Entry&, NullableBytes) {});
  for_each_entry(written_, [&](Entry& entry, std::size_t /*index*/) {
    if (entry.writes > 1) update_size(entry);
    entry.writes = 0;
    // No later batch reaches the engine before this one.
    entry.in_engine = entry.present ? Entry::InEngine::kYes : Entry::InEngine::kNo;
    if (!entry.present) sealed_erasures_.push_back(&entry);
  });
  last_sealed_ = sealed_ = written_.size();
  cache_.begin_period();
  release_memory(expired_);
  if (committed_->engine().wants_sorted_writes()) batch.sort();
  return batch;
}

void BufferedStore::finish_commit() {
  written_ = std::vector(written_.begin() + static_cast<std::ptrdiff_t>(std::exchange(sealed_, 0)), written_.end());
  // Sessions and queues erase an entry for each that they add, and those would crowd out the live ones.
  for_each_entry(std::exchange(sealed_erasures_, {}), [&](Entry& entry, std::size_t /*index*/) {
    if (!cache_.is_in_use(entry)) cache_.erase(entry);
  });
  forget_scans();
  const std::size_t share = budget_->bytes / budget_->stores / (session_lists_ ? 2 : 1);
  all_cached_after_ = std::max(all_cached_after_, cache_.trim(share, expired_before_));
  // What had to stay counts towards the next commit, which can drop it.
  buffered_bytes_ += cache_.bytes() - std::min(cache_.bytes(), share);
  if (session_lists_) session_lists_->trim(share);
}

void BufferedStore::reset() {
  release_memory(written_);
  release_memory(expired_);
  release_memory(sealed_erasures_);
  sealed_ = 0;
  logged_.reset();
  forget_scans();
  cache_.clear();
  empty_ranges_.clear();
  if (session_lists_) session_lists_->clear();
  newest_ = committed_->summary().newest;
  expired_before_ = encoding_.expired_before(newest_);
  sequence_ = committed_->summary().sequence;
  all_cached_after_ = newest_;
}

void BufferedStore::forget_scans() {
  sorted_ = {};
  sorted_keys_.release();
  by_key_ = {};
  by_key_covers_ = 0;
  committed_->engine().end_own_scans();
  ++generation_;
}

}  // namespace millrace::state
