#include "worker/runtime/restore/restorer.h"

#include <algorithm>
#include <numeric>

#include "common/base/log.h"

namespace millrace::runtime {
namespace {

using assignment::TaskId;
using Turn = Follower::Turn;

// Each copy that is far behind fills a queue, so only this many replay at a time.
constexpr int kMaxColdReplays = 4;
constexpr int kMaxDownloads = 4;
constexpr Millis kRetryMs = 10;
// A copy stays open this long after its last use, while it is written to disk in the background.
constexpr Millis kLingerMs = 5000;

}  // namespace

Restorer::Restorer(const Context& context, const StateFolder& folder, std::shared_ptr<state::Resources> resources)
    : context_(context),
      consumer_(context, {.busy = kMaxColdReplays}),
      tools_{context, folder, std::move(resources), consumer_.client(), wakeup_},
      globals_(open_globals()),
      thread_("restore", wakeup_, [this] { return step(); }, context.on_failure()) {}

std::vector<std::unique_ptr<Follower>> Restorer::open_globals() {
  for (const auto& [changelog, id] : context_.topics.changelog_ids)
    consumer_.client().look_up(changelog, kRequestTimeoutMs);
  std::vector<std::unique_ptr<Follower>> globals;
  for (const topology::GlobalTable& table : context_.topology.layout().global_tables) {
    consumer_.client().look_up(table.topic, kRequestTimeoutMs);
    auto replica = std::make_unique<Replica>(tools_.folder, tools_.resources, tools_.folder.of_global(table.store.name),
                                             std::vector{table.store});
    if (const auto& why = replica->damage_at_open())
      log::warn("{}; global table {} is read anew", *why, table.store.name);
    global_states_.push_back(&replica->state());
    std::vector<int> partitions(static_cast<std::size_t>(context_.partitions(table.topic)));
    std::iota(partitions.begin(), partitions.end(), 0);
    globals.push_back(std::make_unique<Follower>(context_, consumer_.client(), wakeup_, std::move(replica),
                                                 std::vector<Follower::Source>{{0, table.topic, partitions}},
                                                 context_.topology.make_loader(globals.size())));
  }
  return globals;
}

Millis Restorer::step() {
  const Millis now = steady_clock_ms();
  sleep_ms_ = held_.empty() ? 1000 : 250;
  take_commands();
  follow_globals(now);
  if (wishes_) {
    follow_tasks(now);
    open_one_wanted();
    shelve_unwanted(now);
    remove_unused(now);
  }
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
      held_[returned->task] = {std::make_unique<TaskCopy>(tools_, returned->task, std::move(returned->replica))};
    } else {
      wishes_ = std::move(std::get<Wishes>(command));
      note_claims();
    }
  }
}

void Restorer::note_claims() {
  std::erase_if(claimed_at_, [this](const auto& task) { return !wishes_->claims.contains(task.first); });
  for (const auto& [task, claim] : wishes_->claims) {
    if (!lent_.contains(task) && !context_.subtopology(task).stores.empty()) {
      claimed_at_.try_emplace(task, steady_clock_ms());
    }
  }
}

void Restorer::count_restore(const TaskId& task) {
  const auto claimed = claimed_at_.extract(task);
  if (claimed.empty()) return;
  const auto board = context_.board.lock();
  const std::string& source = board->progress.tasks.at(task).status.restore.source;
  board->statistics.add_restore(source, steady_clock_ms() - claimed.mapped());
}

// Opening takes a while, so tasks that are open get a turn in between. Claimed tasks come first.
void Restorer::open_one_wanted() {
  const TaskId* next = nullptr;
  for (const TaskId& task : wishes_->following) {
    if (held_.contains(task) || lent_.contains(task)) continue;
    if (next == nullptr || (wishes_->claims.contains(task) && !wishes_->claims.contains(*next))) next = &task;
  }
  if (next == nullptr) return;
  held_[*next] = {std::make_unique<TaskCopy>(tools_, *next, nullptr)};
  shelved_at_.erase(*next);
  pace(Turn::kWorked);
}

