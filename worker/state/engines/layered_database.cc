#include "worker/state/engines/layered_database.h"

#include <algorithm>
#include <utility>

#include "worker/state/engines/layered_scan.h"

namespace millrace::state {
namespace {

// More would take over a second to write, which a worker that stops has to wait for.
constexpr std::size_t kMostOpenBytes = std::size_t{64} << 20U;
constexpr std::size_t kAhead = 16;

// Turns a store's keys into the hashes that its filter takes, a few at a time.
class FilterFeed {
 public:
  // Returns whether it is time for `give_to`.
  bool add(std::string_view key) {
    constexpr std::size_t kAtOnce = 1024;
    hashes_.push_back(hash_key(key));
    if (const std::string_view prefix = shared_prefix(key); !prefix.empty()) {
      const std::uint64_t hash = hash_key(prefix);
      if (std::exchange(last_prefix_, hash) != hash) hashes_.push_back(hash);
    }
    return hashes_.size() >= kAtOnce;
  }

  // Drops a filter that cannot take them.
  void give_to(std::unique_ptr<KeyFilter>& filter, std::size_t room) {
    if (filter && !filter->add(hashes_, room)) filter.reset();
    hashes_.clear();
  }

 private:
  std::vector<std::uint64_t> hashes_;
  std::optional<std::uint64_t> last_prefix_;
};

// A read that finds nothing costs about as much as passing eight keys does.
std::int64_t misses_worth_a_filter(std::uint64_t keys) {
  constexpr std::int64_t kFewest = 256;
  return kFewest + static_cast<std::int64_t>(keys / 8);
}

}  // namespace

LayeredDatabase::LayeredDatabase(const Resources& resources, std::string folder, const std::vector<std::string>& stores)
    : resources_(*resources.rocksdb), files_(resources, std::move(folder), stores), stores_(files_.families()) {
  for (std::size_t family = 0; family < stores_.size(); ++family) {
    if (!files_.has_files(family)) stores_[family].filter = std::make_unique<KeyFilter>(resources_.key_filters);
    stores_[family].misses_to_filter = misses_worth_a_filter(files_.estimated_keys(family));
  }
  resources_.spiller->add(*this);
}

LayeredDatabase::~LayeredDatabase() {
  resources_.spiller->remove(*this);
  for (Store& store : stores_) end_bulk_load(store);
}

bool LayeredDatabase::get(std::size_t family, std::string_view key, std::string& value) {
  Store& store = stores_[family];
  const std::uint64_t hash = hash_key(key);
  bool filtered = false;
  {
    const std::scoped_lock lock(layers_);
    filtered = store.filter != nullptr;
    if (filtered) store.filter->prefetch(hash);
    for (const PackedTable* table : {static_cast<const PackedTable*>(store.open.get()), store.spilling.get()}) {
      if (table == nullptr) continue;
      const PackedTable::Row row = table->find(key, hash);
      if (row.kind == PackedTable::Kind::kValue) {
        value = row.value;
        return true;
      }
      if (row.kind == PackedTable::Kind::kTombstone || table->hides(key)) return false;
    }
    if (filtered && !store.filter->may_contain(hash)) return false;
  }
  // A spill that ends meanwhile has nothing to say about this key.
  const bool found = files_.get(family, key, value);
  if (!found && !filtered) count_miss(store);
  return found;
}

// The files may have taken in either table by the time that they are read. That changes nothing, since the tables hide
// them.
void LayeredDatabase::scan(std::size_t family, const ScanRange& range, KeptScanner* kept,
                           const ByteStore::Visitor& visit) {
  Store& store = stores_[family];
  std::unique_lock lock(layers_);
  const std::shared_ptr<const PackedTable> open = store.open;
  const bool all_hidden = open && open->hides(range);
  const std::shared_ptr<const PackedTable> spilling = all_hidden ? nullptr : store.spilling;
  const bool filtered = store.filter != nullptr;
  const bool ruled_out =
      filtered && (range.prefix_hash ? !store.filter->may_contain(*range.prefix_hash) : store.filter->size() == 0);
  const std::uint64_t spills = spills_;
  lock.unlock();

  if (ruled_out || all_hidden || (spilling && spilling->hides(range))) {
    return scan_layers(open.get(), spilling.get(), nullptr, range, visit);
  }
  if (!filtered && range.prefix_hash) count_miss(store);  // Whether it finds anything is not worth working out.
  // Only the commonest kind keeps its iterator: forward through one key's windows.
  if (kept == nullptr || !range.prefix_hash || range.direction != Direction::kForward) {
    RocksDbFiles::Scanner scanner(files_, family, range.prefix_hash.has_value());
    return scan_layers(open.get(), spilling.get(), &scanner, range, visit);
  }
  if (std::exchange(kept->spills, spills) != spills || !kept->scanner) kept->scanner.emplace(files_, family, true);
  scan_layers(open.get(), spilling.get(), &*kept->scanner, range, visit);
}

void LayeredDatabase::count_miss(Store& store) {
  if (store.misses_to_filter.fetch_sub(1, std::memory_order_relaxed) == 1) resources_.spiller->request(*this);
}

void LayeredDatabase::write(std::size_t family, std::string_view key, NullableBytes value) {
  gather({.hash = hash_key(key),
          .family = static_cast<std::uint32_t>(family),
          .kind = value ? Write::Kind::kPut : Write::Kind::kErase},
         key, value.value_or(""));
}

void LayeredDatabase::erase_range(std::size_t family, std::string_view from, std::string_view to) {
  gather({.family = static_cast<std::uint32_t>(family), .kind = Write::Kind::kEraseRange}, from, to);
}

void LayeredDatabase::gather(const Write& write, std::string_view key, std::string_view value) {
  // A batch that grew by doubling would leave as much again in freed pages.
  if (writes_.empty()) {
    writes_.reserve(last_writes_ * 9 / 8);
    written_bytes_.reserve(last_written_bytes_ * 9 / 8);
  }
  written_bytes_.append(key).append(value);
  Write& added = writes_.emplace_back(write);
  added.key_size = static_cast<std::uint32_t>(key.size());
  added.value_size = static_cast<std::uint32_t>(value.size());
}

void LayeredDatabase::commit() {
  if (writes_.empty()) return;
  last_writes_ = writes_.size();
  last_written_bytes_ = written_bytes_.size();
  {
    const std::vector<Write> writes = std::exchange(writes_, {});
    std::string bytes;
    bytes.swap(written_bytes_);
    const std::scoped_lock lock(layers_);
    throw_if_failed();
    try {
      apply(writes, bytes);
    } catch (...) {
      keep_failure();  // Part of a commit must never reach the files.
      throw;
    }
  }
  Spiller& spiller = *resources_.spiller;
  if (open_bytes_ > kMostOpenBytes) spill_in_background();
  const bool loading = is_bulk_loading();
  if (spiller.must_wait(open_bytes_ + spilling_bytes_, loading)) {
    const std::scoped_lock lock(spilling_);
    if (spiller.must_wait(open_bytes_, loading)) spill_now();
  }
  spiller.notice_growth();
}

void LayeredDatabase::apply(std::span<const Write> writes, std::string_view bytes) {
  for (Store& store : stores_) {
    if (store.open && store.expired_before) store.open->expire_before(*store.expired_before);
  }
  for (std::size_t at = 0; at < writes.size(); ++at) {
    const Write& coming = writes[std::min(at + kAhead, writes.size() - 1)];
    if (const auto& table = stores_[coming.family].open) table->prefetch(coming.hash);
    const Write& write = writes[at];
    const std::string_view key = bytes.substr(0, write.key_size);
    const std::string_view value = bytes.substr(write.key_size, write.value_size);
    bytes.remove_prefix(key.size() + value.size());
    Store& store = stores_[write.family];
    if (!store.open) {
      store.open = std::make_shared<PackedTable>(resources_.packed);
      if (store.expired_before) store.open->expire_before(*store.expired_before);
    }
    if (write.kind == Write::Kind::kPut) {
      store.open->put(key, write.hash, value);
    } else if (write.kind == Write::Kind::kErase) {
      erase(store, key, write.hash);
    } else {
      store.open->erase_range(key, value);
    }
  }
  std::size_t open_bytes = 0;
  for (Store& store : stores_) open_bytes += store.open ? store.open->end_batch() : 0;
  open_bytes_ = open_bytes;
}

// An entry that comes and goes between two spills leaves no tombstone, and so never reaches the files.
void LayeredDatabase::erase(Store& store, std::string_view key, std::uint64_t hash) {
  if (!store.filter) count_miss(store);
  const bool may_be_below = !store.filter || store.filter->may_contain(hash) ||
                            (store.spilling && store.spilling->find(key, hash).kind == PackedTable::Kind::kValue);
  may_be_below ? store.open->put(key, hash, std::nullopt) : store.open->forget(key, hash);
}

void LayeredDatabase::throw_if_failed() const {
  if (failure_) std::rethrow_exception(failure_);
}

// With `layers_` held, in a handler.
void LayeredDatabase::keep_failure() {
  if (!failure_) failure_ = std::current_exception();
  open_bytes_ = 0;
}

void LayeredDatabase::set_bulk_loading(std::size_t family, bool loading) {
  if (loading) {
    stores_[family].bulk_loading = true;
  } else if (end_bulk_load(stores_[family])) {
    spill_in_background();
  }
}

// Returns whether there was one.
bool LayeredDatabase::end_bulk_load(Store& store) {
  if (!store.bulk_loading.exchange(false)) return false;
  resources_.spiller->notice_end_of_bulk_load();
  return true;
}

bool LayeredDatabase::is_bulk_loading() const {
  return std::ranges::any_of(stores_, [](const Store& store) { return store.bulk_loading.load(); });
}

void LayeredDatabase::resume_compactions() {
  for (std::size_t family = 0; family < stores_.size(); ++family) {
    if (!files_.defers_compactions(family)) continue;
    if (files_.uncompacted_files(family) >= kMaxBulkLoadFiles) {
      end_bulk_load(stores_[family]);
    } else if (resources_.spiller->has_bulk_load()) {
      continue;
    }
    files_.defer_compactions(family, false);
  }
}

void LayeredDatabase::spill_in_background() {
  {
    const std::scoped_lock lock(layers_);
    throw_if_failed();
  }
  wants_spill_ = true;
  resources_.spiller->request(*this);
}

void LayeredDatabase::spill() {
  const std::scoped_lock lock(spilling_);
  spill_now();
}

void LayeredDatabase::link_copy(const std::string& folder, bool as_base) {
  const std::scoped_lock lock(spilling_);
  files_.link_copy(folder, as_base);
}

void LayeredDatabase::work_in_background(bool short_of_memory) noexcept {
  const log::Scope scope(log_context_);
  const std::scoped_lock lock(spilling_);
  try {
    wants_spill_ || short_of_memory ? spill_now() : resume_compactions();
    for (std::size_t family = 0; family < stores_.size(); ++family) build_filter(family);
  } catch (...) {
    const std::scoped_lock layers(layers_);
    keep_failure();
  }
}

void LayeredDatabase::spill_now() {
  // They are freed on return, with no lock on the layers.
  std::vector<std::shared_ptr<const PackedTable>> tables(stores_.size());
  wants_spill_ = false;
  {
    const std::scoped_lock lock(layers_);
    throw_if_failed();
    for (std::size_t i = 0; i < stores_.size(); ++i) tables[i] = stores_[i].spilling = std::move(stores_[i].open);
    spilling_bytes_ = open_bytes_.exchange(0);
  }
  try {
    for (std::size_t family = 0; family < stores_.size(); ++family) {
      if (stores_[family].bulk_loading) files_.defer_compactions(family, true);
      if (tables[family]) write_out(family, *tables[family]);
    }
    files_.ingest();
    resume_compactions();
    for (std::size_t family = 0; family < stores_.size(); ++family) {
      if (tables[family]) review_filter(family);
    }
  } catch (...) {
    const std::scoped_lock lock(layers_);
    keep_failure();
    throw;
  }
  const std::scoped_lock lock(layers_);
  for (Store& store : stores_) store.spilling.reset();
  spilling_bytes_ = 0;
  ++spills_;
}

void LayeredDatabase::write_out(std::size_t family, const PackedTable& table) {
  const std::vector<SortedRef> rows = table.sorted_rows();
  files_.write_file(family, table, rows);
  Store& store = stores_[family];
  // Only the holder of `spilling_` replaces either.
  std::unique_ptr<KeyFilter>& filter = store.filter ? store.filter : store.coming_filter;
  if (!filter) return;
  FilterFeed feed;
  const auto give = [&] {
    const std::scoped_lock lock(layers_);
    feed.give_to(filter, 2 * rows.size());
  };
  // In the log's own order, which is quicker to read. It may add a few that have expired.
  table.log().read({}, [&](PackedLog::Ref /*ref*/, const PackedLog::Row& row) {
    if (row.kind == PackedLog::Kind::kValue && feed.add(row.key)) give();
  });
  give();
}

// A filter never forgets, so that of a store whose keys come and go is dropped in the end, and built again if it pays.
void LayeredDatabase::review_filter(std::size_t family) {
  constexpr std::uint64_t kSmall = 65'536;
  constexpr std::uint64_t kMostHashesPerKey = 8;
  const std::uint64_t keys = files_.estimated_keys(family);
  Store& store = stores_[family];
  const std::scoped_lock lock(layers_);
  if (!store.filter) return;
  store.misses_to_filter = misses_worth_a_filter(keys);
  if (store.filter->size() > kSmall + (keys * kMostHashesPerKey)) store.filter.reset();
}

// It reads a slice of the keys at a time, so that spills need not wait long for the thread.
void LayeredDatabase::build_filter(std::size_t family) {
  constexpr std::size_t kKeysPerSlice = 100'000;
  Store& store = stores_[family];
  if (!store.coming_filter) {
    if (store.filter || store.misses_to_filter > 0) return;
    store.coming_filter = std::make_unique<KeyFilter>(resources_.key_filters);
    store.unread.clear();
  }
  const std::uint64_t keys = files_.estimated_keys(family);
  const std::size_t room = keys + (keys / 4);
  FilterFeed feed;
  std::size_t read = 0;
  files_.for_each_key(family, std::string(store.unread), [&](std::string_view key) {
    if (++read > kKeysPerSlice) {
      store.unread = key;
      return false;
    }
    if (feed.add(key)) feed.give_to(store.coming_filter, room);
    return store.coming_filter != nullptr;
  });
  feed.give_to(store.coming_filter, room);
  store.misses_to_filter = misses_worth_a_filter(keys);
  if (store.coming_filter && read > kKeysPerSlice) return resources_.spiller->request(*this);
  const std::scoped_lock lock(layers_);
  store.filter = std::move(store.coming_filter);
}

}  // namespace millrace::state
