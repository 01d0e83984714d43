#include "worker/state/engines/rocksdb_engine.h"

#include <rocksdb/db.h>
#include <rocksdb/perf_context.h>
#include <rocksdb/utilities/checkpoint.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <utility>

#include "worker/state/engines/damage.h"
#include "worker/state/engines/rocksdb_monitor.h"
#include "worker/state/engines/rocksdb_options.h"
#include "worker/state/engines/store_unavailable.h"
#include "worker/state/schema/store_encoding.h"

namespace millrace::state {
namespace {

constexpr std::string_view kFamilyPrefix = "store.";  // A store may be called "default".

class Database;

// How threads other than the owner reach a database.
struct CheckpointGate {
  std::atomic<bool> closing = false;
  std::mutex mutex;              // Held throughout a checkpoint.
  Database* database = nullptr;  // Null once it has closed.
};

constexpr std::size_t kBytesWorthAFile = std::size_t{256} << 10U;

// Reports damage that a flush or a compaction finds, since those have no caller to throw to.
class DamageListener final : public rocksdb::EventListener {
 public:
  explicit DamageListener(std::shared_ptr<DamageFlag> damage) : damage_(std::move(damage)) {}
  void OnBackgroundError(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status* status) override {
    if (is_damage(*status)) damage_->raise(status->ToString());
  }
  [[nodiscard]] const char* Name() const override { return "MillraceDamage"; }

 private:
  std::shared_ptr<DamageFlag> damage_;
};

// RocksDB would take such a folder for a new database.
bool has_lost_current(const std::filesystem::path& folder) {
  if (std::filesystem::exists(folder / "CURRENT")) return false;
  const auto is_table = [](const auto& file) { return file.path().extension() == ".sst"; };
  return std::ranges::any_of(std::filesystem::directory_iterator(folder), is_table);
}

// Summaries live in the default column family, under their stores' family names. Among the entries they would make
// every file overlap every other.
class Database {
 public:
  Database(const Resources& resources, std::string folder, const std::vector<std::string>& families)
      : folder_(std::move(folder)),
        monitor_(resources.rocksdb->monitor),
        memtables_(resources.rocksdb->memtables),
        damage_(std::make_shared<DamageFlag>(folder_)) {
    if (has_lost_current(folder_)) throw StateDamaged(folder_, "it has table files, but no file CURRENT");
    check_manifests(folder_);
    auto options = database_options(resources);
    options.listeners.push_back(std::make_shared<DamageListener>(damage_));
    const auto each_family = family_options(resources);
    std::vector<rocksdb::ColumnFamilyDescriptor> descriptors{{rocksdb::kDefaultColumnFamilyName, each_family}};
    for (const auto& name : families) descriptors.emplace_back(name, each_family);
    std::vector<std::string> existing;
    // This fails for a new database; any other fault shows again when it is opened.
    rocksdb::DB::ListColumnFamilies(options, folder_, &existing).PermitUncheckedError();
    for (const auto& name : existing) {
      const bool wanted = std::find(families.begin(), families.end(), name) != families.end();
      if (!wanted && name != rocksdb::kDefaultColumnFamilyName) descriptors.emplace_back(name, each_family);
    }
    std::vector<rocksdb::ColumnFamilyHandle*> handles;
    check_open(rocksdb::DB::Open(options, folder_, descriptors, &handles, &db_));
    for (auto* handle : handles) families_.emplace_back(handle);
    drop_families_from(families.size() + 1);
    checkpointed_through_ = newest_file();
    gate_->database = this;
    monitor_->add(*db_);
  }
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  ~Database() {
    monitor_->remove(*db_);
    gate_->closing = true;
    const std::scoped_lock lock(gate_->mutex);
    gate_->database = nullptr;
  }

  [[nodiscard]] const std::shared_ptr<CheckpointGate>& gate() const { return gate_; }
  [[nodiscard]] const std::shared_ptr<DamageFlag>& damage() const { return damage_; }

  [[nodiscard]] rocksdb::DB& db() const { return *db_; }
  [[nodiscard]] rocksdb::ColumnFamilyHandle* summaries() const { return families_.front().get(); }
  [[nodiscard]] rocksdb::ColumnFamilyHandle* family(std::size_t index) const { return families_[index + 1].get(); }

  // Sized from the last commit. A batch that grew by doubling would leave as much again in freed pages.
  rocksdb::WriteBatch& batch() {
    if (batch_.Count() == 0) batch_ = rocksdb::WriteBatch(last_batch_bytes_ * 9 / 8);
    return batch_;
  }

