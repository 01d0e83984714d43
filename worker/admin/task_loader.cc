#include "worker/admin/task_loader.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/base/log.h"
#include "state-backup/record_file.h"
#include "worker/admin/takeover.h"
#include "worker/engine/progress.h"
#include "worker/runtime/commit/commit_stamp.h"
#include "worker/runtime/config/environment.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/restore/saved_stores.h"
#include "worker/state/checkpointer.h"

namespace millrace::runtime {
namespace {

namespace fs = std::filesystem;

// Long enough for a quota to hold a transaction up. One that is left open by a kill is aborted by the next run's fence.
constexpr Millis kTransactionTimeoutMs = 120'000;
constexpr Millis kCommitIntervalMs = 5000;
constexpr std::uint64_t kRecordsPerCheck = 1024;

std::vector<const backup::SavedStore*> stores_in_database(const backup::SavedTask& task) {
  std::vector<const backup::SavedStore*> stores;
  for (const backup::SavedStore& store : task.stores) {
    if (store.rows.empty()) stores.push_back(&store);
  }
  return stores;
}

std::unique_ptr<kafka::Sink> open_producer(const TaskLoader::Tools& tools, int number) {
  const kafka::Config config = data_producer_config(tools.options, tools.topics, {.produce_queue = tools.queue_bytes},
                                                    loader_id(tools.options, number), kTransactionTimeoutMs);
  for (DataClient client = choose_data_client(tools.options);;) {
    try {
      std::unique_ptr<kafka::Sink> producer = client.clients().make_sink(config, kTransactionTimeoutMs / 2);
      for (const auto& [topic, identity] : tools.topics.identities) producer->look_up(topic, kRequestTimeoutMs);
      producer->init_transactions();
      return producer;
    } catch (const kafka::Error& error) {
      if (!client.falls_back_on(error)) throw;
    }
  }
}

}  // namespace

class TaskLoader::ChangelogSender final : public state::ChangelogWriter {
 public:
  ChangelogSender(TaskLoader& loader, const std::string& topic)
      : loader_(loader), topic_(loader.producer_->topic(topic)), end_(&loader.ends_[topic]) {}

  void write(std::size_t /*store*/, const state::ChangelogRecord& record) override {
    loader_.send(
        {topic_, loader_.task_->partition, record.key, record.value, std::max<Millis>(record.timestamp, 0), {}, end_});
  }

