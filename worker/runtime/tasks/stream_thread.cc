#include "worker/runtime/tasks/stream_thread.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "common/base/log.h"

namespace millrace::runtime {
namespace {

// Also under a long commit interval, so that the watchdog sees the thread turn.
constexpr Millis kLongestTurnMs = 1000;

// A turn looks at every task. So that this costs little where few of many have records, those go on until the turn has
// done a batch for every so many tasks.
constexpr std::size_t kTasksPerBatch = 4;

// Each queue holds a batch, so only this many tasks get their own. The rest take turns on one.
constexpr int kTasksWithOwnQueues = 8;

// If this worker should get every task. Those with several inputs, or with a call, always have a queue for each.
int most_queues(const Context& context) {
  int lone = 0;
  int joined = 0;
  for (const topology::Subtopology& part : context.topology.layout().subtopologies) {
    for (const topology::InputTopic& input : part.inputs)
      (part.inputs.size() == 1 && part.calls.empty() ? lone : joined) += context.partitions(input.topic);
  }
  return std::min(lone, kTasksWithOwnQueues + 1) + (joined / context.options.threads);
}

// A task without state leaves no other trace, should it crash and the broker then forget its offsets.
assignment::ControlRecord has_run_record(const Restored& task, const AppTopics& topics) {
  assignment::OffsetCheckpoint checkpoint{.epoch = assignment::OffsetCheckpoint::kHasRun};
  for (const auto& [topic, input] : task.start.inputs) {
    checkpoint.offsets[topic] = input.offset;
    checkpoint.topic_ids[topic] = topics.identities.at(topic).id;
  }
  return checkpoint_record(task.task, checkpoint);
}

}  // namespace

StreamThread::StreamThread(const Context& context, const std::string& transactional_id, Links links)
    : context_(context),
      links_(std::move(links)),
      topics_(context.topic_catalog.get()),
      consumer_(context, {.busy = most_queues(context), .fetches_each = 4}),
      shared_queue_(consumer_.source().make_queue(wakeup_)),
      committer_(context, transactional_id, {tasks_, wakeup_, links_.poller, links_.report, links_.throttled_at}) {
  for (const topology::Subtopology& part : context.topology.layout().subtopologies) {
    for (const topology::InputTopic& input : part.inputs) consumer_.source().look_up(input.topic, kRequestTimeoutMs);
  }
  thread_ = context.scheduler.start("stream", wakeup_, [this] { return step(); }, context.on_failure);
}

// The thread ends first, since it would subscribe again.
StreamThread::~StreamThread() {
  thread_.reset();
  links_.poller.unsubscribe(wakeup_);
}

std::future<std::vector<TaskCut>> StreamThread::hold() {
  std::promise<std::vector<TaskCut>> answer;
  std::future<std::vector<TaskCut>> cuts = answer.get_future();
  holds_.post(std::move(answer));
  return cuts;
}

bool StreamThread::is_held() {
  for (auto& answer : holds_.take()) {
    held_ = answer.has_value();
    if (!held_) continue;
    commit_and_wait();
    std::vector<TaskCut> cuts;
    cuts.reserve(tasks_.size());
    for (const auto& task : tasks_) cuts.push_back(task->cut());
    answer->set_value(std::move(cuts));
  }
  return held_;
}

Millis StreamThread::step() {
  last_turn_ = context_.clock.steady_ms();
  routed_.begin_turn(last_turn_);
  committer_.poll();
  if (is_held()) return kLongestTurnMs;
  follow_topics();
  if (!committer_.is_under_way()) take_commands();
  follow_poller();

  const Millis turn_ends = last_turn_ + kLongestTurnMs;
  const bool worked = work(committer_.is_under_way() ? turn_ends : std::min(committer_.due_at(true), turn_ends));
  if (worked) committer_.transactional().poll();

  bound_waiting_records();
  bound_fetched_records();
  const std::uint64_t next_poll = links_.poller.next_poll();
  for (const auto& task : tasks_) {
    if (task->order().wants_poll(next_poll)) links_.poller.hurry();
  }
  const Millis now = context_.clock.steady_ms();
  const bool resumed = take_fetch_turns(now);
  const bool idle = !worked && !resumed && !shared_queue_->has_more();
  consumer_.pace_fetches(now, idle && ran_dry());
  // Between commits too, which may be further apart than the metrics' window is long.
  if (counting_.due(now)) {
    for (const auto& task : tasks_) task->publish_counters();
  }
  return commit_if_due(now, worked, idle);
}

bool StreamThread::work(Millis deadline) {
  distribute();
  // The first turn goes round, so that a task that fills the buffer alone does not starve the others.
  ++first_turn_;
  busy_.clear();
  for (std::size_t i = 0; i < tasks_.size(); ++i) busy_.push_back(tasks_[(first_turn_ + i) % tasks_.size()].get());
  std::size_t room = committer_.room();
  std::size_t batches = work_once_each(deadline, room);
  while (!busy_.empty() && batches < tasks_.size() / kTasksPerBatch && context_.clock.steady_ms() < deadline) {
    distribute();
    for (ActiveTask* task : receivers_) {
      if (std::ranges::find(busy_, task) == busy_.end()) busy_.push_back(task);
    }
    batches += work_once_each(deadline, room);
  }
  return batches > 0;
}

// Gives each of `busy_` a batch of work, while there is room. Leaves those that had any, and says how many they are.
std::size_t StreamThread::work_once_each(Millis deadline, std::size_t& room) {
  std::size_t worked = 0;
  for (std::size_t index = 0; index < busy_.size() && room > 0; ++index) {
    ActiveTask& task = *busy_[index];
    const std::size_t most = task.uncommitted_bytes() + room;
    if (!task.work(deadline, room)) continue;
    busy_[worked++] = &task;
    room = most - std::min(most, task.uncommitted_bytes());
  }
  busy_.resize(worked);
  return worked;
}

// Returns for how long the thread may sleep.
Millis StreamThread::commit_if_due(Millis now, bool worked, bool idle) {
  if (routed_.is_full()) {
    commit_and_wait();
    routed_.require_room();
  }
  const bool full = committer_.room() == 0;
  if (committer_.is_under_way()) {
    if (full) committer_.finish();
    return idle && !full ? kLongestTurnMs : 0;
  }
  if (full || now >= committer_.due_at(worked) || std::ranges::any_of(tasks_, &ActiveTask::wants_commit) ||
      (idle && std::ranges::any_of(tasks_, &ActiveTask::has_overdue_results))) {
    committer_.begin();
    return 0;
  }
  return idle ? std::min(committer_.due_at(false) - now, kLongestTurnMs) : 0;
}

void StreamThread::commit_and_wait() {
  committer_.finish();
  committer_.begin();
  committer_.finish();
}

// Call when no task has a record.
bool StreamThread::ran_dry() {
  std::size_t bytes = 0;
  for (const auto& task : tasks_) bytes += task->take_backlog_bytes();
  return bytes >= kLeastQueueBytes;
}

// Only between commits, since each is of one set of tasks.
void StreamThread::take_commands() {
  auto commands = commands_.take();
  if (commands.empty()) return;
  std::vector<assignment::ControlRecord> first_marks;
  for (auto& command : commands) {
    if (auto* restored = std::get_if<Restored>(&command)) {
      // Offsets must reach the broker before any changelog record does: state without offsets is an error.
      if (restored->start.needs_commit) first_marks.push_back(has_run_record(*restored, context_.topics));
      start(std::move(*restored));
      continue;
    }
    const auto task = std::ranges::find(tasks_, std::get<assignment::TaskId>(command), &ActiveTask::id);
    if (task != tasks_.end()) (*task)->leave();
  }
  subscribe();
  if (first_marks.empty() && std::ranges::none_of(tasks_, &ActiveTask::is_leaving)) return;
  committer_.begin([this, first_marks = std::move(first_marks)] {
    for (const assignment::ControlRecord& record : first_marks) links_.events.post(record);
    release_leaving_tasks();
  });
}

void StreamThread::start(Restored restored) {
  const log::Scope scope({.task = to_string(restored.task)});
  log::info("running under assignment epoch {}", restored.epoch);
  const auto own_queues = std::ranges::count_if(tasks_, [](const auto& task) { return !task->shares_queue(); });
  const bool shares = own_queues >= kTasksWithOwnQueues && !context_.clients.paces_fetches();
  kafka::FetchQueue* const shared = shares ? shared_queue_.get() : nullptr;
  ActiveTask& task = *tasks_.emplace_back(std::make_unique<ActiveTask>(
      context_,
      ThreadClients{consumer_.source(), shared, wakeup_, committer_.results(), committer_.transactional(),
                    links_.globals, links_.scratch_folder, *topics_, routed_},
      std::move(restored)));
  task.prepare_report();
  task.publish();
}

void StreamThread::release_leaving_tasks() {
  std::erase_if(receivers_, std::mem_fn(&ActiveTask::is_leaving));
  for (const auto& task : tasks_) {
    if (task->is_leaving()) links_.events.post(task->stop());
  }
  std::erase_if(tasks_, std::mem_fn(&ActiveTask::is_leaving));
  subscribe();
}

void StreamThread::subscribe() {
  std::vector<assignment::TaskId> running;
  running.reserve(tasks_.size());
  for (const auto& task : tasks_) running.push_back(task->id());
  links_.poller.subscribe(wakeup_, std::move(running));
}

void StreamThread::follow_topics() {
  std::shared_ptr<const AppTopics> latest = context_.topic_catalog.get();
  if (latest == topics_) return;
  for (const auto& [topic, identity] : latest->identities) {
    // The producer refuses a partition that it has not heard of.
    if (identity != topics_->identities.at(topic)) committer_.results().look_up(topic, kRequestTimeoutMs);
  }
  topics_ = std::move(latest);
  for (const auto& task : tasks_) task->follow_topics(*topics_);
}

void StreamThread::follow_poller() {
  std::shared_ptr<const ordering::View> view = links_.poller.view();
  if (view == view_) return;
  view_ = std::move(view);
  for (const auto& task : tasks_) task->observe(*view_);
  align_tasks();
}

void StreamThread::align_tasks() {
  std::vector<std::uint64_t> leads;
  leads.reserve(tasks_.size());
  for (const auto& task : tasks_) leads.push_back(task->lead_bytes());
  const std::uint64_t most = ordering::most_lead_for_each(leads);
  for (std::size_t index = 0; index < tasks_.size(); ++index) tasks_[index]->set_paused(leads[index] > most);
}

// Says whether a task that had stopped may go on.
bool StreamThread::take_fetch_turns(Millis now) {
  const auto waits = [](const auto& task) { return task->has_one_input() && !task->seat().fetching; };
  const auto waiting = std::ranges::count_if(tasks_, waits);
  if (waiting == 0 && std::ranges::none_of(tasks_, &ActiveTask::shares_queue)) return false;
  std::vector<ActiveTask*> seated;
  std::vector<FetchTurns::Seat*> seats;
  for (const auto& task : tasks_) {
    if (!task->has_one_input()) continue;
    seated.push_back(task.get());
    seats.push_back(&task->seat());
  }
  fetch_turns_.decide(seats, !shared_queue_->has_more(), now,
                      [&](std::size_t seat) { return seated[seat]->seems_behind(); });
  for (ActiveTask* task : seated) task->follow_seat();
  return std::ranges::count_if(tasks_, waits) < waiting;
}

void StreamThread::bound_waiting_records() {
  const auto bytes_of = [](const auto& task) { return task->order().memory_bytes(); };
  std::size_t bytes = 0;
  for (const auto& task : tasks_) bytes += bytes_of(task);
  while (bytes > context_.memory.waiting) {
    const auto& fullest = *std::ranges::max_element(tasks_, {}, bytes_of);
    bytes -= bytes_of(fullest);
    fullest->order().spill();
  }
}

// A task with several inputs needs a record of each, and a record comes with its whole batch.
void StreamThread::bound_fetched_records() {
  std::vector<TaskInput*> inputs;
  for (const auto& task : tasks_) task->list_queued_inputs(inputs);
  std::vector<FetchBudget::Holding*> holdings;
  holdings.reserve(inputs.size());
  for (TaskInput* input : inputs) holdings.push_back(&input->weigh());
  for (const std::size_t index : consumer_.budget().choose_spills(holdings)) inputs[index]->spill(spill_files_);
}

// Takes more from the shared queue only when the last batches are done, so the queue's limit bounds them all.
void StreamThread::distribute() {
  if (std::ranges::any_of(receivers_, &ActiveTask::holds_shared_records)) return;
  receivers_.clear();
  shared_queue_->take(TaskInput::kBatchRecords, batches_);
  for (std::unique_ptr<kafka::RecordBatch>& batch : batches_) {
    // A batch is mostly for the same task as the one before it, or for one soon after that.
    for (std::size_t tried = 0; tried < tasks_.size(); ++tried, ++last_receiver_) {
      last_receiver_ %= tasks_.size();
      ActiveTask& task = *tasks_[last_receiver_];
      TaskInput* const input = task.input_of(*batch);
      if (input == nullptr) continue;
      if (!task.holds_shared_records()) receivers_.push_back(&task);
      input->push(std::move(batch));
      break;
    }
  }
  batches_.clear();
}

}  // namespace millrace::runtime