  void commit() {
    if (batch_.Count() == 0) return;
    rocksdb::WriteOptions options;
    options.disableWAL = true;
    rocksdb::WriteBatch batch = std::exchange(batch_, rocksdb::WriteBatch());
    last_batch_bytes_ = batch.GetDataSize();
    unflushed_ = true;
    rocksdb::SetPerfLevel(rocksdb::kDisable);  // Its counters cost a lookup of a thread's variable at each comparison.
    check(db_->Write(options, &batch));
    // RocksDB would look at the shared limit only at this database's next write, which may be long in coming.
    if (last_batch_bytes_ < kBytesWorthAFile) return;
    // Flushes of many databases can fall behind.
    const bool far_over = memtables_->memory_usage() > memtables_->buffer_size() * 3 / 2;
    if (far_over || memtables_->ShouldFlush()) flush(/*wait=*/far_over);
  }

  void flush(bool wait) {
    if (!unflushed_ && !wait) return;
    flush_families(wait);
    unflushed_ = false;
  }

  // With the gate's mutex held.
  std::vector<std::string> checkpoint(const std::string& copy) {
    damage_->throw_if_raised();
    for (std::size_t i = 1; i < families_.size(); ++i) {
      if (is_mostly_new(*families_[i])) compact(*families_[i]);
    }
    rocksdb::Checkpoint* made = nullptr;
    check(rocksdb::Checkpoint::Create(db_.get(), &made));
    check(std::unique_ptr<rocksdb::Checkpoint>(made)->CreateCheckpoint(copy));
    checkpointed_through_ = newest_file();
    return summaries_in(copy);
  }

  // With the gate's mutex held.
  void freeze(const std::string& copy) const {
    damage_->throw_if_raised();
    flush_families(/*wait=*/true);
    if (copy.empty()) return;
    rocksdb::Checkpoint* made = nullptr;
    check(rocksdb::Checkpoint::Create(db_.get(), &made));
    // Its own flush could wait for compactions.
    check(std::unique_ptr<rocksdb::Checkpoint>(made)->CreateCheckpoint(copy, /*log_size_for_flush=*/UINT64_MAX));
    check_manifests(copy);
  }

  void check(const rocksdb::Status& status) const {
    if (!status.ok()) fail(status, is_damage(status));
  }

 private:
  void flush_families(bool wait) const {
    rocksdb::FlushOptions options;
    options.wait = wait;
    options.allow_write_stall = true;  // Or the call would wait for compactions.
    std::vector<rocksdb::ColumnFamilyHandle*> all;
    for (const auto& handle : families_) all.push_back(handle.get());
    check(db_->Flush(options, all));
  }

  void check_open(const rocksdb::Status& status) const {
    if (!status.ok()) fail(status, is_unreadable(status));
  }

  void check_manifests(const std::string& folder) const {
    if (const auto why = find_manifest_damage(folder)) fail(rocksdb::Status::Corruption(*why), true);
  }

  [[noreturn]] void fail(const rocksdb::Status& status, bool damaged) const {
    if (!damaged) throw std::runtime_error("the local state in " + folder_ + " failed: " + status.ToString());
    damage_->raise(status.ToString());
    throw StateDamaged(folder_, status.ToString());
  }

  // Summaries are deleted first: one that outlived its entries would make an empty store look restored.
  void drop_families_from(std::size_t first) {
    if (families_.size() == first) return;
    for (auto i = first; i < families_.size(); ++i) check(batch_.Delete(summaries(), families_[i]->GetName()));
    commit();
    flush(true);
    for (; families_.size() > first; families_.pop_back()) check(db_->DropColumnFamily(families_.back().get()));
  }

  [[nodiscard]] std::uint64_t newest_file() const {
    std::vector<rocksdb::LiveFileMetaData> files;
    db_->GetLiveFilesMetaData(&files);
    std::uint64_t newest = 0;
    for (const auto& file : files) newest = std::max(newest, file.file_number);
    return newest;
  }

  [[nodiscard]] bool is_mostly_new(rocksdb::ColumnFamilyHandle& family) const {
    constexpr std::uint64_t kWorthwhileBytes = std::uint64_t{16} << 20U;
    std::uint64_t fresh = 0;
    db_->GetIntProperty(&family, rocksdb::DB::Properties::kCurSizeAllMemTables, &fresh);
    std::uint64_t old = 0;
    rocksdb::ColumnFamilyMetaData tree;
    db_->GetColumnFamilyMetaData(&family, &tree);
    for (const auto& level : tree.levels) {
      for (const auto& file : level.files) (file.file_number > checkpointed_through_ ? fresh : old) += file.size;
    }
    return fresh > std::max(old, kWorthwhileBytes);
  }

  // With the upper levels full, the next few updates would push them down, and so rewrite most files.
  void compact(rocksdb::ColumnFamilyHandle& family) {
    rocksdb::CompactRangeOptions options;
    options.canceled = &gate_->closing;
    options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kSkip;
    const auto status = db_->CompactRange(options, &family, nullptr, nullptr);
    if (gate_->closing) throw StoreUnavailable("the task's state has closed");
    check(status);
  }

