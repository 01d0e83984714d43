#include "worker/state/engines/rocksdb_files.h"

#include <rocksdb/db.h>
#include <rocksdb/perf_context.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/utilities/checkpoint.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <stdexcept>
#include <thread>
#include <utility>

#include "worker/state/engines/damage.h"
#include "worker/state/engines/rocksdb_monitor.h"
#include "worker/state/engines/rocksdb_options.h"
#include "worker/state/engines/rocksdb_resources.h"
#include "worker/state/engines/small_files.h"
#include "worker/state/engines/store_unavailable.h"

namespace millrace::state {
namespace {

using Properties = rocksdb::DB::Properties;

constexpr std::string_view kFamilyPrefix = "store.";  // A store may be called "default".
constexpr std::string_view kWrittenPrefix = "spill.";

// Reports damage that a compaction finds, since that has no caller to throw to.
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

// A crash during a spill leaves them.
void remove_written_files(const std::filesystem::path& folder) {
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().filename().string().starts_with(kWrittenPrefix)) std::filesystem::remove(file.path());
  }
}

}  // namespace

RocksDbFiles::RocksDbFiles(const Resources& resources, std::string folder, const std::vector<std::string>& stores)
    : folder_(std::move(folder)),
      resources_(resources),
      names_{rocksdb::kDefaultColumnFamilyName},
      damage_(std::make_shared<DamageFlag>(folder_)),
      deferred_(stores.size() + 1) {
  for (const auto& name : stores) names_.push_back(std::string(kFamilyPrefix) + name);
  if (has_lost_current(folder_)) throw StateDamaged(folder_, "it has table files, but no file CURRENT");
  check_manifests(folder_);
  remove_written_files(folder_);
  if (std::filesystem::exists(std::filesystem::path(folder_) / "CURRENT")) open();
}

void RocksDbFiles::open() {
  if (db_) return;
  auto options = database_options(resources_);
  options.listeners.push_back(std::make_shared<DamageListener>(damage_));
  const auto each_family = family_options(resources_);
  std::vector<rocksdb::ColumnFamilyDescriptor> descriptors;
  for (const auto& name : names_) descriptors.emplace_back(name, each_family);
  std::vector<std::string> existing;
  // This fails for a new database; any other fault shows again when it is opened.
  rocksdb::DB::ListColumnFamilies(options, folder_, &existing).PermitUncheckedError();
  for (const auto& name : existing) {
    if (std::ranges::count(names_, name) == 0) descriptors.emplace_back(name, each_family);
  }
  std::vector<rocksdb::ColumnFamilyHandle*> handles;
  check_open(rocksdb::DB::Open(options, folder_, descriptors, &handles, &db_));
  for (auto* opened : handles) families_.emplace_back(opened);
  drop_unnamed_families();
  copied_through_ = newest_file();
  resources_.rocksdb->monitor->add(*db_);
  is_open_ = true;
}

RocksDbFiles::~RocksDbFiles() {
  if (is_open_) resources_.rocksdb->monitor->remove(*db_);
}

void RocksDbFiles::destroy(const std::string& folder) {
  if (!std::filesystem::exists(std::filesystem::path(folder) / "CURRENT")) return;
  remove_written_files(folder);
  if (const auto status = rocksdb::DestroyDB(folder, {}); !status.ok()) {
    throw std::runtime_error("the local state in " + folder + " could not be removed: " + status.ToString());
  }
}

// Summaries are deleted first: one that outlived its entries would make an empty store look restored.
void RocksDbFiles::drop_unnamed_families() {
  const std::size_t first = names_.size();
  if (families_.size() == first) return;
  PackedTable deletions(resources_.rocksdb->packed);
  for (auto i = first; i < families_.size(); ++i) {
    deletions.put(handle(i)->GetName(), hash_key(handle(i)->GetName()), std::nullopt);
  }
  write_file(kSummaries, deletions, deletions.sorted_rows());
  ingest();
  for (; families_.size() > first; families_.pop_back()) check(db_->DropColumnFamily(families_.back().get()));
}

std::uint64_t RocksDbFiles::property(std::size_t family, const std::string& name) const {
  std::uint64_t value = 0;
  return is_open_ && db_->GetIntProperty(handle(family), name, &value) ? value : 0;
}

bool RocksDbFiles::has_files(std::size_t family) const { return property(family, Properties::kLiveSstFilesSize) > 0; }

std::uint64_t RocksDbFiles::estimated_keys(std::size_t family) const {
  return property(family, Properties::kEstimateNumKeys);
}

int RocksDbFiles::uncompacted_files(std::size_t family) const {
  std::string count;
  return is_open_ && db_->GetProperty(handle(family), "rocksdb.num-files-at-level0", &count) ? std::stoi(count) : 0;
}

bool RocksDbFiles::get(std::size_t family, std::string_view key, std::string& value) const {
  static const rocksdb::ReadOptions options;
  rocksdb::SetPerfLevel(rocksdb::kDisable);  // Its counters cost something at each comparison.
  const auto status = db_->Get(options, handle(family), key, &value);
  if (status.IsNotFound()) return false;
  check(status);
  return true;
}

