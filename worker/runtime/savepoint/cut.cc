#include "worker/runtime/savepoint/cut.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <future>
#include <iterator>
#include <set>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "common/base/log.h"
#include "worker/assignment/savepoint_rules.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/restore/saved_stores.h"
#include "worker/runtime/topics/required_topics.h"
#include "worker/state/engines/damage.h"

namespace millrace::runtime {
namespace {

namespace fs = std::filesystem;
using assignment::CutStage;
using Role = backup::SavedTopic::Role;

constexpr Millis kLookMs = 50;
// How long the tasks stand still for the sake of a slow commit or another worker, before the attempt is given up.
constexpr Millis kLongestWaitMs = 5000;
constexpr int kFreezeThreads = 4;

// All but its tasks and its time.
backup::Savepoint describe_app(const Context& context, const assignment::AppRecord& record) {
  const topology::Layout& layout = context.topology.layout();
  const auto catalog = context.topic_catalog.get();
  backup::Savepoint saved{.application_id = context.options.application_id,
                          .app_record = *assignment::app_record(record).value,
                          .read = topology::topic_use(layout).read};
  const auto add = [&](const std::string& topic, Role role) {
    const kafka::TopicIdentity& identity = context.topics.identities.at(topic);
    saved.topics[topic] = {role, identity.id, identity.partitions, catalog->settings.at(topic).max_batch_bytes};
  };
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const topology::InputTopic& input : part.inputs) add(input.topic, Role::kInput);
    saved.written.insert(part.outputs.begin(), part.outputs.end());
    saved.written_prefixes.insert(part.routed_prefixes.begin(), part.routed_prefixes.end());
  }
  for (const auto& [topic, kind] : own_topics(layout, saved.application_id)) {
    saved.written.erase(topic);
    if (kind == TopicKind::kRepartition) add(topic, Role::kRepartition);
    if (kind == TopicKind::kKeyValueChangelog) add(topic, Role::kKeyValueChangelog);
    if (kind == TopicKind::kWindowChangelog) add(topic, Role::kWindowChangelog);
  }
  return saved;
}

}  // namespace

Cut::Cut(const Context& context, const Links& links, const Tools& tools, std::string name,
         assignment::SavepointState begun)
    : context_(context),
      links_(links),
      tools_(tools),
      begun_(std::move(begun)),
      note_{.attempt = begun_.attempt},
      part_{.name = std::move(name), .attempt = begun_.attempt} {}

void Cut::take() {
  std::error_code ignored;
  try {
    fs::remove_all(links_.folder, ignored);
    prepare();
    hold_and_freeze();
    store_part();
    reach(CutStage::kStored);
  } catch (const std::exception& error) {
    // A transfer that was cancelled does not know why.
    const auto control = links_.registry.member.get()->control;
    const std::string cause = control ? judge_cut(*control, part_.name, begun_, CutStage::kStored).failure : "";
    note_.error = cause.empty() ? fmt::format("worker {}: {:.400}", context_.options.name, error.what()) : cause;
    if (!tools_.stopping()) reach(CutStage::kFailed);
  }
  links_.reads.set({});
  fs::remove_all(links_.folder, ignored);
}

void Cut::prepare() {
  const Control control = look(CutStage::kRunning).first;
  for (const auto& [task, entry] : control->assignment.tasks) {
    if (entry.owner == context_.instance) own_[task] = entry.epoch;
  }
  backup::Savepoint described = describe_app(context_, *control->app);
  described.name = part_.name;
  described.attempt = part_.attempt;
  part_ = std::move(described);

  std::vector<std::shared_ptr<const state::Checkpointer>> states;
  for (const auto& [task, epoch] : own_) {
    auto report = links_.registry.task(task);
    for (; !report || report->epoch != epoch; report = links_.registry.task(task)) {
      std::ignore = look(CutStage::kRunning);
      tools_.wakeup.wait(kLookMs);
    }
    states.push_back(report->checkpointer);
  }
  reach(CutStage::kRunning);
  await(CutStage::kRunning);
  // The second round takes what has come during the first, so that little is left for the pause.
  for (int round = 0; round < 2; ++round) {
    for (const auto& state : states) state->flush();
  }
  reach(CutStage::kFlushed);
  await(CutStage::kFlushed);
}

