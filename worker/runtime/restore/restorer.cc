#include "worker/runtime/restore/restorer.h"

#include <algorithm>
#include <numeric>

#include "common/base/cores.h"
#include "common/base/log.h"

namespace millrace::runtime {
namespace {

using assignment::TaskId;
using Turn = Follower::Turn;

// Each copy that is far behind fills a queue, so only this many replay at a time.
constexpr int kMaxColdReplays = 4;
constexpr int kMaxDownloads = 4;
constexpr Millis kRetryMs = 10;
// A hand-over is over within this. Meanwhile both workers put off what is costly and can wait.
constexpr Millis kHandOverMs = 1000;
// A copy stays open this long after its last use, while it is written to disk in the background.
constexpr Millis kLingerMs = 5000;
// After a rejoin, tasks that went to other workers meanwhile come back a few at a time.
constexpr Millis kKeepOpenAfterRejoinMs = 30'000;

}  // namespace

Restorer::Restorer(const Context& context, const Links& links)
    : context_(context),
      links_(links),
      consumer_(context, {.busy = kMaxColdReplays}),
      replay_threads_(context.scheduler, wakeup_, std::min<std::size_t>(usable_cores(), kMaxColdReplays)),
      tools_{context, links.state, links.repository, consumer_.source(), wakeup_, replay_threads_},
      globals_(open_globals()),
      unused_(links.state.folder().list_tasks()) {
  publish();
  thread_ = context.scheduler.start("restore", wakeup_, [this] { return step(); }, context.on_failure);
}

// The global tables stay open for the next worker instance, but nothing keeps them current until then.
Restorer::~Restorer() {
  stopping_ = true;
  thread_.reset();
  links_.report.update([](RestorerReport& report) { report.global_readers.clear(); });
}

void Restorer::publish() {
  links_.report.update([this](RestorerReport& report) {
    report.tasks = {task_reports_.begin(), task_reports_.end()};
    report.unused = unused_;
    report.statistics = statistics_;
  });
}

std::vector<std::unique_ptr<Follower>> Restorer::open_globals() {
  for (const auto& [changelog, id] : context_.topics.changelog_ids)
    consumer_.source().look_up(changelog, kRequestTimeoutMs);
  std::vector<std::unique_ptr<Follower>> globals;
  for (const topology::GlobalTable& table : context_.topology.layout().global_tables) {
    consumer_.source().look_up(table.topic, kRequestTimeoutMs);
    ReplicaLease replica = links_.state.open_global(table.store);
    if (const auto& why = replica->damage_at_open())
      log::warn("{}; global table {} is read anew", *why, table.store.name);
    global_states_.push_back(&replica->state());
    std::vector<int> partitions(static_cast<std::size_t>(context_.partitions(table.topic)));
    std::iota(partitions.begin(), partitions.end(), 0);
    globals.push_back(std::make_unique<Follower>(context_, consumer_.source(), wakeup_, replay_threads_,
                                                 std::move(replica),
                                                 std::vector<Follower::Source>{{0, table.topic, partitions}},
                                                 context_.topology.make_loader(globals.size(), context_.probes)));
  }
  return globals;
}

Millis Restorer::step() {
  const Millis now = context_.clock.steady_ms();
  sleep_ms_ = held_.empty() ? 1000 : 250;
  take_commands();
  follow_globals(now);
  if (desired_) {
    follow_tasks(now);
    const bool handing_over = has_fresh_claim(now);
    open_one_wanted(/*only_claimed=*/handing_over);
    if (!handing_over) {
      close_unwanted(now);
      remove_unused(now);
    }
  }
  if (ending_threads_.due(now)) replay_threads_.end_if_unused();
  consumer_.pace_fetches(now, sleep_ms_ > 0 && std::exchange(backlog_moved_, false));
  return sleep_ms_;
}

void Restorer::pace(Turn turn, bool far_behind) {
  backlog_moved_ = backlog_moved_ || (far_behind && turn == Turn::kWorked);
  if (turn != Turn::kIdle) sleep_ms_ = std::min(sleep_ms_, turn == Turn::kRetry ? kRetryMs : 0);
}

void Restorer::take_commands() {
  for (auto& command : commands_.take()) {
    if (auto* returned = std::get_if<Returned>(&command)) {
      lent_.erase(returned->task);
      held_[returned->task] = {std::make_unique<TaskCopy>(tools_, returned->task, task_reports_.at(returned->task),
                                                          std::move(returned->replica))};
    } else {
      desired_ = std::move(std::get<DesiredTasks>(command));
      note_claims();
    }
  }
}

void Restorer::note_claims() {
  std::erase_if(claimed_at_, [this](const auto& task) { return !desired_->claims.contains(task.first); });
  for (const auto& [task, claim] : desired_->claims) {
    if (!lent_.contains(task) && !context_.subtopology(task).stores.empty()) {
      claimed_at_.try_emplace(task, context_.clock.steady_ms());
    }
  }
}

void Restorer::count_restore(const TaskId& task) {
  const auto claimed = claimed_at_.extract(task);
  if (claimed.empty()) return;
  statistics_.add_restore(task_reports_.at(task)->get()->status.restore.source,
                          context_.clock.steady_ms() - claimed.mapped());
  publish();
}

bool Restorer::has_fresh_claim(Millis now) const {
  return std::ranges::any_of(claimed_at_, [&](const auto& claim) { return now - claim.second < kHandOverMs; });
}

// Opening takes a while, so tasks that are open get a turn in between. Claimed tasks come first.
void Restorer::open_one_wanted(bool only_claimed) {
  const TaskId* next = nullptr;
  for (const TaskId& task : desired_->following) {
    if (held_.contains(task) || lent_.contains(task)) continue;
    if (next == nullptr || (desired_->claims.contains(task) && !desired_->claims.contains(*next))) next = &task;
  }
  if (next == nullptr || (only_claimed && !desired_->claims.contains(*next))) return;
  const auto report = std::make_shared<Published<TaskReport>>();
  held_[*next] = {std::make_unique<TaskCopy>(tools_, *next, report, nullptr)};
  task_reports_[*next] = report;
  unused_.erase(*next);
  unused_since_.erase(*next);
  publish();
  pace(Turn::kWorked);
}

void Restorer::close_unwanted(Millis now) {
  for (auto next = held_.begin(); next != held_.end();) {
    const auto current = next++;
    auto& [task, held] = *current;
    if (desired_->following.contains(task)) {
      held.unwanted_since.reset();
    } else if (!held.unwanted_since) {
      held.unwanted_since = now;
      held.persisted = false;
      held.copy->retire();
      held.copy->publish(TaskCopy::Role::kNone, now);
    } else if (now - *held.unwanted_since > kHandOverMs && !std::exchange(held.persisted, true)) {
      held.copy->persist();
    } else if (now - *held.unwanted_since > kLingerMs) {
      if (!context_.subtopology(task).stores.empty()) unused_[task] = held.copy->offset();
      task_reports_.erase(task);
      publish();
      held.copy.reset();
      links_.state.close_task(task);
      held_.erase(current);
    }
  }
  links_.state.close_idle_after(kKeepOpenAfterRejoinMs);
}

void Restorer::remove_unused(Millis now) {
  for (auto next = unused_.begin(); next != unused_.end();) {
    const auto current = next++;
    const TaskId& task = current->first;
    const Millis since = unused_since_.try_emplace(task, now).first->second;
    if (now - since <= context_.options.unused_state_ms || desired_->following.contains(task)) continue;
    const log::Scope scope({.task = to_string(task)});
    log::info("removing its local state, which no assignment has needed lately");
    links_.state.remove_task(task);
    unused_since_.erase(task);
    unused_.erase(current);
    publish();
  }
}

void Restorer::follow_globals(Millis now) {
  for (const auto& table : globals_) {
    if (stopping_) return;
    pace(table->refresh_ends_if_due(0, now) ? table->replay(/*urgent=*/true) : Turn::kRetry, !globals_loaded_);
    if (const auto refusal = table->take_refusal()) log::warn("{}", *refusal);
  }
  const auto caught_up = [](const auto& table) { return table->caught_up_for(0); };
  if (globals_loaded_ || !std::all_of(globals_.begin(), globals_.end(), caught_up)) return;

  for (const auto& table : globals_) table->mark_in_use();
  links_.report.update([this](RestorerReport& report) {
    for (const state::TaskState* table : global_states_) report.global_readers.push_back(table->reader(0));
  });
  globals_loaded_ = true;
  links_.main_thread.signal();
}

void Restorer::follow_tasks(Millis now) {
  std::vector<TaskId> order;
  int downloads = 0;
  for (const auto& [task, held] : held_) {
    if (desired_->following.contains(task)) order.push_back(task);
    downloads += held.copy->downloading() ? 1 : 0;
  }
  std::stable_partition(order.begin(), order.end(),
                        [&](const TaskId& task) { return desired_->claims.contains(task); });

  const bool publishing = publishing_.due(now);
  bool handing_over = false;  // A warm task is waiting for its last few records, so long replays stand back.
  int cold_replays = 0;
  for (const TaskId& task : order) {
    if (stopping_) return;
    TaskCopy& copy = *held_[task].copy;
    const auto claim = desired_->claims.find(task);
    const assignment::AssignmentEpoch epoch = claim == desired_->claims.end() ? 0 : claim->second.epoch;
    const bool was_warm = copy.warmth().warm();
    if (copy.far_behind() && ++cold_replays > kMaxColdReplays) {
      copy.pause();
    } else if (copy.far_behind() && handing_over && epoch == 0) {
      pace(Turn::kRetry);
    } else {
      downloads -= copy.downloading() ? 1 : 0;
      const Turn turn = copy.advance(epoch, downloads < kMaxDownloads, now);
      pace(turn, copy.far_behind());
      downloads += copy.downloading() ? 1 : 0;
    }
    const bool caught_up = epoch != 0 && copy.caught_up_for(epoch);
    if (publishing || caught_up || copy.warmth().warm() != was_warm) {
      copy.publish(epoch != 0 ? TaskCopy::Role::kOwner : TaskCopy::Role::kStandby, now);
    }
    if (copy.warmth().warm() != was_warm) links_.main_thread.signal();
    if (!caught_up || !start_task(task, claim->second))
      handing_over = handing_over || (epoch != 0 && copy.warmth().near_end());
  }
}

bool Restorer::start_task(const TaskId& task, const Claim& claim) {
  std::optional<Restored> restored;
  try {
    restored = held_[task].copy->hand_over(claim.epoch, claim.history);
  } catch (const kafka::Error& error) {
    // Usually the last owner's commit is still being written.
    log::debug("restore: {}", error.what());
  }
  if (!restored) {
    pace(Turn::kRetry);
    return false;
  }
  links_.events.post(*std::move(restored));
  count_restore(task);
  lent_.insert(task);
  // If the replica comes back before the next desired tasks do, it must not be offered for this epoch again.
  desired_->claims.erase(task);
  held_.erase(task);
  pace(Turn::kWorked);
  return true;
}

}  // namespace millrace::runtime
