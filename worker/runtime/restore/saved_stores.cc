#include "worker/runtime/restore/saved_stores.h"

#include <fmt/format.h>

#include <utility>

#include "state-backup/record_file.h"
#include "worker/runtime/restore/snapshot_choice.h"
#include "worker/runtime/topics/required_topics.h"

namespace millrace::runtime {
namespace {

class RowWriter final : public state::ChangelogWriter {
 public:
  explicit RowWriter(backup::RecordFileWriter& file) : file_(file) {}
  void write(std::size_t /*store*/, const state::ChangelogRecord& record) override {
    file_.add({record.key, record.value, record.timestamp});
  }

 private:
  backup::RecordFileWriter& file_;
};

}  // namespace

backup::SavedStore to_saved(const state::StoreDefinition& store, const std::string& application_id) {
  const bool in_database = store.engine == state::StoreEngine::kRocksDb && !store.open_engine;
  return {.storage_name = store.storage_name(),
          .changelog = store.logged ? changelog_topic(application_id, store) : "",
          .rows = in_database ? "" : rows_file(store.storage_name()),
          .kind = static_cast<int>(store.kind),
          .retention_ms = store.retention_ms,
          .window_size_ms = store.window_size_ms,
          .lead_ms = store.lead_ms,
          .keeps_duplicates = store.keeps_duplicates,
          .indexed_by_time = store.indexed_by_time,
          .definition = definition_text(store)};
}

state::StoreDefinition to_definition(const backup::SavedStore& store) {
  if (store.kind < 0 || std::cmp_greater_equal(store.kind, state::kStoreSchemas.size())) {
    throw backup::Error(fmt::format("store {} is of a kind that only a newer Millrace knows", store.storage_name));
  }
  return {.name = store.storage_name,
          .kind = static_cast<state::StoreKind>(store.kind),
          .logged = !store.changelog.empty(),
          .retention_ms = store.retention_ms,
          .window_size_ms = store.window_size_ms,
          .lead_ms = store.lead_ms,
          .keeps_duplicates = store.keeps_duplicates,
          .indexed_by_time = store.indexed_by_time};
}

std::string rows_file(const std::string& storage_name) { return "rows." + storage_name; }

void write_rows(const state::Checkpointer& state, std::size_t store, const std::filesystem::path& file) {
  backup::RecordFileWriter out(file);
  RowWriter writer(out);
  state.export_entries(store, writer);
  out.finish();
}

std::string seed_name(const std::string& task) { return task + ".unlogged"; }

state::StorePosition seeded_position(const std::string& generation) { return {.topic_id = "seed-" + generation}; }

}  // namespace millrace::runtime