void RocksDbFiles::for_each_key(std::size_t family, std::string_view from,
                                const std::function<bool(std::string_view)>& visit) const {
  rocksdb::SetPerfLevel(rocksdb::kDisable);
  rocksdb::ReadOptions options;
  options.total_order_seek = true;
  options.fill_cache = false;
  const std::unique_ptr<rocksdb::Iterator> at(db_->NewIterator(options, handle(family)));
  for (at->Seek(from); at->Valid() && visit(at->key().ToStringView());) at->Next();
  check(at->status());
}

std::uint64_t RocksDbFiles::erased_keys_passed() { return rocksdb::get_perf_context()->internal_delete_skipped_count; }

bool RocksDbFiles::has_keys_in(std::size_t family, const KeyRange& range) const {
  Scanner scanner(*this, family, /*within_prefix=*/false);
  scanner.start({range.from, range.to, Direction::kForward});
  return scanner.row() != nullptr;
}

std::string RocksDbFiles::path_of_written(std::size_t family) const {
  return folder_ + '/' + std::string(kWrittenPrefix) + std::to_string(family);
}

void RocksDbFiles::write_file(std::size_t family, const PackedTable& table, std::span<const SortedRef> rows) {
  constexpr std::size_t kAhead = 8;
  constexpr std::size_t kBufferBytes = std::size_t{256} << 10U;
  open();
  WrittenFile written{.family = family};
  for (const KeyRange& range : table.erased_ranges()) {
    if (has_keys_in(family, range)) written.dead.push_back(range);
  }
  if (rows.empty() && written.dead.empty()) return;

  rocksdb::SetPerfLevel(rocksdb::kDisable);
  const rocksdb::Options options = db_->GetOptions(handle(family));
  rocksdb::EnvOptions file_options(options);
  file_options.writable_file_max_buffer_size = kBufferBytes;
  rocksdb::SstFileWriter file(file_options, options, handle(family), /*invalidate_page_cache=*/false);
  // If the last one were still there, it would be a link to a live file.
  std::filesystem::remove(path_of_written(family));
  check(file.Open(path_of_written(family)));
  for (const KeyRange& range : written.dead) check(file.DeleteRange(range.from, range.to));
  const PackedLog& log = table.log();
  std::size_t tombstones = 0;
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (at + kAhead < rows.size()) log.prefetch(rows[at + kAhead].ref);
    const PackedLog::Row row = log.row(rows[at].ref);
    const bool erases = row.kind == PackedLog::Kind::kTombstone;
    tombstones += erases ? 1 : 0;
    check(erases ? file.Delete(row.key) : file.Put(row.key, row.value));
  }
  rocksdb::ExternalSstFileInfo info;
  check(file.Finish(&info));
  written.bytes = info.file_size;
  if (is_mostly_tombstones(tombstones, rows.size())) written.dead.push_back({info.smallest_key, info.largest_key});
  written_.push_back(std::move(written));
}