void Cut::hold_and_freeze() {
  const Millis held_at = steady_clock_ms();
  const auto resume = [this] {
    for (StreamThread& thread : links_.threads) thread.resume();
  };
  try {
    hold_threads(held_at + kLongestWaitMs);
    part_.taken_at_ms = wall_clock_ms();
    note_.ends = find_ends();
    reach(CutStage::kHeld);
    backup::in_parallel(cuts_.size(), kFreezeThreads, tools_.stopping,
                        [this](std::size_t index, const backup::Cancelled& /*given_up*/) { freeze(cuts_[index]); });
    ends_ = ends_at_cut(*await(CutStage::kHeld, held_at + kLongestWaitMs), begun_);
  } catch (...) {
    resume();
    throw;
  }
  resume();
  note_.pause_ms = steady_clock_ms() - held_at;
  log::info("savepoint {}: uploading, after a pause of {} ms", part_.name, note_.pause_ms);
}

void Cut::hold_threads(Millis deadline) {
  std::vector<std::future<std::vector<TaskCut>>> answers;
  for (StreamThread& thread : links_.threads) answers.push_back(thread.hold());
  for (auto& answer : answers) {
    while (answer.wait_for(std::chrono::milliseconds(kLookMs)) != std::future_status::ready) {
      if (tools_.stopping() || steady_clock_ms() > deadline) throw std::runtime_error("a commit took too long");
    }
    try {
      std::ranges::move(answer.get(), std::back_inserter(cuts_));
    } catch (const std::future_error&) {
      throw std::runtime_error("a commit failed");
    }
  }
  std::map<assignment::TaskId, assignment::AssignmentEpoch> held;
  kafka::Offsets reads;
  for (const TaskCut& cut : cuts_) {
    held[cut.task] = cut.epoch;
    for (const auto& [topic, offset] : cut.offsets) reads[{topic, cut.task.partition}] = offset;
  }
  if (held != own_) throw std::runtime_error("a task moved");
  links_.reads.set(std::move(reads));
}

std::map<std::string, std::vector<std::int64_t>> Cut::find_ends() const {
  std::set<kafka::Partition> partitions;
  for (const auto& [name, topic] : part_.topics) {
    if (!writes_topic(context_.topology.layout(), name)) continue;
    for (int index = 0; index < topic.partitions; ++index) partitions.insert({name, index});
  }
  std::map<std::string, std::vector<std::int64_t>> ends;
  for (const auto& [partition, end] : context_.admin.list_offsets(partitions, kafka::Boundary::kHighWatermark)) {
    ends[partition.topic].push_back(end);
  }
  return ends;
}

void Cut::freeze(const TaskCut& cut) const {
  const fs::path folder = links_.folder / to_string(cut.task);
  cut.state->freeze(folder);
  const std::vector<backup::SavedStore> stores = describe(cut).stores;
  for (std::size_t index = 0; index < stores.size(); ++index) {
    if (!stores[index].rows.empty()) write_rows(*cut.state, index, folder / stores[index].rows);
  }
}

backup::SavedTask Cut::describe(const TaskCut& cut) const {
  const topology::Subtopology& part = context_.subtopology(cut.task);
  backup::SavedTask task{.subtopology = part.name, .partition = cut.task.partition, .progress = cut.progress};
  for (const state::StoreDefinition& store : part.stores) task.stores.push_back(to_saved(store, part_.application_id));
  for (const topology::Lane& lane : part.lanes) {
    for (const std::size_t index : lane.inputs) {
      const std::string& topic = part.inputs[index].topic;
      if (!cut.offsets.contains(topic)) continue;
      backup::SavedInput& input = task.inputs[topic] = {.offset = cut.offsets.at(topic), .lane = lane.id};
      if (ends_.contains(topic)) input.end = ends_.at(topic).at(static_cast<std::size_t>(task.partition));
    }
  }
  return task;
}

