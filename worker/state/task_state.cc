#include "worker/state/task_state.h"

#include <stdexcept>
#include <system_error>
#include <utility>

#include "worker/state/buffer/buffered_store.h"
#include "worker/state/checkpointer.h"
#include "worker/state/engines/damage.h"
#include "worker/state/engines/memory_engine.h"
#include "worker/state/engines/rocksdb_engine.h"

namespace millrace::state {
namespace {

using CopyDatabase = decltype(RocksDbEngines::checkpoint);
using FreezeDatabase = decltype(RocksDbEngines::freeze);
using Engines = std::vector<std::unique_ptr<ByteStore>>;

bool in_rocksdb(const StoreDefinition& store) { return store.engine == StoreEngine::kRocksDb && !store.open_engine; }

class TaskCheckpointer final : public Checkpointer {
 public:
  // The two functions are empty if there is no database.
  TaskCheckpointer(std::vector<std::shared_ptr<const CommittedStore>> stores, CopyDatabase copy_database,
                   FreezeDatabase freeze_database, std::shared_ptr<DamageFlag> damage)
      : stores_(std::move(stores)),
        copy_database_(std::move(copy_database)),
        freeze_database_(std::move(freeze_database)),
        damage_(std::move(damage)) {}

  [[nodiscard]] DamageFlag& damage() const override { return *damage_; }

  [[nodiscard]] std::vector<StorePosition> write(const std::filesystem::path& folder) const override {
    std::filesystem::create_directories(std::filesystem::absolute(folder).parent_path());
    std::vector<StorePosition> positions(stores_.size());
    if (!copy_database_) {
      for (const auto& store : stores_) store->require_open();
      std::filesystem::create_directory(folder);
      return positions;
    }
    const std::vector<std::string> summaries = copy_database_(folder.string());
    auto next = summaries.begin();
    for (std::size_t i = 0; i < stores_.size(); ++i) {
      if (!in_rocksdb(stores_[i]->definition())) continue;
      if (const std::string& bytes = *next++; !bytes.empty()) {
        const std::string& name = stores_[i]->definition().name;
        positions[i] = decode_summary(stores_[i]->encoding(), bytes, name).value_or(Summary()).position;
      }
    }
    return positions;
  }

  void flush() const override {
    if (freeze_database_) freeze_database_("");
  }

  void freeze(const std::filesystem::path& folder) const override {
    std::filesystem::create_directories(freeze_database_ ? std::filesystem::absolute(folder).parent_path() : folder);
    if (freeze_database_) freeze_database_(folder.string());
  }

  void export_entries(std::size_t store, ChangelogWriter& writer) const override {
    stores_.at(store)->export_entries(store, writer);
  }

 private:
  std::vector<std::shared_ptr<const CommittedStore>> stores_;
  CopyDatabase copy_database_;
  FreezeDatabase freeze_database_;
  std::shared_ptr<DamageFlag> damage_;
};

class Task final : public TaskState {
 public:
  Task(std::vector<StoreDefinition> definitions, Engines engines, const std::shared_ptr<DecodedBudget>& budget,
       RocksDbEngines database) {
    std::vector<std::shared_ptr<const CommittedStore>> all;
    for (std::size_t i = 0; i < definitions.size(); ++i) {
      auto committed = std::make_shared<CommittedStore>(std::move(definitions[i]), std::move(engines[i]), lock_);
      all.push_back(committed);
      stores_.push_back(std::make_unique<BufferedStore>(std::move(committed), budget, buffered_bytes_));
    }
    if (!database.damage) database.damage = std::make_shared<DamageFlag>("");
    checkpointer_ = std::make_shared<TaskCheckpointer>(std::move(all), std::move(database.checkpoint),
                                                       std::move(database.freeze), std::move(database.damage));
  }

  [[nodiscard]] StorePosition position(std::size_t store) const override { return committed(store).summary().position; }

  void restore(std::size_t store, std::span<const ChangelogRecord> records, const StorePosition& reached) override {
    if (stores_.at(store)->has_writes()) throw std::logic_error("a store with uncommitted writes cannot be restored");
    committed(store).restore(records, reached);
    stores_[store]->reset();
  }

  void wipe(std::size_t store) override {
    committed(store).wipe();
    stores_[store]->reset();
  }

  [[nodiscard]] std::size_t buffered_bytes() const override { return buffered_bytes_; }

  void write_changelogs(ChangelogWriter& writer) override {
    for (std::size_t i = 0; i < stores_.size(); ++i) stores_[i]->write_changelog(i, writer);
  }

  void seal() override {
    if (sealed_) throw std::logic_error("a commit began before the last one was applied");
    std::vector<Batch> batches;
    batches.reserve(stores_.size());
    for (const auto& store : stores_) batches.push_back(store->seal());
    sealed_ = std::move(batches);
    buffered_bytes_ = 0;
  }

