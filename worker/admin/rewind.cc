#include "worker/admin/rewind.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "state-backup/savepoint_store.h"
#include "worker/admin/rewind_rules.h"
#include "worker/admin/takeover.h"
#include "worker/admin/task_loader.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/group/admission.h"
#include "worker/runtime/group/admission_rules.h"
#include "worker/runtime/restore/restore_rules.h"
#include "worker/runtime/restore/saved_stores.h"
#include "worker/runtime/topics/matching_topics.h"
#include "worker/runtime/topics/required_topics.h"
#include "worker/runtime/topics/topic_setup.h"
#include "worker/runtime/topics/topic_upkeep.h"
#include "worker/state/engines/damage.h"
#include "worker/state/engines/rocksdb_resources.h"

namespace millrace::runtime {
namespace {

namespace fs = std::filesystem;
using assignment::AppRecord;
using backup::SavedTask;
using Role = backup::SavedTopic::Role;

constexpr int kDownloadThreads = 4;

bool never() { return false; }

TopicKind kind_of(Role role) {
  if (role == Role::kRepartition) return TopicKind::kRepartition;
  return role == Role::kKeyValueChangelog ? TopicKind::kKeyValueChangelog : TopicKind::kWindowChangelog;
}

// The end of the run of tasks from `first` on that fits on the disk together.
std::size_t end_of_batch(std::span<const SavedTask> tasks, std::size_t first, std::uint64_t disk_bytes) {
  std::size_t end = first;
  for (std::uint64_t bytes = 0; end < tasks.size(); ++end) {
    bytes += tasks[end].bytes();
    if (bytes > disk_bytes && end > first) break;
  }
  return end;
}

// One try, from the start.
class Rewind {
 public:
  Rewind(kafka::Admin& admin, const WorkerOptions& options, const RewindOrder& order)
      : admin_(admin),
        options_(options),
        order_(order),
        source_(is_clone() ? order.clone_of : options.application_id),
        store_(*options.snapshots, source_) {}

  RewindOutcome run(const std::shared_ptr<const topology::Graph>& graph, Millis wait_until) {
    const AppRecord present = read_app_record(admin_, options_);
    if (is_done(present)) return {.done_before = true};
    read_savepoint();
    judge(graph);
    if (order_.only_checks) {
      require_free_names(present);
      fetch("checking", 0, saved_.tasks.size(), /*keep=*/false);
      return {};
    }
    await_no_workers(admin_, options_, wait_until);
    const std::size_t downloaded = end_of_batch(saved_.tasks, 0, order_.disk_bytes);
    fetch("downloading", 0, downloaded, /*keep=*/true);
    fetch("checking", downloaded, saved_.tasks.size(), /*keep=*/false);

    ControlEditor editor(admin_, options_);
    if (is_done(*editor.state().app)) return {.done_before = true};
    require_free_names(*editor.state().app);
    require_whole_inputs(saved_, graph_->layout(), ask_about_inputs());

    say("replacing the app's topics");
    AppRecord record = shut_out_workers(admin_, editor, marked(*editor.state().app), options_);
    delete_own_topics(admin_, record, options_);
    admin_.delete_group(options_.application_id);
    create_topics();
    record = load_tasks(editor, std::move(record), downloaded);
    say("committing the offsets");
    return finish(editor, record);
  }

 private:
  [[nodiscard]] bool is_clone() const { return !order_.clone_of.empty(); }
  [[nodiscard]] std::string origin() const { return source_ + "/" + order_.savepoint; }
  [[nodiscard]] fs::path folder_of(const SavedTask& task) const { return order_.folder / task.id(); }

  [[nodiscard]] bool is_done(const AppRecord& record) const {
    if (!is_clone()) return !order_.id.empty() && record.last_reset == order_.id && record.unfinished.empty();
    if (record.revision == 0 || record.unfinished == "clone") return false;
    if (record.cloned_from == origin()) return true;
    throw Fatal("AppExists",
                fmt::format("the app {} has run before, and a clone would replace its state; choose another "
                            "applicationId, or remove that app with `millrace cleanup`",
                            options_.application_id));
  }