void Cut::store_part() {
  // These come first, since a task's next owner would not keep them on the broker.
  for (const TaskCut& cut : cuts_) store_unread(part_.tasks.emplace_back(describe(cut)));
  unread_.reset();
  links_.reads.set({});
  for (std::size_t index = 0; index < cuts_.size(); ++index) {
    backup::SavedTask& task = part_.tasks[index];
    const std::vector<fs::path> files(fs::directory_iterator(links_.folder / task.id()), {});
    for (const fs::path& file : files) {
      if (const auto why = state::find_damage(file)) {
        cuts_[index].state->damage().raise(*why);
        throw backup::DamagedFile(fmt::format("file {} is damaged: {}", file.filename().string(), *why));
      }
      store_file(task, file);
    }
    ++note_.stored_tasks;
  }
  const auto number = std::distance(begun_.workers.begin(), begun_.workers.find(context_.instance));
  tools_.store.put_part(part_, static_cast<std::size_t>(number), cancelled_);
}

void Cut::store_unread(backup::SavedTask& task) {
  for (auto& [topic, input] : task.inputs) {
    if (part_.topics.at(topic).role != Role::kRepartition || input.offset >= input.end) continue;
    std::vector<std::string>& names = input.unread;
    const auto next_file = [&] { return links_.folder / fmt::format("unread.{}", task.files.size()); };
    const auto store = [&](const fs::path& file) {
      names.push_back(file.filename());
      store_file(task, file);
    };
    if (!unread_) unread_.emplace(context_, tools_.wakeup);
    unread_->copy({topic, task.partition}, input.offset, input.end, {next_file, store, cancelled_});
  }
}

// The file goes at once, since a link to a table keeps RocksDB from freeing its space.
void Cut::store_file(backup::SavedTask& task, const fs::path& file) {
  task.files.push_back(tools_.store.put_file(part_, task, file, cancelled_));
  fs::remove(file);
  note_.bytes += task.files.back().bytes;
  if (noting_.due(steady_clock_ms())) links_.events.post(assignment::cut_record(context_.instance, note_));
}

void Cut::reach(CutStage stage) {
  constexpr std::array kWords{"this attempt is off", "its tasks run", "its stores are flushed", "its tasks are held",
                              "its part is stored"};
  note_.stage = stage;
  log::info("savepoint {}: {}{}{}", part_.name, kWords.at(static_cast<std::size_t>(stage)),
            note_.error.empty() ? "" : ": ", note_.error);
  links_.events.post(assignment::cut_record(context_.instance, note_));
}

Cut::Control Cut::await(CutStage stage, std::optional<Millis> deadline) const {
  for (;; tools_.wakeup.wait(kLookMs)) {
    if (auto [control, reached] = look(stage); reached) return control;
    if (deadline && steady_clock_ms() > *deadline) throw std::runtime_error("another worker took too long to stop");
  }
}

std::pair<Cut::Control, bool> Cut::look(CutStage stage) const {
  Control control = links_.registry.member.get()->control;
  if (!control || tools_.stopping()) throw std::runtime_error("it is leaving the group");
  const assignment::CutVerdict verdict = judge_cut(*control, part_.name, begun_, stage);
  if (!verdict.failure.empty()) throw std::runtime_error(verdict.failure);
  return {std::move(control), verdict.reached};
}

bool Cut::is_off() const {
  const Control control = links_.registry.member.get()->control;
  return !control || tools_.stopping() || !judge_cut(*control, part_.name, begun_, CutStage::kStored).failure.empty();
}

}  // namespace millrace::runtime