 private:
  TaskLoader& loader_;
  kafka::TopicHandle topic_;
  std::int64_t* end_;
};

TaskLoader::TaskLoader(const Tools& tools, int number) : tools_(tools), producer_(open_producer(tools, number)) {}

LoadedTask TaskLoader::load(const backup::SavedTask& task, const fs::path& folder, const backup::Cancelled& cancelled) {
  const log::Scope scope({.task = task.id()});
  task_ = &task;
  folder_ = folder;
  cancelled_ = cancelled;
  loaded_ = {};
  ends_.clear();
  commit_by_ = steady_clock_ms() + kCommitIntervalMs;
  fs::create_directory(folder / "seed");

  std::vector<state::StoreDefinition> definitions;
  for (const backup::SavedStore* store : stores_in_database(task)) definitions.push_back(to_definition(*store));
  // RocksDB would take a folder that lacks its files for a new database.
  if (!definitions.empty() && !fs::exists(folder / "CURRENT"))
    throw backup::Error("task " + task.id() + " lacks its database");
  const auto database = state::TaskState::open(tools_.resources, folder, definitions);
  std::size_t index = 0;
  for (const backup::SavedStore& store : task.stores) {
    const fs::path seed = folder / "seed" / rows_file(store.storage_name);
    if (store.changelog.empty()) {
      store.rows.empty() ? write_rows(*database->checkpointer(), index++, seed) : fs::rename(folder / store.rows, seed);
      continue;
    }
    ChangelogSender changelog(*this, store.changelog);
    if (store.rows.empty()) {
      database->checkpointer()->export_entries(index++, changelog);
      continue;
    }
    backup::RecordFileReader rows(folder / store.rows);
    while (const backup::FileRecord* row = rows.next())
      changelog.write(0, {row->key.value_or(""), row->value, row->timestamp});
  }
  for (const auto& [topic, input] : task.inputs) {
    if (tools_.topics.identities.contains(topic)) write_unread(topic, input);
  }
  commit();
  store_seed();
  store_snapshot(*database);
  return loaded_;
}

void TaskLoader::write_unread(const std::string& topic, const backup::SavedInput& input) {
  topology::EventTimeProgress progress = topology::decode_progress(task_->progress);
  const topology::Overtaking ahead = progress.overtaking[topology::progress_id(topic)];
  MovedOvertaking& moved = loaded_.moved[topic];
  const kafka::TopicHandle handle = producer_->topic(topic);
  for (const std::string& file : input.unread) {
    backup::RecordFileReader records(folder_ / file);
    while (const backup::FileRecord* record = records.next()) {
      std::int64_t* end = record->offset < ahead.read_to ? &moved.read_to : nullptr;
      if (end != nullptr && record->offset <= ahead.last.offset) end = &moved.through_last;
      send({handle, task_->partition, record->key, record->value, record->timestamp, record->headers, end});
    }
  }
}

void TaskLoader::store_seed() {
  const std::string name = seed_name(task_->id());
  if (fs::is_empty(folder_ / "seed")) return;
  tools_.repository.erase(name, tools_.topics.cluster_id, cancelled_);
  tools_.repository.upload({.task = name,
                            .taken_at_ms = wall_clock_ms(),
                            .labels = {tools_.generation},
                            .cluster_id = tools_.topics.cluster_id},
                           folder_ / "seed", cancelled_);
}

// The database holds just what the changelogs now do, so it only needs to be told where those end.
void TaskLoader::store_snapshot(state::TaskState& database) {
  const Millis now = wall_clock_ms();
  backup::Manifest draft{.task = task_->id(), .taken_at_ms = now, .cluster_id = tools_.topics.cluster_id};
  std::int64_t offsets = 0;
  std::size_t index = 0;
  for (const backup::SavedStore* store : stores_in_database(*task_)) {
    state::StorePosition at = seeded_position(tools_.generation);
    if (!store->changelog.empty()) {
      const std::int64_t end = ends_.at(store->changelog);
      at = {end, tools_.topics.identities.at(store->changelog).id, now, encode_history({.last_header = ""}, end)};
    }
    database.restore(index++, {}, at);
    draft.stores.push_back({store->storage_name, store->definition, at.topic_id, at.offset, at.caught_up_at_ms});
    offsets += at.offset;
  }
  if (offsets == 0) return;
  try {
    database.checkpointer()->freeze(folder_ / "snapshot");
    const backup::Manifest taken = tools_.repository.upload(std::move(draft), folder_ / "snapshot", cancelled_);
    loaded_.snapshot = {taken.id, now, offsets, taken.bytes(), taken.uploaded_bytes, wall_clock_ms() - now};
  } catch (const backup::Error& error) {
    if (cancelled_()) throw;
    log::warn("could not leave a snapshot, so workers will replay the changelog: {}", error.what());
  }
}

void TaskLoader::send(const kafka::Outgoing& record) {
  producer_->send(record);
  if (++unreported_ < kRecordsPerCheck) return;
  tools_.on_written(std::exchange(unreported_, 0));
  if (cancelled_()) throw backup::Error("the work was called off");
  producer_->poll();
  if (steady_clock_ms() >= commit_by_) commit();
}

void TaskLoader::commit() {
  if (producer_->in_transaction()) {
    producer_->begin_commit(commit_ended_);
    producer_->await_commit();
  }
  tools_.on_written(std::exchange(unreported_, 0));
  commit_by_ = steady_clock_ms() + kCommitIntervalMs;
}

}  // namespace millrace::runtime
