#include "worker/state/engines/rocksdb_engine.h"

#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "worker/state/engines/damage.h"
#include "worker/state/engines/layered_database.h"
#include "worker/state/engines/layered_scan.h"
#include "worker/state/engines/store_unavailable.h"
#include "worker/state/schema/store_encoding.h"

namespace millrace::state {
namespace {

// How threads other than the owner reach a database.
struct CheckpointGate {
  // Call with the mutex held.
  [[nodiscard]] LayeredDatabase& sound_database() const {
    if (database == nullptr) throw StoreUnavailable("the task's state has closed");
    database->files().damage()->throw_if_raised();
    return *database;
  }

  std::atomic<bool> closing = false;
  std::mutex mutex;                     // Held throughout a checkpoint.
  LayeredDatabase* database = nullptr;  // Null once it has closed.
};

struct GatedDatabase {
  GatedDatabase(const Resources& resources, const std::string& folder, const std::vector<std::string>& stores)
      : layers(resources, folder, stores) {
    gate->database = &layers;
  }
  GatedDatabase(const GatedDatabase&) = delete;
  GatedDatabase& operator=(const GatedDatabase&) = delete;
  ~GatedDatabase() {
    gate->closing = true;
    const std::scoped_lock lock(gate->mutex);
    gate->database = nullptr;
  }

  LayeredDatabase layers;
  std::shared_ptr<CheckpointGate> gate = std::make_shared<CheckpointGate>();
};

class RocksDbEngine final : public ByteStore {
 public:
  RocksDbEngine(std::shared_ptr<LayeredDatabase> database, std::size_t family)
      : database_(std::move(database)), family_(family) {}

  bool get(std::string_view key, std::string& value) const override {
    return key == kSummaryKey ? database_->get(RocksDbFiles::kSummaries, name(), value)
                              : database_->get(family_, key, value);
  }

  void scan(std::string_view from, std::string_view to, Direction direction, const Visitor& visit) const override {
    database_->scan(family_, {from, to, direction}, nullptr, visit);
  }
  void own_scan(std::string_view from, std::string_view to, Direction direction, const Visitor& visit) override {
    database_->scan(family_, {from, to, direction}, &kept_, visit);
  }
  void end_own_scans() override { kept_.scanner.reset(); }

  void put(std::string_view key, std::string_view value) override {
    key == kSummaryKey ? database_->write(RocksDbFiles::kSummaries, name(), value)
                       : database_->write(family_, key, value);
  }
  void erase(std::string_view key) override { database_->write(family_, key, std::nullopt); }
  void erase_range(std::string_view from, std::string_view to) override { database_->erase_range(family_, from, to); }
  void expire_before(std::int64_t time) override { database_->expire_before(family_, time); }
  [[nodiscard]] bool wants_sorted_writes() const override { return false; }
  void commit() override {
    end_own_scans();
    database_->commit();
  }

  void persist(bool wait) override { wait ? database_->spill() : database_->spill_in_background(); }
  void set_bulk_loading(bool loading) override { database_->set_bulk_loading(family_, loading); }

  [[nodiscard]] std::uint64_t erased_keys_passed() const override {
    return dead_rows_passed() + RocksDbFiles::erased_keys_passed();
  }

 private:
  [[nodiscard]] const std::string& name() const { return database_->files().name_of(family_); }

  std::shared_ptr<LayeredDatabase> database_;
  std::size_t family_;
  LayeredDatabase::KeptScanner kept_;
};

}  // namespace

RocksDbEngines open_rocksdb(const Resources& resources, const std::string& folder,
                            const std::vector<std::string>& names) {
  const auto gated = std::make_shared<GatedDatabase>(resources, folder, names);
  const std::shared_ptr<LayeredDatabase> database(gated, &gated->layers);
  RocksDbEngines opened{.damage = database->files().damage()};
  for (std::size_t i = 0; i < names.size(); ++i) {
    opened.engines.push_back(std::make_unique<RocksDbEngine>(database, RocksDbFiles::kSummaries + 1 + i));
  }
  opened.checkpoint = [gate = gated->gate](const std::string& copy) {
    const std::scoped_lock lock(gate->mutex);
    LayeredDatabase& open = gate->sound_database();
    open.spill();
    // What is committed during a compaction, which can be long, belongs in the copy too.
    if (open.files().compact_for_sharing(gate->closing)) open.spill();
    open.link_copy(copy, /*as_base=*/true);
    // Commits go on meanwhile, so only the copy itself knows which of them it holds.
    return open.files().summaries_in(copy);
  };
  opened.freeze = [gate = gated->gate](const std::string& copy) {
    const std::scoped_lock lock(gate->mutex);
    LayeredDatabase& open = gate->sound_database();
    open.spill();
    if (!copy.empty()) open.link_copy(copy, /*as_base=*/false);
  };
  return opened;
}

void destroy_rocksdb(const std::string& folder) { RocksDbFiles::destroy(folder); }

}  // namespace millrace::state