void Restorer::shelve_unwanted(Millis now) {
  for (auto next = held_.begin(); next != held_.end();) {
    const auto current = next++;
    auto& [task, held] = *current;
    if (wishes_->following.contains(task)) {
      held.unwanted_since.reset();
    } else if (!held.unwanted_since) {
      held.unwanted_since = now;
      held.copy->retire();
      held.copy->publish(TaskCopy::Role::kNone, now);
    } else if (now - *held.unwanted_since > kLingerMs) {
      const std::int64_t offset = held.copy->offset();
      {
        const auto board = context_.board.lock();
        if (!context_.subtopology(task).stores.empty()) board->progress.shelved[task] = offset;
        board->progress.tasks.erase(task);
      }
      held_.erase(current);
    }
  }
}

void Restorer::remove_unused(Millis now) {
  const std::map<TaskId, std::int64_t> shelved = context_.board.lock()->progress.shelved;
  for (const auto& [task, offset] : shelved) {
    const Millis since = shelved_at_.try_emplace(task, now).first->second;
    if (now - since <= context_.options.unused_state_ms || wishes_->following.contains(task)) continue;
    const log::Scope scope({.task = to_string(task)});
    log::info("removing its local state, which no plan has needed lately");
    tools_.folder.remove(task);
    shelved_at_.erase(task);
    context_.board.lock()->progress.shelved.erase(task);
  }
}

void Restorer::follow_globals(Millis now) {
  for (const auto& table : globals_) {
    pace(table->keep_aimed(0, now) ? table->replay() : Turn::kRetry, !globals_loaded_);
    if (const auto refusal = table->take_refusal()) log::warn("{}", *refusal);
  }
  const auto arrived = [](const auto& table) { return table->arrived_for(0); };
  if (globals_loaded_ || !std::all_of(globals_.begin(), globals_.end(), arrived)) return;

  for (const auto& table : globals_) {
    table->mark_in_use();
    context_.board.lock()->progress.global_readers.push_back(table->replica().state().reader(0));
  }
  globals_loaded_ = true;
  context_.main_thread.signal();
}

void Restorer::follow_tasks(Millis now) {
  std::vector<TaskId> order;
  int downloads = 0;
  for (const auto& [task, held] : held_) {
    if (wishes_->following.contains(task)) order.push_back(task);
    downloads += held.copy->downloading() ? 1 : 0;
  }
  std::stable_partition(order.begin(), order.end(), [&](const TaskId& task) { return wishes_->claims.contains(task); });

  const bool publishing = publishing_.due(now);
  bool handing_over = false;  // A warm task is waiting for its last few records, so long replays stand back.
  int cold_replays = 0;
  for (const TaskId& task : order) {
    TaskCopy& copy = *held_[task].copy;
    const auto claim = wishes_->claims.find(task);
    const assignment::GrantNumber grant = claim == wishes_->claims.end() ? 0 : claim->second.grant;
    const bool was_warm = copy.warm();
    if (copy.far_behind() && ++cold_replays > kMaxColdReplays) {
      copy.rest();
    } else if (copy.far_behind() && handing_over && grant == 0) {
      pace(Turn::kRetry);
    } else {
      downloads -= copy.downloading() ? 1 : 0;
      const Turn turn = copy.advance(grant, downloads < kMaxDownloads, now);
      pace(turn, copy.far_behind());
      downloads += copy.downloading() ? 1 : 0;
    }
    const bool caught_up = grant != 0 && copy.caught_up_for(grant);
    if (publishing || caught_up || copy.warm() != was_warm) {
      copy.publish(grant != 0 ? TaskCopy::Role::kOwner : TaskCopy::Role::kStandby, now);
    }
    if (copy.warm() != was_warm) context_.main_thread.signal();
    if (!caught_up || !start_task(task, claim->second)) handing_over = handing_over || (grant != 0 && copy.warm());
  }
}

bool Restorer::start_task(const TaskId& task, const Claim& claim) {
  try {
    context_.events.post(held_[task].copy->hand_over(claim.grant, claim.history));
  } catch (const kafka::Error& error) {
    // Usually the last owner's commit is still being written.
    log::debug("restore: {}", error.what());
    pace(Turn::kRetry);
    return false;
  }
  count_restore(task);
  lent_.insert(task);
  // If the replica comes back before the next wishes do, it must not be offered for this grant again.
  wishes_->claims.erase(task);
  held_.erase(task);
  pace(Turn::kWorked);
  return true;
}

}  // namespace millrace::runtime