  // Commits go on during a checkpoint, so only the copy itself knows which of them it holds. All its families are
  // opened, since a damaged MANIFEST can pass for an earlier one, whose files are gone.
  [[nodiscard]] std::vector<std::string> summaries_in(const std::string& copy) const {
    rocksdb::DBOptions options;
    options.info_log = db_->GetDBOptions().info_log;
    options.max_file_opening_threads = 1;
    std::vector<rocksdb::ColumnFamilyDescriptor> descriptors;
    for (const auto& handle : families_) {
      descriptors.emplace_back(handle->GetName(), db_->GetOptions(handle.get()));
      descriptors.back().options.cf_paths.clear();  // They name the live folder, whose files compactions remove.
    }
    check_manifests(copy);
    std::unique_ptr<rocksdb::DB> opened;
    std::vector<rocksdb::ColumnFamilyHandle*> handles;
    check_open(rocksdb::DB::OpenForReadOnly(options, copy, descriptors, &handles, &opened));
    for (auto* handle : handles) check(opened->DestroyColumnFamilyHandle(handle));
    std::vector<std::string> found(families_.size() - 1);
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (const auto status = opened->Get({}, family(i)->GetName(), &found[i]); !status.IsNotFound()) check(status);
    }
    return found;
  }

  std::string folder_;
  std::shared_ptr<RocksDbMonitor> monitor_;
  std::shared_ptr<rocksdb::WriteBufferManager> memtables_;
  std::shared_ptr<DamageFlag> damage_;
  std::shared_ptr<CheckpointGate> gate_ = std::make_shared<CheckpointGate>();
  // Files with higher numbers were made since the last checkpoint, or the open.
  std::uint64_t checkpointed_through_ = 0;
  std::unique_ptr<rocksdb::DB> db_;
  std::vector<std::unique_ptr<rocksdb::ColumnFamilyHandle>> families_;  // They must go before the database.
  rocksdb::WriteBatch batch_;
  std::size_t last_batch_bytes_ = 0;
  bool unflushed_ = false;
};

// An iterator for any number of scans of the same committed data. Making one costs more than a short scan does.
class Scanner {
 public:
  // One that is `within_prefix` lets Bloom filters rule files out, and is only for ranges that `has_one_prefix`.
  Scanner(rocksdb::DB& db, rocksdb::ColumnFamilyHandle* family, bool within_prefix) {
    rocksdb::ReadOptions options;
    options.iterate_lower_bound = &lower_;
    options.iterate_upper_bound = &upper_;
    options.total_order_seek = !within_prefix;
    at_.reset(db.NewIterator(options, family));
  }
  Scanner(const Scanner&) = delete;
  Scanner& operator=(const Scanner&) = delete;
  ~Scanner() = default;

  static bool has_one_prefix(std::string_view from, std::string_view to) {
    const std::string_view prefix = shared_prefix(from);
    return !prefix.empty() && to.starts_with(prefix);
  }

  rocksdb::Status scan(std::string_view from, std::string_view to, Direction direction,
                       const ByteStore::Visitor& visit) {
    rocksdb::SetPerfLevel(rocksdb::kEnableCount);  // For `erased_keys_passed`.
    lower_ = from;
    upper_ = to;
    const bool forward = direction == Direction::kForward;
    forward ? at_->Seek(lower_) : at_->SeekToLast();
    while (at_->Valid() && visit(at_->key().ToStringView(), at_->value().ToStringView())) {
      forward ? at_->Next() : at_->Prev();
    }
    return at_->status();
  }

 private:
  rocksdb::Slice lower_;
  rocksdb::Slice upper_;
  std::unique_ptr<rocksdb::Iterator> at_;
};

class RocksDbEngine final : public ByteStore {
 public:
  RocksDbEngine(std::shared_ptr<Database> database, std::size_t index, const Resources& resources)
      : database_(std::move(database)),
        family_(database_->family(index)),
        spare_filters_(resources.rocksdb->spare_filters) {}
  RocksDbEngine(const RocksDbEngine&) = delete;
  RocksDbEngine& operator=(const RocksDbEngine&) = delete;
  ~RocksDbEngine() override {
    if (filters_memtables_) ++*spare_filters_;
  }

  bool get(std::string_view key, std::string& value) const override {
    rocksdb::SetPerfLevel(rocksdb::kDisable);
    const auto status = key == kSummaryKey
                            ? database_->db().Get(read_options_, database_->summaries(), family_->GetName(), &value)
                            : database_->db().Get(read_options_, family_, key, &value);
    if (status.IsNotFound()) {
      missed_lookups_.fetch_add(1, std::memory_order_relaxed);
      return false;
    }
    database_->check(status);
    return true;
  }