  void read_savepoint() {
    say("reading the savepoint");
    std::optional<backup::Savepoint> found = store_.find(order_.savepoint, never);
    if (!found || found->application_id != source_) {
      std::vector<std::string> names = store_.names(never);
      names.resize(std::min<std::size_t>(names.size(), 10));
      throw Fatal("SavepointMissing",
                  fmt::format("{}/{} has no savepoint {}; {}", snapshot_url(options_), source_, order_.savepoint,
                              names.empty() ? "check spec.snapshots.url and the applicationId"
                                            : fmt::format("it has {}", fmt::join(names, ", "))));
    }
    saved_ = renamed_for(*std::move(found), options_.application_id);
    recorded_ = record_in(saved_);
    if (is_clone()) {
      // No worker of a clone may ever run the steps that write the other app's outputs, and no record is owed to those.
      recorded_.topology.clear();
      for (auto& [topic, passage] : recorded_.description.passages) passage.sinks.clear();
    }
    for (const SavedTask& task : saved_.tasks) {
      for (const backup::SavedStore& store : task.stores) to_definition(store);
    }
    for (const auto& [name, topic] : saved_.topics) {
      if (topic.role == Role::kInput) continue;
      if (!has_own_name(name, options_.application_id))
        throw backup::Error("the savepoint has another app's topic " + name);
      own_[name] = topic;
    }
  }

  void judge(const std::shared_ptr<const topology::Graph>& graph) {
    // State holds what was read, so a policy that keeps an app from a topic keeps it from that too.
    if (const auto why = is_clone() ? api::why_forbidden({.read = saved_.read}, options_.policies) : std::nullopt) {
      throw Fatal("PolicyViolation", "the savepoint was made from topics that this app may not read: " + *why);
    }
    try {
      graph_ =
          with_matching_topics(admin_, graph->continuing(history_for(topology::description_of(*graph), recorded_)));
    } catch (const topology::BuildError& error) {
      throw Fatal("IncompatibleState", error.what());
    }
    const topology::Layout& layout = graph_->layout();
    const std::string& id = options_.application_id;
    if (is_clone()) {
      require_own_outputs(saved_, layout);
      require_separate_topics(saved_, source_, layout);
    }
    require_whole_inputs(saved_, layout, ask_about_inputs());
    const std::set<std::string> dropped = dropped_inputs(saved_, layout);
    set_aside_ = still_resumable(dropped);

    // The app's topics as they will be.
    auto topics = admin_.describe_topics(topics_of(layout, id));
    for (const auto& [name, kind] : own_topics(layout, id)) topics.erase(name);
    for (const auto& [name, topic] : own_) topics[name] = {topic.id, topic.partitions};
    const api::TopologyDescription version =
        with_partitions(topology::description_of(*graph_), required_topics(layout, id, topics).fingerprint);
    const bool can_finish = !recorded_.topology.empty() && set_aside_ == dropped;
    require_fitting_change(saved_, api::compare(recorded_.description, version), can_finish);
  }

  std::set<std::string> still_resumable(const std::set<std::string>& topics) {
    try {
      return resumable_inputs(saved_, ask_about(topics));
    } catch (const kafka::Error& error) {
      if (error.code() == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) return {};
      throw;
    }
  }

  InputsNow ask_about_inputs() {
    std::set<std::string> names = continued_inputs(saved_, graph_->layout());
    for (const auto& [pattern, topics] : matches_in(graph_->layout())) names.insert(topics.begin(), topics.end());
    return ask_about(names);
  }

  InputsNow ask_about(const std::set<std::string>& names) {
    InputsNow inputs{.topics = admin_.describe_topics(names), .now = wall_clock_ms()};
    std::set<kafka::Partition> partitions;
    std::set<std::string> tables;
    for (const auto& [topic, identity] : inputs.topics) {
      for (int index = 0; index < identity.partitions; ++index) partitions.insert({topic, index});
      if (graph_->table_topics().contains(topic)) tables.insert(topic);
    }
    inputs.starts = admin_.list_offsets(partitions, kafka::Boundary::kStart);
    inputs.ends = admin_.list_offsets(partitions, kafka::Boundary::kHighWatermark);
    for (const auto& [topic, config] : admin_.topic_configs(tables)) {
      const TopicSettings settings = read_settings(config.values);
      if (settings.compacted == true) inputs.tombstone_retention_ms[topic] = settings.tombstone_retention_ms;
    }
    return inputs;
  }

  void require_free_names(const AppRecord& record) {
    require_unclaimed(admin_, recorded_.description, record, options_);
    if (record.revision == 0 && is_clone()) require_no_traces();
  }

  // An app of another program, such as Kafka Streams, has no record.
  void require_no_traces() {
    std::set<kafka::Partition> inputs;
    for (const auto& [partition, start] : ask_about_inputs().starts) inputs.insert(partition);
    const auto topics = admin_.describe_topics(recorded_.description.own_topics);
    if (topics.empty() && (inputs.empty() || admin_.committed_offsets(options_.application_id, inputs).empty())) return;
    throw Fatal("AppExists",
                fmt::format("{} exists already, and a clone would replace it; choose another applicationId",
                            topics.empty() ? "group " + options_.application_id : "topic " + topics.begin()->first));
  }

