#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "state-backup/repository.h"

// A savepoint: one cut through all of an app's state, offsets and unread records. docs/savepoints.md gives the format.
namespace millrace::backup {

inline constexpr int kSavepointFormat = 1;
inline constexpr std::size_t kMaxSavepointBytes = std::size_t{64} << 20U;

// All that it takes to read a store's data without the version of the app that wrote it.
struct SavedStore {
  std::string storage_name;
  std::string changelog;  // Empty if it has none.
  std::string rows;       // The file that has its entries. Empty if the task's RocksDB database has them.
  int kind = 0;
  Millis retention_ms = 0;
  Millis window_size_ms = 0;
  Millis lead_ms = 0;
  bool keeps_duplicates = false;
  bool indexed_by_time = false;
  std::string definition;  // As in StoreState.
  bool operator==(const SavedStore&) const = default;
};

struct SavedInput {
  std::int64_t offset = 0;
  std::int64_t end = -1;            // Where the partition ended at the cut, if the app also writes the topic.
  std::vector<std::string> unread;  // Of a repartition topic: the files that have the records between the two.
  std::uint32_t lane = 0;           // The id by which the task's progress knows the input's lane.
  bool operator==(const SavedInput&) const = default;
};

struct SavedTask {
  std::string subtopology;
  int partition = 0;
  std::string progress;                      // As it was committed with the offsets.
  std::map<std::string, SavedInput> inputs;  // By topic.
  std::vector<SavedStore> stores;
  std::vector<File> files;
  bool operator==(const SavedTask&) const = default;

  [[nodiscard]] std::string id() const { return subtopology + "_" + std::to_string(partition); }
  [[nodiscard]] std::uint64_t bytes() const;
};

struct SavedTopic {
  // The numbers are stored.
  enum class Role : std::uint8_t { kInput, kRepartition, kKeyValueChangelog, kWindowChangelog };
  Role role = Role::kInput;
  std::string id;
  int partitions = 0;
  int max_batch_bytes = 0;
  bool operator==(const SavedTopic&) const = default;
};

// One worker's part has the same form, with that worker's tasks alone.
struct Savepoint {
  std::string name;
  std::string attempt;
  std::string application_id;
  Millis taken_at_ms = 0;
  std::string app_record;  // As the control topic had it. Opaque here.
  std::map<std::string, SavedTopic> topics;
  // The users' topics that the app read and wrote, and the prefixes of those that it chose for each record.
  std::set<std::string> read;
  std::set<std::string> written;
  std::set<std::string> written_prefixes;
  std::vector<SavedTask> tasks;
  bool operator==(const Savepoint&) const = default;

  [[nodiscard]] std::uint64_t bytes() const;
};

std::string encode_savepoint(const Savepoint& savepoint);

// Throws NewerFormat, or Error for one that is damaged, names what it does not have, or has a name that could leave its
// folder.
Savepoint decode_savepoint(std::string_view text);

}  // namespace millrace::backup
