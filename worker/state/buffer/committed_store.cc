#include "worker/state/buffer/committed_store.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/base/log.h"

namespace millrace::state {
namespace {

constexpr std::size_t kBulkLoadBytes = std::size_t{2} << 20U;

// Sequence numbers wrap at 2^31, and Kafka Streams starts its own again at each restart.
bool follows(std::int64_t sequence, std::int32_t last) {
  constexpr std::uint32_t kMask = 0x7FFFFFFF;
  return last == 0 || ((static_cast<std::uint32_t>(sequence) - static_cast<std::uint32_t>(last)) & kMask) <= kMask / 2;
}

// How many of the first rows make a page.
std::size_t page_size(const std::vector<Row>& rows, const RowRange& range) {
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < std::min(rows.size(), range.max_rows) && bytes <= range.max_bytes; ++count) {
    bytes += rows[count].id.key.size() + rows[count].value.size();
  }
  return count;
}

}  // namespace

std::shared_lock<std::shared_mutex> EngineLock::for_reading() {
  const std::scoped_lock turn(turnstile_);
  return std::shared_lock(engines_);
}

std::unique_lock<std::shared_mutex> EngineLock::for_writing() {
  const std::scoped_lock turn(turnstile_);
  return std::unique_lock(engines_);
}

void Batch::reserve(std::size_t changes, std::size_t bytes) {
  changes_.reserve(changes);
  bytes_.reserve(bytes);
}

void Batch::add(const EntryId& id, NullableBytes value, Millis timestamp, Entry::InEngine in_engine) {
  if (id.time < encoding_->expired_before(summary_.newest)) return;
  if (!value && in_engine == Entry::InEngine::kNo) return;
  Change& change = add_key(Order::kByKey, id, !value);
  if (value) {
    append_stored(timestamp, *value, bytes_);
    change.value_size = static_cast<std::uint32_t>(sizeof(timestamp) + value->size());
  }
  if (encoding_->indexed() && (!value || in_engine != Entry::InEngine::kYes)) add_key(Order::kByTime, id, !value);
}

Batch::Change& Batch::add_key(Order order, const EntryId& id, bool erases) {
  const std::size_t offset = bytes_.size();
  encoding_->append_key(order, id, bytes_);
  changes_.push_back(
      {.offset = offset, .key_size = static_cast<std::uint32_t>(bytes_.size() - offset), .erases = erases});
  return changes_.back();
}

std::string_view Batch::key_of(const Change& change) const { return {bytes_.data() + change.offset, change.key_size}; }

void Batch::sort() {
  if (changes_.empty()) return;
  std::string_view shared = key_of(changes_.front());
  for (const Change& change : changes_) {
    while (!key_of(change).starts_with(shared)) shared.remove_suffix(1);
  }
  for (Change& change : changes_) {
    std::array<char, sizeof(change.head)> head{};
    key_of(change).copy(head.data(), head.size(), shared.size());
    change.head = read_big_endian<std::uint64_t>({head.data(), head.size()});
  }
  std::sort(changes_.begin(), changes_.end(), [this](const Change& left, const Change& right) {
    if (left.head != right.head) return left.head < right.head;
    const int order = key_of(left).compare(key_of(right));
    return order != 0 ? order < 0 : left.offset > right.offset;
  });
  const auto same_key = [this](const Change& left, const Change& right) {
    return left.head == right.head && key_of(left) == key_of(right);
  };
  changes_.erase(std::unique(changes_.begin(), changes_.end(), same_key), changes_.end());
}

void Batch::write_to(ByteStore& engine) const {
  for (const Change& change : changes_) {
    if (change.erases) {
      engine.erase(key_of(change));
    } else {
      engine.put(key_of(change), {bytes_.data() + change.offset + change.key_size, change.value_size});
    }
  }
}

CommittedStore::CommittedStore(StoreDefinition definition, std::unique_ptr<ByteStore> engine,
                               std::shared_ptr<EngineLock> lock)
    : definition_(std::move(definition)), encoding_(definition_), lock_(std::move(lock)), engine_(std::move(engine)) {
  std::string bytes;
  if (!engine_->get(kSummaryKey, bytes)) return;
  if (auto summary = decode_summary(encoding_, bytes, definition_.name)) {
    summary_ = std::move(*summary);
    const Millis had_expired_before = decode_expired_before(encoding_, bytes, definition_.name);
    if (had_expired_before <= encoding_.expired_before(summary_.newest)) return;
    if (!definition_.logged) {
      erase_revived(had_expired_before);
      return;
    }
  }
  log::warn("store {} has another kind or retention than its local state, which is dropped", definition_.name);
  wipe();
}