void RocksDbFiles::ingest() {
  const std::vector<WrittenFile> written = std::exchange(written_, {});
  if (written.empty()) return;
  // RocksDB holds back only writes to its memtables.
  while (property(kSummaries, Properties::kIsWriteStopped) != 0 &&
         property(kSummaries, Properties::kBackgroundErrors) == 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  std::vector<rocksdb::IngestExternalFileArg> files(written.size());
  for (std::size_t i = 0; i < written.size(); ++i) {
    files[i].column_family = handle(written[i].family);
    files[i].external_files = {path_of_written(written[i].family)};
    files[i].options.move_files = true;
    files[i].options.fill_cache = false;
  }
  check(db_->IngestExternalFiles(files));
  for (const WrittenFile& file : written) {
    resources_.rocksdb->monitor->count_spill(file.bytes);
    // Left to itself RocksDB compacts only as new data arrives, and would keep expired windows on disk until then.
    for (const KeyRange& range : file.dead) {
      const rocksdb::Slice from = range.from;
      const rocksdb::Slice to = range.to;
      check(db_->SuggestCompactRange(handle(file.family), &from, &to));
    }
    if (!deferred_[file.family]) check(merge_small_files(*db_, *handle(file.family)));
  }
}

void RocksDbFiles::defer_compactions(std::size_t family, bool defer) {
  if (deferred_[family] == defer) return;
  open();
  check(db_->SetOptions(handle(family), {{"disable_auto_compactions", defer ? "true" : "false"}}));
  deferred_[family] = defer;
}

std::uint64_t RocksDbFiles::newest_file() const {
  std::vector<rocksdb::LiveFileMetaData> files;
  db_->GetLiveFilesMetaData(&files);
  std::uint64_t newest = 0;
  for (const auto& file : files) newest = std::max(newest, file.file_number);
  return newest;
}

bool RocksDbFiles::is_mostly_new(std::size_t family) const {
  constexpr std::uint64_t kWorthwhileBytes = std::uint64_t{16} << 20U;
  std::uint64_t fresh = 0;
  std::uint64_t old = 0;
  rocksdb::ColumnFamilyMetaData tree;
  db_->GetColumnFamilyMetaData(handle(family), &tree);
  for (const auto& level : tree.levels) {
    for (const auto& file : level.files) (file.file_number > copied_through_ ? fresh : old) += file.size;
  }
  return fresh > std::max(old, kWorthwhileBytes);
}

// With the upper levels full, the next few updates would push them down, and so rewrite most files.
bool RocksDbFiles::compact_for_sharing(std::atomic<bool>& closing) const {
  rocksdb::CompactRangeOptions options;
  options.canceled = &closing;
  options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kSkip;
  bool compacted = false;
  for (std::size_t family = kSummaries + 1; is_open_ && family < names_.size(); ++family) {
    if (!is_mostly_new(family)) continue;
    const auto status = db_->CompactRange(options, handle(family), nullptr, nullptr);
    if (closing) throw StoreUnavailable("the task's state has closed");
    check(status);
    compacted = true;
  }
  return compacted;
}

void RocksDbFiles::link_copy(const std::string& folder, bool as_base) {
  open();
  rocksdb::Checkpoint* made = nullptr;
  check(rocksdb::Checkpoint::Create(db_.get(), &made));
  // There is nothing to flush, and a flush could wait for compactions.
  check(std::unique_ptr<rocksdb::Checkpoint>(made)->CreateCheckpoint(folder, /*log_size_for_flush=*/UINT64_MAX));
  check_manifests(folder);
  if (as_base) copied_through_ = newest_file();
}

// All its families are opened, since a damaged MANIFEST can pass for an earlier one, whose files are gone.
std::vector<std::string> RocksDbFiles::summaries_in(const std::string& copy) const {
  rocksdb::DBOptions options;
  options.info_log = db_->GetDBOptions().info_log;
  options.max_file_opening_threads = 1;
  std::vector<rocksdb::ColumnFamilyDescriptor> descriptors;
  for (const auto& family : families_) {
    descriptors.emplace_back(family->GetName(), db_->GetOptions(family.get()));
    descriptors.back().options.cf_paths.clear();  // They name the live folder, whose files compactions remove.
  }
  std::unique_ptr<rocksdb::DB> opened;
  std::vector<rocksdb::ColumnFamilyHandle*> handles;
  check_open(rocksdb::DB::OpenForReadOnly(options, copy, descriptors, &handles, &opened));
  for (auto* each : handles) check(opened->DestroyColumnFamilyHandle(each));
  std::vector<std::string> found(families_.size() - 1);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (const auto status = opened->Get({}, name_of(i + 1), &found[i]); !status.IsNotFound()) check(status);
  }
  return found;
}

void RocksDbFiles::check(const rocksdb::Status& status) const {
  if (!status.ok()) fail(status, is_damage(status));
}

void RocksDbFiles::check_open(const rocksdb::Status& status) const {
  if (!status.ok()) fail(status, is_unreadable(status));
}

void RocksDbFiles::check_manifests(const std::string& folder) const {
  if (const auto why = find_manifest_damage(folder)) fail(rocksdb::Status::Corruption(*why), true);
}

void RocksDbFiles::fail(const rocksdb::Status& status, bool damaged) const {
  if (!damaged) throw std::runtime_error("the local state in " + folder_ + " failed: " + status.ToString());
  damage_->raise(status.ToString());
  throw StateDamaged(folder_, status.ToString());
}

struct RocksDbFiles::Scanner::Iterator {
  rocksdb::Slice lower;
  rocksdb::Slice upper;
  std::unique_ptr<rocksdb::Iterator> at;
};

RocksDbFiles::Scanner::Scanner(const RocksDbFiles& files, std::size_t family, bool within_prefix)
    : files_(files), iterator_(std::make_unique<Iterator>()) {
  rocksdb::ReadOptions options;
  options.iterate_lower_bound = &iterator_->lower;
  options.iterate_upper_bound = &iterator_->upper;
  options.total_order_seek = !within_prefix;
  iterator_->at.reset(files.db_->NewIterator(options, files.handle(family)));
}

RocksDbFiles::Scanner::~Scanner() = default;

void RocksDbFiles::Scanner::start(const ScanRange& range) {
  rocksdb::SetPerfLevel(rocksdb::kEnableCount);  // For `erased_keys_passed`.
  iterator_->lower = range.from;
  iterator_->upper = range.to;
  direction_ = range.direction;
  direction_ == Direction::kForward ? iterator_->at->Seek(iterator_->lower) : iterator_->at->SeekToLast();
  read();
}

void RocksDbFiles::Scanner::advance() {
  direction_ == Direction::kForward ? iterator_->at->Next() : iterator_->at->Prev();
  read();
}

void RocksDbFiles::Scanner::read() {
  const rocksdb::Iterator& at = *iterator_->at;
  at_end_ = !at.Valid();
  if (at_end_) return files_.check(at.status());
  row_ = {at.key().ToStringView(), at.value().ToStringView(), PackedLog::Kind::kValue};
}

}  // namespace millrace::state
