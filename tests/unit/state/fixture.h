#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "worker/state/buffer/store_reader.h"
#include "worker/state/engines/memory_engine.h"
#include "worker/state/stores.h"

namespace millrace::state {

enum class Kept : std::uint8_t { kInRocksDb, kInMemory, kByUser };

inline std::string name_of(const testing::TestParamInfo<Kept>& kept) {
  return kept.param == Kept::kInRocksDb ? "RocksDb" : kept.param == Kept::kInMemory ? "Memory" : "User";
}

struct Logged {
  std::size_t store = 0;
  std::string key;
  std::optional<std::string> value;
  Millis timestamp = 0;
  bool operator==(const Logged&) const = default;
};

class Changelog final : public ChangelogWriter {
 public:
  void write(std::size_t store, const ChangelogRecord& record) override {
    records.push_back({store, std::string(record.key), std::optional<std::string>(record.value), record.timestamp});
  }
  std::vector<Logged> records;
};

// A task with one store of each kind and their changelogs, driven as a worker would.
class Rig {
 public:
  static constexpr std::size_t kTable = 0;
  static constexpr std::size_t kWindows = 1;
  static constexpr std::size_t kJoin = 2;
  static constexpr std::size_t kSessions = 3;
  static constexpr Millis kRetention = 200'000;

  explicit Rig(Kept kept, std::size_t memory_bytes = std::size_t{8} << 20U) : resources(make_resources(memory_bytes)) {
    std::string pattern = testing::TempDir() + "millrace-state-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make a temporary folder");
    folder = pattern;
    definitions = {{.name = "default"},
                   {.name = "windows", .kind = StoreKind::kWindow, .retention_ms = kRetention},
                   {.name = "join", .kind = StoreKind::kWindow, .retention_ms = kRetention, .keeps_duplicates = true},
                   {.name = "sessions", .kind = StoreKind::kSession, .retention_ms = kRetention}};
    for (auto& definition : definitions) {
      if (kept == Kept::kInMemory) definition.engine = StoreEngine::kMemory;
      if (kept == Kept::kByUser) definition.open_engine = [](const std::string&) { return make_memory_engine(); };
    }
    reopen();
  }
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() {
    state.reset();
    std::filesystem::remove_all(folder);
  }

  // As after a crash.
  void reopen() {
    state.reset();
    state = TaskState::open(resources, folder, definitions);
  }

  void commit() {
    state->write_changelogs(changelog);
    const std::vector<StorePosition> positions(definitions.size(), end());
    state->apply(positions);
  }

  void replay_tail() {
    for (std::size_t store = 0; store < definitions.size(); ++store) {
      std::vector<ChangelogRecord> tail;
      for (auto at = static_cast<std::size_t>(state->position(store).offset); at < changelog.records.size(); ++at) {
        const Logged& record = changelog.records[at];
        if (record.store == store) tail.push_back({record.key, record.value, record.timestamp});
      }
      state->restore(store, tail, end());
    }
  }

  [[nodiscard]] StorePosition end() const {
    return {.offset = static_cast<std::int64_t>(changelog.records.size()), .topic_id = "topic"};
  }

  [[nodiscard]] KeyValueStore<std::string> table() const { return {*state, kTable, codec}; }
  [[nodiscard]] WindowStore<std::string> windows() const { return {*state, kWindows, codec}; }
  [[nodiscard]] WindowStore<std::string> join() const { return {*state, kJoin, codec}; }
  [[nodiscard]] SessionStore<std::string> sessions() const { return {*state, kSessions, codec}; }

  std::shared_ptr<Resources> resources;
  std::shared_ptr<Codec<std::string>> codec = std::make_shared<BytesCodec>();
  std::filesystem::path folder;
  std::vector<StoreDefinition> definitions;
  std::unique_ptr<TaskState> state;
  Changelog changelog;
};

inline std::vector<std::string> values(Scan<std::string> scan) {
  std::vector<std::string> found;
  while (const auto* item = scan.next()) found.push_back(item->value);
  return found;
}

// Of the RocksDB table files in a folder, which a compaction may be removing.
inline std::uintmax_t table_bytes(const std::filesystem::path& folder) {
  std::uintmax_t total = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    std::error_code vanished;
    const auto size = file.file_size(vanished);
    if (!vanished && file.path().extension() == ".sst") total += size;
  }
  return total;
}

}  // namespace millrace::state
