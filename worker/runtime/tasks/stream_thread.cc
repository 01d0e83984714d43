#include "worker/runtime/tasks/stream_thread.h"

#include <algorithm>
#include <set>

#include "common/base/log.h"
#include "worker/runtime/topics/topic_setup.h"

namespace millrace::runtime {
namespace {

// Also under a long commit interval, so that the watchdog sees the thread turn.
constexpr Millis kLongestTurnMs = 1000;

// Once a quota is spent, the broker can hold a few requests up for its whole window, which is 11 s by default.
constexpr Millis kThrottledAllowanceMs = 30'000;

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

StreamThread::Producers::Producers(const Context& context, const std::string& transactional_id, bool was_throttled,
                                   const std::function<void()>& on_throttle)
    : timeout_ms(transaction_timeout_ms(context.options) + (was_throttled ? kThrottledAllowanceMs : 0)),
      transactional(context.clients.make_sink(
          data_producer_config(context.options, context.topics, context.memory, transactional_id, timeout_ms),
          timeout_ms)) {
  if (!context.options.exactly_once) {
    plain = context.clients.make_sink(
        data_producer_config(context.options, context.topics, context.memory, "", timeout_ms), timeout_ms);
  }
  if (context.options.faults.skip_new_epoch) transactional->ignore_unanswered_requests();
  transactional->on_throttle(on_throttle);
  if (plain) plain->on_throttle(on_throttle);
}

StreamThread::StreamThread(const Context& context, const std::string& transactional_id, Links links)
    : context_(context),
      links_(std::move(links)),
      report_{.statistics = {.throttled_at = links_.throttled_at}},
      topics_(context.topic_catalog.get()),
      consumer_(context, {.busy = most_queues(context), .fetches_each = 4}),
      shared_queue_(consumer_.source().make_queue(wakeup_)),
      producers_(context, transactional_id, was_throttled(), [this] { note_throttling(); }) {
  for (const topology::Subtopology& part : context.topology.layout().subtopologies) {
    for (const topology::InputTopic& input : part.inputs) consumer_.source().look_up(input.topic, kRequestTimeoutMs);
    for (const std::string& output : part.outputs) producers_.results().look_up(output, kRequestTimeoutMs);
  }
  for (const auto& [changelog, id] : context.topics.changelog_ids) {
    producers_.transactional->look_up(changelog, kRequestTimeoutMs);
  }
  producers_.transactional->init_transactions();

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
    commit();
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
  if (is_held()) return kLongestTurnMs;
  follow_topics();
  take_commands();
  follow_poller();
  distribute();

  const bool worked = work(std::min(timer_.due_at(true), last_turn_ + kLongestTurnMs));
  if (worked) producers_.transactional->poll();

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
  if (now >= timer_.due_at(worked) || room() == 0 || routed_.is_full() ||
      std::ranges::any_of(tasks_, &ActiveTask::wants_commit)) {
    commit();
    routed_.require_room();
    return 0;
  }
  return idle ? std::min(timer_.due_at(false) - now, kLongestTurnMs) : 0;
}

bool StreamThread::work(Millis deadline) {
  bool worked = false;
  std::size_t left = room();
  // The first turn goes round, so that a task that fills the buffer alone does not starve the others.
  ++first_turn_;
  for (std::size_t i = 0; i < tasks_.size() && left > 0; ++i) {
    ActiveTask& task = *tasks_[(first_turn_ + i) % tasks_.size()];
    const std::size_t most = task.uncommitted_bytes() + left;
    worked = task.work(deadline, left) || worked;
    left = most - std::min(most, task.uncommitted_bytes());
  }
  return worked;
}

// What the tasks may add before the write buffers or the transaction are full.
std::size_t StreamThread::room() const {
  std::size_t buffer = context_.memory.write_buffers;
  std::size_t transaction = size_.limit(was_throttled());
  for (const auto& task : tasks_) {
    buffer -= std::min(buffer, task->buffered_bytes());
    transaction -= std::min(transaction, task->uncommitted_bytes());
  }
  return std::min(buffer, transaction);
}

// Call when no task has a record.
bool StreamThread::ran_dry() {
  std::size_t bytes = 0;
  for (const auto& task : tasks_) bytes += task->take_backlog_bytes();
  return bytes >= kLeastQueueBytes;
}

void StreamThread::take_commands() {
  auto commands = commands_.take();
  if (commands.empty()) return;
  std::vector<assignment::TaskId> to_stop;
  std::vector<assignment::ControlRecord> first_marks;
  for (auto& command : commands) {
    auto* restored = std::get_if<Restored>(&command);
    if (restored == nullptr) {
      to_stop.push_back(std::get<assignment::TaskId>(command));
      continue;
    }
    // Offsets must reach the broker before any changelog record does: state without offsets is an error.
    if (restored->start.needs_commit) first_marks.push_back(has_run_record(*restored, context_.topics));
    const log::Scope scope({.task = to_string(restored->task)});
    log::info("running under assignment epoch {}", restored->epoch);
    const auto own_queues =
        std::count_if(tasks_.begin(), tasks_.end(), [](const auto& task) { return !task->shares_queue(); });
    kafka::FetchQueue* const shared = own_queues < kTasksWithOwnQueues ? nullptr : shared_queue_.get();
    tasks_.push_back(std::make_unique<ActiveTask>(
        context_,
        ThreadClients{consumer_.source(), shared, wakeup_, producers_.results(), *producers_.transactional,
                      links_.globals, links_.scratch_folder, *topics_, routed_},
        std::move(*restored)));
    tasks_.back()->publish();
  }
  if (!first_marks.empty() || !to_stop.empty()) commit();
  for (assignment::ControlRecord& record : first_marks) links_.events.post(std::move(record));
  std::erase_if(tasks_, [&](const std::unique_ptr<ActiveTask>& task) {
    if (std::find(to_stop.begin(), to_stop.end(), task->id()) == to_stop.end()) return false;
    links_.events.post(task->stop());
    return true;
  });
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
    if (identity != topics_->identities.at(topic)) producers_.results().look_up(topic, kRequestTimeoutMs);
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

// Takes more from the shared queue only when the last batch is done, so the queue's limit bounds them all.
void StreamThread::distribute() {
  if (std::any_of(tasks_.begin(), tasks_.end(), [](const auto& task) { return task->holds_shared_records(); })) return;
  shared_queue_->take(TaskInput::kBatchRecords, batches_);
  for (std::unique_ptr<kafka::RecordBatch>& batch : batches_) {
    TaskInput* input = nullptr;
    for (auto task = tasks_.begin(); input == nullptr && task != tasks_.end(); ++task)
      input = (*task)->input_of(*batch);
    if (input != nullptr) input->push(std::move(batch));
  }
  batches_.clear();
}

void StreamThread::commit() {
  const Millis started = context_.clock.steady_ms();
  for (const auto& task : tasks_) task->flush();
  const bool wrote = producers_.transactional->in_transaction();
  if (wrote) after(CommitStep::kFlushed);
  require_same_matches_read();
  kafka::CommittedOffsets offsets;
  std::size_t bytes = 0;
  for (const auto& task : tasks_) {
    bytes += task->uncommitted_bytes();
    task->write_changelogs();
    task->add_offsets(offsets);
  }
  Millis waited = 0;
  if (!offsets.empty()) {
    after(CommitStep::kChangelogsWritten);
    const Millis sent = context_.clock.steady_ms();
    if (producers_.plain) producers_.plain->flush();
    producers_.transactional->send_offsets(context_.options.application_id, offsets);
    after(CommitStep::kOffsetsSent);
    producers_.transactional->begin_commit(wakeup_);
    producers_.transactional->await_commit();
    waited = context_.clock.steady_ms() - sent;
    after(CommitStep::kCommitted);
  }
  for (const auto& task : tasks_) task->committed();
  if (!offsets.empty()) {
    after(CommitStep::kApplied);
    count_commit(context_.clock.steady_ms() - started, waited);
    if (std::ranges::any_of(tasks_, &ActiveTask::writes_sorted_topic)) links_.poller.hurry();
  }

  const Millis now = context_.clock.steady_ms();
  if (publishing_.due(now)) {
    for (const auto& task : tasks_) task->publish();
  }
  timer_.committed(started, now);
  size_.committed(bytes, now);
}

// A fetcher goes on at its offset in a topic that has been made anew, which the next instance reads from its beginning.
void StreamThread::require_same_matches_read() const {
  std::set<std::string> topics;
  for (const auto& task : tasks_) task->list_matches_read(topics);
  if (!topics.empty()) require_same_topics(context_.admin, context_.topics, topics);
}

void StreamThread::count_commit(Millis duration, Millis waited) {
  const Millis now = context_.clock.wall_ms();
  ++report_.commits.count;
  report_.commits.wait_ms += waited;
  report_.statistics.commits.observe(to_seconds(duration));
  for (const auto& task : tasks_) {
    const std::optional<Millis> first = task->take_first_timestamp();
    if (first) report_.statistics.add_latency(task->id().subtopology, now - *first);
  }
  links_.report.set(report_);
}

void StreamThread::note_throttling() {
  const Millis now = context_.clock.steady_ms();
  if (!report_.statistics.throttled(now)) log::warn("a quota on the broker is throttling this worker's writes");
  report_.statistics.throttled_at = now;
  links_.report.set(report_);
}

void StreamThread::after(CommitStep step) const {
  if (context_.options.faults.after) context_.options.faults.after(step);
}

}  // namespace millrace::runtime