  void scan(std::string_view from, std::string_view to, Direction direction, const Visitor& visit) const override {
    Scanner scanner(database_->db(), family_, Scanner::has_one_prefix(from, to));
    database_->check(scanner.scan(from, to, direction, visit));
  }

  // Only the commonest kind keeps its iterator: forward through one key's windows.
  void own_scan(std::string_view from, std::string_view to, Direction direction, const Visitor& visit) override {
    if (direction != Direction::kForward || !Scanner::has_one_prefix(from, to)) return scan(from, to, direction, visit);
    if (!kept_scanner_) kept_scanner_.emplace(database_->db(), family_, true);
    ++missed_lookups_;
    database_->check(kept_scanner_->scan(from, to, direction, visit));
  }
  void end_own_scans() override { kept_scanner_.reset(); }

  void put(std::string_view key, std::string_view value) override {
    auto& batch = database_->batch();
    database_->check(key == kSummaryKey ? batch.Put(database_->summaries(), family_->GetName(), value)
                                        : batch.Put(family_, key, value));
  }
  void erase(std::string_view key) override { database_->check(database_->batch().Delete(family_, key)); }
  void erase_range(std::string_view from, std::string_view to) override {
    database_->check(database_->batch().DeleteRange(family_, from, to));
  }
  void commit() override {
    end_own_scans();
    database_->commit();
    if (!filters_memtables_ && missed_lookups_ >= kLookupsWorthAFilter) filter_memtables();
    if (bulk_loading_ && uncompacted_files() >= kMaxBulkLoadFiles) set_bulk_loading(false);
  }
  void persist(bool wait) override { database_->flush(wait); }

  // One compaction afterwards writes each entry once, where many on the way would write it several times.
  void set_bulk_loading(bool loading) override {
    if (std::exchange(bulk_loading_, loading) == loading) return;
    database_->check(database_->db().SetOptions(family_, {{"disable_auto_compactions", loading ? "true" : "false"}}));
  }

  [[nodiscard]] std::uint64_t erased_keys_passed() const override {
    return rocksdb::get_perf_context()->internal_delete_skipped_count;
  }

 private:
  static constexpr std::uint64_t kLookupsWorthAFilter = 20'000;

  // A filter takes its memory even while the memtable is empty, so hundreds of quiet stores must do without.
  void filter_memtables() {
    int spare = *spare_filters_;
    if (spare == 0 || !spare_filters_->compare_exchange_strong(spare, spare - 1)) return;
    filters_memtables_ = true;
    database_->check(database_->db().SetOptions(
        family_, {{"memtable_prefix_bloom_size_ratio", "0.02"}, {"memtable_whole_key_filtering", "true"}}));
  }

  [[nodiscard]] int uncompacted_files() const {
    std::string count;
    return database_->db().GetProperty(family_, "rocksdb.num-files-at-level0", &count) ? std::stoi(count) : 0;
  }

  std::shared_ptr<Database> database_;
  rocksdb::ColumnFamilyHandle* family_;
  std::shared_ptr<std::atomic<int>> spare_filters_;
  rocksdb::ReadOptions read_options_;
  std::optional<Scanner> kept_scanner_;
  mutable std::atomic<std::uint64_t> missed_lookups_ =
      0;  // Gets that found nothing, and scans, which may have found nothing.
  bool filters_memtables_ = false;
  bool bulk_loading_ = false;
};

}  // namespace

RocksDbEngines open_rocksdb(const Resources& resources, const std::string& folder,
                            const std::vector<std::string>& names) {
  std::vector<std::string> families;
  families.reserve(names.size());
  for (const auto& name : names) families.push_back(std::string(kFamilyPrefix) + name);
  const auto database = std::make_shared<Database>(resources, folder, families);
  RocksDbEngines opened{.damage = database->damage()};
  for (std::size_t i = 0; i < names.size(); ++i)
    opened.engines.push_back(std::make_unique<RocksDbEngine>(database, i, resources));
  opened.checkpoint = [gate = database->gate()](const std::string& copy) {
    const std::scoped_lock lock(gate->mutex);
    if (gate->database == nullptr) throw StoreUnavailable("the task's state has closed");
    return gate->database->checkpoint(copy);
  };
  opened.freeze = [gate = database->gate()](const std::string& copy) {
    const std::scoped_lock lock(gate->mutex);
    if (gate->database == nullptr) throw StoreUnavailable("the task's state has closed");
    gate->database->freeze(copy);
  };
  return opened;
}

void destroy_rocksdb(const std::string& folder) {
  if (!std::filesystem::exists(std::filesystem::path(folder) / "CURRENT")) return;
  if (const auto status = rocksdb::DestroyDB(folder, {}); !status.ok()) {
    throw std::runtime_error("the local state in " + folder + " could not be removed: " + status.ToString());
  }
}

}  // namespace millrace::state