  void apply(std::span<const StorePosition> positions) override {
    if (!positions.empty() && positions.size() != stores_.size()) {
      throw std::logic_error("a commit needs one position per store");
    }
    if (!sealed_) seal();
    std::vector<Batch> batches = *std::exchange(sealed_, std::nullopt);
    for (std::size_t i = 0; i < stores_.size(); ++i) {
      committed(i).end_bulk_load();
      if (!positions.empty()) batches[i].set_position(positions[i]);
    }
    {
      const auto writing = lock_->for_writing();
      for (std::size_t i = 0; i < stores_.size(); ++i) committed(i).stage(batches[i]);
      for (std::size_t i = 0; i < stores_.size(); ++i) committed(i).commit(batches[i]);
    }
    for (const auto& store : stores_) store->finish_commit();
  }

  void discard() override {
    for (const auto& store : stores_) store->reset();
    sealed_.reset();
    buffered_bytes_ = 0;
  }

  void persist(bool wait) override {
    for (const auto& store : stores_) {
      store->committed()->end_bulk_load();
      store->committed()->engine().persist(wait);
    }
  }

  [[nodiscard]] std::optional<Horizon> horizon(std::size_t store) const override {
    const CommittedStore& data = committed(store);
    if (!data.encoding().timed()) return std::nullopt;
    return Horizon{data.summary().newest, data.encoding().expired_before(data.summary().newest)};
  }

  [[nodiscard]] Store& store(std::size_t store) override { return *stores_.at(store); }

  [[nodiscard]] std::shared_ptr<const StoreReader> reader(std::size_t store) const override {
    return stores_.at(store)->committed();
  }

  [[nodiscard]] std::shared_ptr<const Checkpointer> checkpointer() const override { return checkpointer_; }

 private:
  [[nodiscard]] CommittedStore& committed(std::size_t store) const { return *stores_.at(store)->committed(); }

  std::shared_ptr<EngineLock> lock_ = std::make_shared<EngineLock>();
  std::size_t buffered_bytes_ = 0;
  std::vector<std::unique_ptr<BufferedStore>> stores_;
  std::optional<std::vector<Batch>> sealed_;  // By store.
  std::shared_ptr<const Checkpointer> checkpointer_;
};

// A user's engine cannot report damage, so every error but a std::system_error counts as damage. That guess drops the
// task's state, so it is made only if every store can be restored from a changelog.
std::unique_ptr<ByteStore> open_own(const StoreDefinition& store, const std::filesystem::path& folder,
                                    bool restorable) {
  try {
    return store.open_engine(folder.string());
  } catch (const std::system_error&) {
    throw;
  } catch (const std::runtime_error& error) {
    if (!restorable) throw;
    throw StateDamaged(folder.string(), error.what());
  }
}

// `task_folder` is empty where there is no disk.
std::unique_ptr<ByteStore> open_own_or_memory(const StoreDefinition& store, const std::filesystem::path& task_folder,
                                              bool restorable) {
  if (!store.open_engine) return make_memory_engine();
  std::filesystem::path folder;
  if (!task_folder.empty()) {
    if (store.storage_name().find('/') != std::string::npos) {
      throw std::runtime_error("the name of store '" + store.name + "' has a slash; rename it");
    }
    folder = task_folder / ("engine." + store.storage_name());
    std::filesystem::create_directories(folder);
  }
  auto engine = open_own(store, folder, restorable && !folder.empty());
  if (!engine) throw std::runtime_error("the function that opens the engine of store '" + store.name + "' gave null");
  return engine;
}

}  // namespace

std::unique_ptr<TaskState> TaskState::open(std::shared_ptr<Resources> resources, const std::filesystem::path& folder,
                                           std::vector<StoreDefinition> stores) {
  std::vector<std::string> names;
  for (const auto& store : stores) {
    if (in_rocksdb(store)) names.push_back(store.storage_name());
  }
  // A leftover database would miss later commits, and a store without a changelog could then mistake it for current.
  if (names.empty()) destroy_rocksdb(folder.string());
  std::filesystem::create_directories(folder);
  RocksDbEngines database = names.empty() ? RocksDbEngines() : open_rocksdb(*resources, folder.string(), names);
  Engines engines;
  const bool restorable = std::ranges::all_of(stores, &StoreDefinition::logged);
  auto family = database.engines.begin();
  for (const auto& store : stores) {
    engines.push_back(in_rocksdb(store) ? std::move(*family++) : open_own_or_memory(store, folder, restorable));
  }
  return std::make_unique<Task>(std::move(stores), std::move(engines), resources->decoded, std::move(database));
}

std::unique_ptr<TaskState> TaskState::in_memory(std::vector<StoreDefinition> stores) {
  constexpr std::size_t kDecodedBytes = std::size_t{16} << 20U;
  const auto budget = std::make_shared<DecodedBudget>();
  budget->bytes = kDecodedBytes;
  Engines engines;
  for (const auto& store : stores) engines.push_back(open_own_or_memory(store, {}, false));
  return std::make_unique<Task>(std::move(stores), std::move(engines), budget, RocksDbEngines());
}

}  // namespace millrace::state