// The summary is written last, so after a crash this is done again.
void CommittedStore::erase_revived(Millis had_expired_before) {
  constexpr std::size_t kBytesPerCommit = std::size_t{1} << 20U;
  const Millis first = encoding_.expired_before(summary_.newest);
  const Millis last = had_expired_before - 1;
  const auto writing = lock_->for_writing();
  engine_->expire_before(first);
  for (KeyRange& range : encoding_.ranges_of_entries({"", kEarliest, kEarliest}, std::nullopt, first, last)) {
    for (bool has_more = true; has_more;) {
      std::vector<std::string> keys;
      std::size_t bytes = 0;
      engine_->scan(range.from, range.to, Direction::kForward, [&](std::string_view key, std::string_view /*value*/) {
        if (time_in_key(key) <= last) bytes += keys.emplace_back(key).size();
        return bytes < kBytesPerCommit;
      });
      has_more = bytes >= kBytesPerCommit;
      if (has_more) range.from = keys.back();
      for (const std::string& key : keys) engine_->erase(key);
      engine_->commit();
    }
  }
  if (encoding_.indexed()) {
    const KeyRange index = StoreEncoding::range_of_times(first, last);
    engine_->erase_range(index.from, index.to);
  }
  engine_->put(kSummaryKey, encode_summary(encoding_, summary_));
  engine_->commit();
}

void CommittedStore::stage(const Batch& batch) {
  if (batch.empty() && batch.summary() == summary_) return;
  if (summary_.newest >= 0) {
    for (const auto& expired : encoding_.newly_expired(summary_.newest, batch.summary().newest)) {
      engine_->erase_range(expired.from, expired.to);
    }
  }
  if (encoding_.timed()) engine_->expire_before(encoding_.expired_before(batch.summary().newest));
  batch.write_to(*engine_);
  engine_->put(kSummaryKey, encode_summary(encoding_, batch.summary()));
}

void CommittedStore::commit(const Batch& batch) {
  engine_->commit();
  if (!batch.empty() || batch.summary().newest != summary_.newest) ++changes_;
  summary_ = batch.summary();
}

void CommittedStore::restore(std::span<const ChangelogRecord> records, const StorePosition& reached) {
  constexpr std::size_t kAddedBytes = 24;  // At most, to a key without zeros.
  Summary summary = summary_;
  summary.position = reached;
  std::vector<EntryId> ids;
  ids.reserve(records.size());
  std::size_t bytes = 0;
  for (const auto& record : records) {
    const auto id = encoding_.parse_changelog_key(record.key);
    if (!id) {
      throw std::runtime_error("the changelog of store '" + definition_.name + "' has a key without a window before " +
                               "offset " + std::to_string(reached.offset) + "; it belongs to another kind of store, " +
                               "so give this one a new name");
    }
    ids.push_back(*id);
    bytes += record.key.size() + record.value.value_or("").size() + kAddedBytes;
    if (encoding_.timed()) summary.newest = std::max(summary.newest, id->time);
    if (definition_.keeps_duplicates && follows(id->tail, summary.sequence)) {
      summary.sequence = static_cast<std::int32_t>(id->tail);
    }
  }
  Batch batch(encoding_, std::move(summary));
  batch.reserve(records.size(), bytes);
  for (std::size_t i = 0; i < records.size(); ++i) {
    batch.add(ids[i], records[i].value, records[i].timestamp, Entry::InEngine::kUnknown);
  }
  if (engine_->wants_sorted_writes()) batch.sort();
  const auto writing = lock_->for_writing();
  if (summary_.position.offset == 0) bulk_bytes_ = 0;
  if (bulk_bytes_) {
    const std::size_t before = std::exchange(*bulk_bytes_, *bulk_bytes_ + batch.bytes());
    if (before < kBulkLoadBytes && *bulk_bytes_ >= kBulkLoadBytes) engine_->set_bulk_loading(true);
  }
  stage(batch);
  commit(batch);
}

void CommittedStore::end_bulk_load() {
  if (!std::exchange(bulk_bytes_, std::nullopt)) return;
  const auto writing = lock_->for_writing();
  engine_->set_bulk_loading(false);
}

void CommittedStore::wipe() {
  const auto writing = lock_->for_writing();
  ++wipes_;
  ++changes_;
  engine_->erase_range(kFirstEntryKey, kAfterEntryKeys);
  engine_->put(kSummaryKey, encode_summary(encoding_, {}));
  engine_->commit();
  summary_ = {};
}

void CommittedStore::close() {
  const auto writing = lock_->for_writing();
  ++changes_;
  engine_.reset();
}

std::shared_lock<std::shared_mutex> CommittedStore::lock_while_open() const {
  auto reading = lock_->for_reading();
  if (!engine_) throw StoreUnavailable("store '" + definition_.name + "' has closed");
  return reading;
}

