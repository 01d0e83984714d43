#include "worker/runtime/restore/task_copy.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "common/base/log.h"
#include "common/kafka/diagnosis.h"
#include "worker/engine/progress.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/restore/commit_check.h"
#include "worker/runtime/restore/saved_stores.h"
#include "worker/runtime/restore/seed_rules.h"
#include "worker/runtime/topics/required_topics.h"

namespace millrace::runtime {
namespace {

constexpr Millis kLongWaitMs = 5000;
// Several times as long as the admin client remembers a partition's leader.
constexpr Millis kDoubtMs = 8000;

bool only_forwards(const topology::Subtopology& part) {
  const auto is_direct = [](const topology::InputTopic& input) { return !input.repartition && !input.sorted; };
  return part.stores.empty() && part.has_watermarks() && std::ranges::all_of(part.inputs, is_direct);
}

std::vector<InputFacts> ask_about_inputs(const Context& context, const assignment::TaskId& task) {
  std::vector<InputFacts> inputs;
  std::set<kafka::Partition> partitions;
  for (const topology::InputTopic& input : context.subtopology(task).inputs) {
    if (task.partition >= context.partitions(input.topic)) continue;
    inputs.push_back({{input.topic, task.partition}, input.start_latest});
    inputs.back().by_pattern = !input.pattern.empty();
    partitions.insert(inputs.back().partition);
  }
  // The starts first. Should the task have moved on meanwhile, its next owner's purge must not look like a gap.
  const kafka::Offsets starts = context.admin.list_offsets(partitions, kafka::Boundary::kStart);
  const kafka::CommittedOffsets committed = context.admin.committed_offsets(context.options.application_id, partitions);
  const kafka::Offsets stable_ends = context.admin.list_offsets(partitions, kafka::Boundary::kStableEnd);
  const kafka::Offsets high_watermarks = context.admin.list_offsets(partitions, kafka::Boundary::kHighWatermark);
  for (InputFacts& input : inputs) {
    input.topic_id = context.topics.identities.at(input.partition.topic).id;
    input.start = starts.at(input.partition);
    input.stable_end = stable_ends.at(input.partition);
    input.high_watermark = high_watermarks.at(input.partition);
    const kafka::Offsets& first = context.topics.start_offsets;
    if (first.contains(input.partition)) input.start_offset = first.at(input.partition);
    if (committed.contains(input.partition)) input.committed = committed.at(input.partition);
  }
  return inputs;
}

// By topic: the group's offsets for the savepoint's inputs that the app no longer reads. -1 where it may not ask.
std::map<std::string, std::int64_t> ask_about_dropped_inputs(const Context& context, const Seed& seed, int partition) {
  std::set<kafka::Partition> dropped;
  for (const auto& [topic, offset] : seed.offsets) dropped.insert({topic, partition});
  for (const topology::Subtopology& part : context.topology.layout().subtopologies) {
    for (const topology::InputTopic& input : part.inputs) dropped.erase({input.topic, partition});
  }
  if (dropped.empty()) return {};
  std::map<std::string, std::int64_t> offsets;
  try {
    for (const auto& [input, at] : context.admin.committed_offsets(context.options.application_id, dropped))
      offsets[input.topic] = at.offset;
  } catch (const kafka::Error& error) {
    if (!kafka::diagnose(error)) throw;
    for (const kafka::Partition& input : dropped) offsets[input.topic] = -1;
  }
  return offsets;
}

}  // namespace

TaskCopy::TaskCopy(const RestoreTools& tools, assignment::TaskId task, std::shared_ptr<Published<TaskReport>> report,
                   ReplicaLease replica)
    : tools_(tools),
      task_(std::move(task)),
      stores_(tools.context.subtopology(task_).stores),
      report_(std::move(report)),
      source_chosen_(replica != nullptr),
      warmth_(replica != nullptr) {
  if (replica) progress_.source = "local";
  hold(replica ? std::move(replica) : open());
}

ReplicaLease TaskCopy::open() {
  const log::Scope scope({.task = to_string(task_)});
  ReplicaLease replica = tools_.state.open_task(task_, stores_);
  if (const auto& why = replica->damage_at_open()) add_note(*why + "; it is restored anew");
  return replica;
}

void TaskCopy::start_over(const state::StateDamaged& damage) {
  add_note(fmt::format("{}; it is restored anew", damage.what()));
  fetch_.reset();
  follower_.reset();
  tools_.state.remove_task(task_);
  source_chosen_ = false;
  warmth_ = Warmth();
  hold(open());
}

void TaskCopy::hold(ReplicaLease replica) {
  const Context& context = tools_.context;
  std::vector<Follower::Source> sources;
  TaskReport report{.status = {.id = to_string(task_)},
                    .copy = {replica->offset(), warmth_.warm()},
                    .checkpointer = replica->state().checkpointer()};
  for (std::size_t store = 0; store < stores_.size(); ++store) {
    report.readers.push_back(replica->state().reader(store));
    if (!stores_[store].logged) continue;
    sources.push_back({store, changelog_topic(context.options.application_id, stores_[store]), {task_.partition}});
  }
  follower_ =
      std::make_unique<Follower>(context, tools_.consumer, tools_.wakeup, tools_.threads, std::move(replica), sources);
  report_->set(std::move(report));
}

Follower::Turn TaskCopy::advance(assignment::AssignmentEpoch epoch, bool may_download, Millis now) {
  try {
    return follow(epoch, may_download, now);
  } catch (const state::StateDamaged& damage) {
    start_over(damage);
    return Follower::Turn::kRetry;
  }
}

Follower::Turn TaskCopy::follow(assignment::AssignmentEpoch epoch, bool may_download, Millis now) {
  if (epoch == 0) doubt_until_.reset();
  if (fetch_) {
    if (fetch_->outcome() == nullptr) return Follower::Turn::kIdle;
    finish_download(*fetch_->outcome());
    fetch_.reset();
  }
  if (!follower_->refresh_ends_if_due(epoch, now)) return Follower::Turn::kRetry;
  if (!source_chosen_ && !choose_source(may_download)) return Follower::Turn::kIdle;
  const Follower::Turn turn = follower_->replay(/*urgent=*/epoch != 0);
  if (const auto refusal = follower_->take_refusal()) {
    add_note(*refusal);
    progress_.source = "changelog";
    warmth_ = Warmth();
  }
  const std::int64_t lag = follower_->lag();
  // It is near the end only once the stores have what it has read.
  if (follower_->knows_ends() && (!follower_->writing() || lag > Warmth::kNearLag)) {
    const bool was_warm = warmth_.warm();
    warmth_.observe(lag, follower_->at_end() && !follower_->writing(), now);
    // This waits for the write in hand. `publish` does not, and a copy that chases a busy changelog always has one.
    if (warmth_.warm() && !was_warm) whole_ = std::ranges::none_of(follower_->changelogs(), began_after_cut);
  }
  if (epoch == 0 || turn != Follower::Turn::kIdle || follower_->writing() || follower_->caught_up_for(epoch)) {
    explain_wait_at_.reset();
  } else if (!explain_wait_at_) {
    explain_wait_at_ = now + kLongWaitMs;
  } else if (now >= *explain_wait_at_) {
    explain_wait();
  }
  return turn;
}

// Every earlier owner has been fenced by now, so a transaction that is still open is not one of the app's own.
void TaskCopy::explain_wait() {
  *explain_wait_at_ += kLongWaitMs;
  try {
    const auto open = follower_->open_transaction();
    if (!open) return;
    add_note(fmt::format(
        "the restore waits for a transaction that is open in topic {} partition {} from offset {}. If it does not end, "
        "look for it with `kafka-transactions.sh find-hanging`: the broker may have lost its markers",
        open->first.topic, open->first.index, open->second));
    explain_wait_at_ = std::numeric_limits<Millis>::max();
  } catch (const kafka::Error& error) {
    log::debug("restore: {}", error.what());
  }
}

// Says whether to replay now.
bool TaskCopy::choose_source(bool may_download) {
  if (const auto refusal = follower_->take_refusal()) add_note(*refusal);
  LocalFacts local{.empty = follower_->from_scratch()};
  for (std::size_t store = 0; store < stores_.size(); ++store) {
    if (!stores_[store].logged) continue;
    const auto [log, offset] = follower_->standing(store);
    local.stores.push_back({stores_[store].storage_name(), definition_text(stores_[store]), log, offset});
  }
  progress_.source = local.empty ? "changelog" : "local";
  if (tools_.repository != nullptr && may_gain_from_snapshot(local)) {
    if (!may_download) return false;
    fetch_ = std::make_unique<SnapshotFetch>(*tools_.repository, to_string(task_), std::move(local),
                                             tools_.state.folder().for_download(task_), tools_.wakeup);
  }
  source_chosen_ = true;
  return !fetch_;
}

void TaskCopy::finish_download(const SnapshotFetch::Outcome& outcome) {
  for (const std::string& note : outcome.notes) add_note(note);
  if (outcome.snapshot.empty()) return;
  const log::Scope scope({.task = to_string(task_)});
  log::info("starting from snapshot {}", outcome.snapshot);
  follower_.reset();
  tools_.state.replace_with_download(task_);
  hold(open());
  progress_.source = offset() > 0 ? "snapshot" : "changelog";
}

void TaskCopy::add_note(const std::string& note) {
  constexpr std::size_t kLongestNote = 2000;
  const log::Scope scope({.task = to_string(task_)});
  log::warn("{}", note);
  if (progress_.note.size() < kLongestNote) progress_.note += (progress_.note.empty() ? "" : "; ") + note;
}

void TaskCopy::retire() {
  fetch_.reset();
  source_chosen_ = false;
  warmth_ = Warmth();
  follower_->forget_ends();
}

// Its periodic spill still comes, or its unfinished bulk load would hold up the compactions of other tasks.
void TaskCopy::pause() {
  follower_->pause();
  persist(/*now=*/false);
}

void TaskCopy::persist(bool now) {
  try {
    follower_->replica().persist(now);
  } catch (const state::StateDamaged& damage) {
    start_over(damage);
  }
}

void TaskCopy::publish(Role role, Millis now) {
  progress_.restored_records = follower_->restored_records();
  progress_.remaining_offsets = follower_->lag();
  progress_.download = fetch_ ? fetch_->progress() : std::nullopt;
  progress_.time_left_ms.reset();
  if (!far_behind()) {
    behind_since_.reset();
  } else if (!behind_since_) {
    behind_since_ = {now, progress_.remaining_offsets};
  } else if (const std::int64_t gained = behind_since_->second - progress_.remaining_offsets; gained > 0) {
    const double share_left = static_cast<double>(progress_.remaining_offsets) / static_cast<double>(gained);
    progress_.time_left_ms = static_cast<Millis>(share_left * static_cast<double>(now - behind_since_->first));
    if (logging_.due(now)) {
      const log::Scope scope({.task = to_string(task_)});
      log::info("restoring, {} records replayed, {} offsets and about {} s left", progress_.restored_records,
                progress_.remaining_offsets, *progress_.time_left_ms / 1000 + 1);
    }
  }

  // A part of the state must neither go into snapshots, nor draw the task away from a whole copy.
  if (warmth_.warm() && !follower_->writing()) whole_ = std::ranges::none_of(follower_->changelogs(), began_after_cut);
  const bool usable = warmth_.warm() && whole_;
  report_->update([&](TaskReport& report) {
    report.copy = {offset(), usable};
    report.has_role = role != Role::kNone;
    report.status.active = role == Role::kOwner;
    report.status.running = role == Role::kStandby && usable;
    report.status.lag =
        role == Role::kStandby && follower_->knows_ends() ? std::optional(progress_.remaining_offsets) : std::nullopt;
    report.status.restore = progress_;
  });
}

StartingPoint TaskCopy::find_start(const TaskHistory& history) {
  try {
    return choose_start(task_, ask_about_inputs(tools_.context, task_), history);
  } catch (const kafka::Error& error) {
    const Millis now = tools_.context.clock.steady_ms();
    if (!explain_offsets_at_) explain_offsets_at_ = now + kLongWaitMs;
    if (now >= *explain_offsets_at_) {
      add_note(
          fmt::format("the task waits for its input offsets ({}). If that lasts, look for an open transaction in "
                      "__consumer_offsets with `kafka-transactions.sh find-hanging`",
                      error.what()));
      explain_offsets_at_ = std::numeric_limits<Millis>::max();
    }
    throw;
  } catch (const FatalIfLasting& error) {
    if (!doubt_until_) doubt_until_ = tools_.context.clock.steady_ms() + kDoubtMs;
    if (tools_.context.clock.steady_ms() > *doubt_until_) throw;
    follower_->forget_ends();
    throw kafka::Error(kafka::kLeaderNotAvailable, "find where to start", error.what());
  } catch (const ChangelogCut& cut) {
    // Left on the disk, a part of the state would keep the next start from looking for a whole snapshot.
    for (std::size_t store = 0; store < stores_.size(); ++store) {
      if (stores_[store].logged &&
          changelog_topic(tools_.context.options.application_id, stores_[store]) == cut.topic())
        follower_->replica().state().wipe(store);
    }
    throw;
  }
}

bool TaskCopy::wants_seed(const Seed& seed, const StartingPoint& start) {
  if (!stands_at_seed(seed, start) || !lacks_seed(seed, stores_, follower_->replica().state())) return false;
  constexpr std::string_view kNotFilled = "the stores without a changelog are not filled from the savepoint";
  if (const auto topic =
          other_input_read(seed, start, ask_about_dropped_inputs(tools_.context, seed, task_.partition))) {
    add_note(fmt::format("{}, since the task may have read from topic {} after the app went back to it", kNotFilled,
                         *topic));
    return false;
  }
  if (tools_.repository == nullptr) add_note(fmt::format("{}, since the manifest has no spec.snapshots", kNotFilled));
  return tools_.repository != nullptr;
}

// Says whether the task may start.
bool TaskCopy::plant_seed(const Seed& seed, const StartingPoint& start) {
  if (!wants_seed(seed, start)) return true;
  if (!seed_fetch_) {
    seed_fetch_ = std::make_unique<SeedFetch>(*tools_.repository, seed,
                                              tools_.state.folder().scratch() / seed_name(to_string(task_)));
    return false;
  }
  if (const auto failure = seed_fetch_->plant(stores_, follower_->replica().state())) add_note(*failure);
  seed_fetch_.reset();
  return true;
}

std::optional<Restored> TaskCopy::hand_over(assignment::AssignmentEpoch epoch, TaskHistory history) {
  if (seed_fetch_ && !seed_fetch_->done()) return std::nullopt;
  history.has_state = follower_->replica().offset() > 0;
  history.changelogs = follower_->changelogs();
  history.now = tools_.context.clock.wall_ms();
  history.only_forwards = only_forwards(tools_.context.subtopology(task_));
  history.skip_commit_check = tools_.context.options.faults.skip_commit_check;
  StartingPoint start = find_start(history);
  if (history.seed && !plant_seed(*history.seed, start)) return std::nullopt;
  if (start.repaired) {
    add_note(
        "the group's offsets lacked the state's last commit, whose marker the broker has lost; the task goes on from "
        "that commit");
  }
  for (const ChangelogFacts& changelog : history.changelogs) {
    const auto& mark = start.stamp.changelogs.at(topology::progress_id(changelog.log.topic_id));
    if (changelog.log.start <= mark.needed_from.value_or(changelog.log.start)) continue;
    add_note(fmt::format(
        "the changelog {} has been cut. This copy is whole, but the app stops if it loses its copies and snapshots",
        changelog.partition.topic));
  }
  publish(Role::kOwner, tools_.context.clock.steady_ms());
  if (!stores_.empty()) {
    const log::Scope scope({.task = to_string(task_)});
    log::info("restored (from: {}), after replaying {} changelog records", progress_.source,
              follower_->restored_records());
  }
  return Restored{task_, epoch, follower_->hand_over(), report_, std::move(start)};
}

}  // namespace millrace::runtime