  // Without `keep` it only checks the files.
  void fetch(std::string_view doing, std::size_t first, std::size_t end, bool keep) {
    std::vector<std::pair<const SavedTask*, const backup::File*>> files;
    std::uint64_t total = 0;
    for (const SavedTask& task : std::span(saved_.tasks).subspan(first, end - first)) {
      if (keep) {
        fs::remove_all(folder_of(task));
        fs::create_directory(folder_of(task));
      }
      for (const backup::File& file : task.files) files.emplace_back(&task, &file);
      total += task.bytes();
    }
    if (files.empty()) return;
    std::atomic<std::uint64_t> done = 0;
    const auto describe = [&] {
      return fmt::format("{} tasks {} to {} of {}: {} of {} MiB", doing, first + 1, end, saved_.tasks.size(),
                         done >> 20U, total >> 20U);
    };
    say(describe());
    try {
      backup::in_parallel(files.size(), kDownloadThreads, never, [&](std::size_t i, const backup::Cancelled& given_up) {
        const auto [task, file] = files[i];
        store_.get_file(saved_, *task, *file, keep ? folder_of(*task) / file->name : fs::path(), given_up);
        done += file->bytes;
        say_if_due(describe);
      });
    } catch (const backup::Error& error) {
      throw backup::Error(fmt::format("savepoint {} cannot be read: {}", saved_.name, error.what()));
    }
  }

  // A name is recorded before the thing is made.
  [[nodiscard]] AppRecord marked(AppRecord record) const {
    for (const auto& [name, topic] : own_) record.description.own_topics.insert(name);
    for (const SavedTask& task : saved_.tasks) record.subtopologies.insert(task.subtopology);
    record.snapshot_urls.insert(snapshot_url(options_));
    record.unfinished = is_clone() ? "clone" : "reset";
    return record;
  }

  void create_topics() {
    OwnTopics kinds;
    std::map<std::string, int> partitions;
    for (const auto& [name, topic] : own_) {
      kinds[name] = kind_of(topic.role);
      partitions[name] = topic.partitions;
    }
    topics_ = create_and_describe(admin_, kinds, partitions, options_);
    // Someone may have raised the limit by hand, for the sake of records that are in the savepoint.
    for (auto& [name, settings] : topics_.settings) {
      const int needed = own_.at(name).max_batch_bytes;
      if (settings.max_batch_bytes >= needed) continue;
      admin_.alter_topic_config(name, {{"max.message.bytes", std::to_string(needed)}});
      settings.max_batch_bytes = needed;
    }
  }

  AppRecord load_tasks(ControlEditor& editor, AppRecord record, std::size_t downloaded) {
    const std::size_t tasks = saved_.tasks.size();
    const int count =
        std::clamp(static_cast<int>(std::min<std::size_t>(tasks, std::thread::hardware_concurrency())), 1, kMaxLoaders);
    const MemoryBudget memory = budget_memory(options_.memory_limit_bytes, count, /*has_stores=*/false);
    // The limit is there to spare running tasks, and none runs.
    spec::Snapshots unlimited = *options_.snapshots;
    unlimited.bandwidth_bytes_per_second = 0;
    const auto repository = backup::Repository::open(unlimited, options_.application_id, state::find_damage);
    std::atomic<std::size_t> done = 0;
    std::atomic<std::uint64_t> records = 0;
    const auto describe = [&] {
      return fmt::format("writing the changelogs: {} of {} tasks, {} records", done.load(), tasks, records.load());
    };
    const auto on_written = [&](std::uint64_t written) {
      records += written;
      say_if_due(describe);
    };
    const std::shared_ptr<state::Resources> resources = state::make_resources(memory.stores / 4);
    resources->rocksdb->compacts = false;
    const TaskLoader::Tools tools{options_,  topics_, generation_, *repository, resources, memory.produce_queue,
                                  on_written};
    std::deque<TaskLoader> loaders;
    for (int number = 0; number < count; ++number) loaders.emplace_back(tools, number);
    // It fails if a later run has begun, whose fence these loaders may have undone.
    record = editor.commit(std::move(record));

    loaded_.resize(tasks);
    for (std::size_t first = 0, end = downloaded; first < tasks; first = end) {
      if (first > 0) fetch("downloading", first, end = end_of_batch(saved_.tasks, first, order_.disk_bytes), true);
      say(describe());
      std::atomic<std::size_t> next = first;
      backup::in_parallel(loaders.size(), count, never, [&](std::size_t number, const backup::Cancelled& given_up) {
        for (std::size_t index = next++; index < end && !given_up(); index = next++, ++done) {
          const SavedTask& task = saved_.tasks[index];
          loaded_[index] = loaders[number].load(task, folder_of(task), given_up);
          fs::remove_all(folder_of(task));
        }
      });
    }
    say(describe());
    return record;
  }

