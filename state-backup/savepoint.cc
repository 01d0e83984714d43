#include "state-backup/savepoint.h"

#include <fmt/format.h>

#include "common/base/stored_json.h"
#include "state-backup/checksum.h"
#include "state-backup/file_json.h"
#include "state-backup/manifest.h"

namespace millrace::backup {

using json = StoredJson;

// These member names are the stored format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedStore, storage_name, changelog, rows, kind, retention_ms, window_size_ms,
                                   lead_ms, keeps_duplicates, indexed_by_time, definition)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedInput, offset, end, unread, lane)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedTask, subtopology, partition, progress, inputs, stores, files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedTopic, role, id, partitions, max_batch_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Savepoint, name, attempt, application_id, taken_at_ms, app_record, topics, read,
                                   written, written_prefixes, tasks)

namespace {

constexpr int kMaxDepth = 10;

void require_plain(std::string_view name) {
  if (is_plain_name(name)) return;
  throw Error(fmt::format("it has the name {:?}, which could leave its folder", name.substr(0, 200)));
}

void check_task(const SavedTask& task, const Savepoint& savepoint) {
  require_plain(task.id());
  std::set<std::string_view> files;
  for (const File& file : task.files) {
    require_plain(file.name);
    require_plain(file.object);
    if (!files.insert(file.name).second) throw Error(fmt::format("it names the file {} twice", file.name));
  }
  const auto require_file = [&](const std::string& name) {
    if (!files.contains(name)) throw Error(fmt::format("task {} lacks its file {:.200?}", task.id(), name));
  };
  const auto require_topic = [&](const std::string& name, bool own) {
    const auto topic = savepoint.topics.find(name);
    if (topic == savepoint.topics.end() || task.partition < 0 || task.partition >= topic->second.partitions ||
        (own && topic->second.role == SavedTopic::Role::kInput)) {
      throw Error(fmt::format("task {} has no partition of its own in topic {:.200?}", task.id(), name));
    }
  };
  for (const auto& [topic, input] : task.inputs) {
    require_topic(topic, !input.unread.empty());
    for (const std::string& file : input.unread) require_file(file);
  }
  for (const SavedStore& store : task.stores) {
    require_plain(store.storage_name);
    if (!store.changelog.empty()) require_topic(store.changelog, true);
    if (!store.rows.empty()) require_file(store.rows);
  }
}

}  // namespace

std::uint64_t SavedTask::bytes() const {
  std::uint64_t sum = 0;
  for (const File& file : files) sum += file.bytes;
  return sum;
}

std::uint64_t Savepoint::bytes() const {
  std::uint64_t sum = 0;
  for (const SavedTask& task : tasks) sum += task.bytes();
  return sum;
}

std::string encode_savepoint(const Savepoint& savepoint) {
  const json body = savepoint;
  return encode_versioned({{"checksum", Checksum().add(compact(body)).finish()}, {"savepoint", body}},
                          kSavepointFormat);
}

Savepoint decode_savepoint(std::string_view text) {
  try {
    const json whole = decode_versioned<NewerFormat>(text, kMaxDepth, kSavepointFormat,
                                                     "it has the newer format {}, and this version reads up to {}");
    if (whole.at("format") != kSavepointFormat) throw Error("it has no format that Millrace ever wrote");
    auto savepoint = whole.at("savepoint").get<Savepoint>();
    require_plain(savepoint.name);
    require_plain(savepoint.attempt);
    for (const auto& [name, topic] : savepoint.topics) {
      if (topic.role > SavedTopic::Role::kWindowChangelog) throw Error("it has a topic of no known kind");
    }
    for (const SavedTask& task : savepoint.tasks) check_task(task, savepoint);
    if (whole.at("checksum") != Checksum().add(compact(whole.at("savepoint"))).finish()) {
      throw Error("it does not match its checksum");
    }
    return savepoint;
  } catch (const json::exception& error) {
    throw Error(fmt::format("it is damaged: {:.200}", error.what()));
  }
}

}  // namespace millrace::backup