void CommittedStore::export_entries(std::size_t index, ChangelogWriter& writer) const {
  const auto reading = lock_while_open();
  const Millis expired_before = encoding_.expired_before(summary_.newest);
  std::string key_scratch;
  std::string record_scratch;
  engine_->scan(kFirstEntryKey, *after_prefix(kFirstEntryKey), Direction::kForward,
                [&](std::string_view key, std::string_view stored) {
                  const EntryId id = encoding_.parse_key(key, key_scratch);
                  if (encoding_.timed() && id.time < expired_before) return true;
                  writer.write(index,
                               {encoding_.changelog_key(id, record_scratch), value_of(stored), timestamp_of(stored)});
                  return true;
                });
}

StorePosition CommittedStore::position() const {
  const auto reading = lock_while_open();
  return summary_.position;
}

std::optional<Millis> CommittedStore::get(std::string_view key, std::string& value) const {
  thread_local std::string engine_key;
  engine_key.clear();
  encoding_.append_key(Order::kByKey, {key}, engine_key);
  const auto reading = lock_while_open();
  if (!engine_->get(engine_key, value)) return std::nullopt;
  const Millis timestamp = timestamp_of(value);
  value.erase(0, sizeof(timestamp));
  return timestamp;
}

// Reads a page and one more row from each segment, and merges them.
class CommittedStore::PageReader {
 public:
  PageReader(const CommittedStore& store, const RowRange& range)
      : store_(store),
        range_(range),
        reading_(store.lock_while_open()),
        wipes_(store.wipes_),
        limits_(store.encoding_.schema().starting_by(range.to_time)),
        from_(std::max(range.from_time, store.encoding_.expired_before(store.summary_.newest))),
        to_(std::min(limits_.time, store.summary_.newest)) {}

  RowPage read() {
    for (auto& keys : key_ranges()) collect(keys);
    reading_.unlock();
    std::sort(rows_.begin(), rows_.end(), [](const Row& left, const Row& right) { return left.id < right.id; });
    const std::size_t size = page_size(rows_, range_);
    const bool more = size < rows_.size();
    rows_.resize(size);
    return {std::move(rows_), more};
  }

 private:
  static constexpr std::size_t kKeysPerLock = 8192;

  [[nodiscard]] std::vector<KeyRange> key_ranges() const {
    const std::string from_key = range_.from_key.value_or("");
    EntryId first{from_key, from_, kEarliest};
    if (range_.after) first = std::max(first, range_.after->view());
    const auto last = range_.to_key ? std::optional(EntryId{*range_.to_key, to_, kLatest}) : std::nullopt;
    return store_.encoding_.ranges_of_entries(first, last, from_, to_);
  }

  [[nodiscard]] bool wanted(const EntryId& id) const {
    if (id.key.starts_with(kNotePrefix)) return false;
    if (range_.after && id <= range_.after->view()) return false;
    if (!store_.encoding_.timed()) return true;
    if (store_.encoding_.schema().queried_by_start && id.tail < range_.from_time) return false;
    return id.time >= from_ && id.time <= to_ && id.tail <= limits_.tail;
  }

  void collect(KeyRange& keys) {
    std::size_t rows = 0;
    std::size_t bytes = 0;
    std::optional<std::string> resume_at;
    const auto visit = [&](std::string_view key, std::string_view stored) {
      if (++keys_under_lock_ > kKeysPerLock) {
        resume_at = key;
        return false;
      }
      const EntryId id = store_.encoding_.parse_key(key, scratch_);
      if (!wanted(id)) return true;
      const bool fits = rows++ < range_.max_rows && bytes <= range_.max_bytes;
      rows_.push_back({{std::string(id.key), id.time, id.tail}, std::string(value_of(stored)), timestamp_of(stored)});
      bytes += id.key.size() + rows_.back().value.size();
      return fits;
    };
    while (!keys.empty()) {
      store_.engine_->scan(keys.from, keys.to, Direction::kForward, visit);
      if (!resume_at) return;
      keys.from = *std::exchange(resume_at, std::nullopt);
      yield_to_commits();
    }
  }

  void yield_to_commits() {
    keys_under_lock_ = 0;
    reading_.unlock();
    reading_ = store_.lock_while_open();
    if (store_.wipes_ != wipes_) throw StoreUnavailable("store '" + store_.definition_.name + "' is being rebuilt");
    // The engine may have dropped an expired entry's last write, and still hold an earlier one.
    from_ = std::max(from_, store_.encoding_.expired_before(store_.summary_.newest));
  }

  const CommittedStore& store_;
  const RowRange& range_;
  std::shared_lock<std::shared_mutex> reading_;
  const std::uint64_t wipes_;
  const EntryLimits limits_;
  Millis from_;
  const Millis to_;
  std::size_t keys_under_lock_ = 0;
  std::string scratch_;
  std::vector<Row> rows_;
};

RowPage CommittedStore::read(const RowRange& range) const { return PageReader(*this, range).read(); }

}  // namespace millrace::state