  RewindOutcome finish(ControlEditor& editor, const AppRecord& marked) {
    AppRecord record = recorded_;
    record.revision = marked.revision;
    record.generation = generation_;
    record.subtopologies = marked.subtopologies;
    record.snapshot_urls = marked.snapshot_urls;
    record.last_reset = order_.id.empty() ? marked.last_reset : order_.id;
    record.cloned_from = is_clone() ? origin() : marked.cloned_from;
    record.seeded = {};
    record.seeds.clear();

    RewindOutcome outcome{.taken_at_ms = saved_.taken_at_ms};
    std::vector<assignment::ControlRecord> records = fresh_control(editor.state());
    kafka::CommittedOffsets offsets;
    const std::set<std::string> continued = continued_inputs(saved_, graph_->layout());
    for (std::size_t index = 0; index < saved_.tasks.size(); ++index) {
      const SavedTask& task = saved_.tasks[index];
      const LoadedTask& loaded = loaded_[index];
      assignment::OffsetCheckpoint checkpoint{.progress = moved_progress(task, graph_->layout(), loaded.moved)};
      for (const auto& [topic, input] : task.inputs) {
        const bool is_own = own_.contains(topic);
        if (!is_own && !continued.contains(topic) && !set_aside_.contains(topic)) continue;
        const std::int64_t offset = checkpoint.offsets[topic] = is_own ? 0 : input.offset;
        checkpoint.topic_ids[topic] = is_own ? topics_.identities.at(topic).id : saved_.topics.at(topic).id;
        offsets[{topic, task.partition}] = {offset, std::string(kProgressPrefix) + checkpoint.progress};
        record.seeded.offsets[topic][task.partition] = offset;
        if (!is_own && !set_aside_.contains(topic)) outcome.offsets[{topic, task.partition}] = offset;
      }
      for (const backup::SavedStore& store : task.stores) {
        if (store.changelog.empty()) record.seeded.subtopologies[store.storage_name] = task.subtopology;
      }
      const assignment::TaskId id{task.subtopology, task.partition};
      records.push_back(checkpoint_record(id, checkpoint));
      if (loaded.snapshot) records.push_back(snapshot_record(id, *loaded.snapshot));
    }
    if (record.seeded.subtopologies.empty()) record.seeded = {};
    editor.commit(record, records, offsets);
    return outcome;
  }

  void say(const std::string& progress) {
    const std::scoped_lock lock(saying_);
    said_at_ = steady_clock_ms();
    order_.on_progress(progress);
  }

  void say_if_due(const std::function<std::string()>& describe) {
    constexpr Millis kIntervalMs = 1000;
    if (steady_clock_ms() - said_at_ >= kIntervalMs) say(describe());
  }

  kafka::Admin& admin_;
  const WorkerOptions& options_;
  const RewindOrder& order_;
  std::string source_;
  backup::SavepointStore store_;
  std::string generation_ = new_generation();
  backup::Savepoint saved_;
  AppRecord recorded_;  // As the savepoint has it.
  std::map<std::string, backup::SavedTopic> own_;
  std::shared_ptr<const topology::Graph> graph_;  // As workers will plan it.
  // Inputs that this version leaves out. The savepoint's needs their offsets to finish its work, and so does a later
  // one that reads them again.
  std::set<std::string> set_aside_;
  AppTopics topics_;
  std::vector<LoadedTask> loaded_;  // By task.
  std::mutex saying_;
  std::atomic<Millis> said_at_ = 0;
};

}  // namespace

RewindOutcome rewind_app(const std::shared_ptr<const topology::Graph>& graph, const WorkerOptions& options,
                         const RewindOrder& order) {
  require_allowed(graph->layout(), options);
  kafka::Admin admin(admin_config(options), kRequestTimeoutMs);
  const WorkerOptions settled = with_defaults(options);
  const Millis wait_until = steady_clock_ms() + order.wait_ms;
  return patiently(settled, [&] { return Rewind(admin, settled, order).run(graph, wait_until); });
}

}  // namespace millrace::runtime
