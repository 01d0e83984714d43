#include "worker/runtime/tasks/active_task.h"

#include <algorithm>

#include "worker/engine/call_service.h"
#include "worker/runtime/commit/clock_checks.h"

namespace millrace::runtime {
namespace {

// The broker forgets an offset that has not been committed for days, even in a live group.
constexpr Millis kIdleCommitIntervalMs = 1'800'000;
// The load is smoothed over about half a minute, so that a burst moves no task.
constexpr Millis kLoadPeriodMs = 10'000;
constexpr double kLoadSmoothing = 0.3;

}  // namespace

// Adds its lifetime to the task's busy time, and what its thread computes meanwhile to its CPU time.
class ActiveTask::BusyTime {
 public:
  explicit BusyTime(ActiveTask& task) : task_(task) {}
  ~BusyTime() {
    const TimeSource::ThreadTimes end = task_.context_.clock.thread_times();
    task_.cpu_ += end.cpu - start_.cpu;
    task_.busy_ += end.elapsed - start_.elapsed;
  }
  BusyTime(const BusyTime&) = delete;
  BusyTime& operator=(const BusyTime&) = delete;

 private:
  ActiveTask& task_;
  TimeSource::ThreadTimes start_ = task_.context_.clock.thread_times();
};

ActiveTask::ActiveTask(const Context& context, const ThreadClients& clients, Restored restored)
    : context_(context),
      id_(std::move(restored.task)),
      epoch_(restored.epoch),
      replica_(std::move(restored.replica)),
      report_(std::move(restored.report)),
      changelogs_(context, id_, replica_->state(), clients.transactional, std::move(restored.start.stamp)),
      output_(context, clients.topics, id_, clients.results, clients.routed, changelogs_),
      lead_(context.subtopology(id_), to_string(id_)),
      progress_(topology::decode_progress(restored.start.progress)),
      // How long ago the offsets were last committed is not known.
      commit_by_(0),
      measured_at_(context_.clock.steady_ms()) {
  const std::vector<topology::InputTopic>& topics = context.subtopology(id_).inputs;
  // A lone input never waits for another, so it can share a queue, and then costs no memory of its own.
  // One that waits for a service would hold up the others on that queue.
  kafka::FetchQueue* queue = restored.start.inputs.size() == 1 && !has_calls_ ? clients.shared_queue : nullptr;
  std::vector<ordering::Feed*> feeds(topics.size());
  for (std::size_t index = 0; index < topics.size(); ++index) {
    const auto start = restored.start.inputs.find(topics[index].topic);
    if (start == restored.start.inputs.end()) continue;
    const bool reads = context.reads(context.subtopology(id_), topics[index]);
    const std::int64_t held_from = context.held_from(start->first, static_cast<std::size_t>(id_.partition));
    const bool is_cut = !reads && held_from > start->second.offset;
    inputs_.push_back(
        {index, topics[index].repartition,
         std::make_unique<TaskInput>(clients.source, queue, clients.wakeup,
                                     kafka::Partition{start->first, id_.partition}, start->second, !reads && !is_cut),
         start->second.offset, !topics[index].pattern.empty()});
    Input& added = inputs_.back();
    feeds[index] = added.input.get();
    if (is_cut) feeds[index] = (added.cut = std::make_unique<CutInput>(*added.input, held_from)).get();
  }
  std::vector<int> partitions;
  for (const topology::InputTopic& input : topics) partitions.push_back(context.partitions(input.topic));
  const bool watermarks = !context.options.faults.skip_watermarks;
  engine_ = context.topology.make_engine({.subtopology = context.subtopology_index(id_),
                                          .partition = id_.partition,
                                          .state = &replica_->state(),
                                          .globals = clients.globals,
                                          .output = &output_,
                                          .progress = restored.start.progress,
                                          .merge_updates = true,
                                          .wall_clock = context_.clock.wall_ms(),
                                          .watermarks = watermarks,
                                          .logs_drops = true,
                                          .input_partitions = partitions,
                                          .probes = context.probes,
                                          .calls = context.options.calls.get(),
                                          .on_answer = [&wakeup = clients.wakeup] { wakeup.signal(); }});
  order_.emplace(ordering::TaskOrder::Setup{&context.subtopology(id_), id_.partition, engine_.get(), std::move(feeds),
                                            progress_, watermarks, clients.scratch_folder});
  writes_sorted_topic_ = !engine_->progress().promises.empty();
  took_over_ = !restored.start.needs_commit && seems_behind();
}

TaskInput* ActiveTask::input_of(const kafka::RecordBatch& batch) const {
  TaskInput* input = inputs_.front().input.get();
  return input->has_fetched(batch) ? input : nullptr;
}

FetchTurns::Seat& ActiveTask::seat() {
  seat_.taken_bytes = inputs_.front().input->taken_bytes();
  seat_.own_queue = !shares_queue();
  return seat_;
}

bool ActiveTask::seems_behind() const {
  return std::ranges::any_of(inputs_, [](const Input& input) { return input.input->seems_behind(); });
}

std::size_t ActiveTask::take_backlog_bytes() {
  std::size_t total = 0;
  for (const Input& input : inputs_) total += input.input->taken_bytes();
  const std::size_t bytes = total - std::exchange(bytes_reported_, total);
  return bytes > 0 && seems_behind() ? bytes : 0;
}

void ActiveTask::list_queued_inputs(std::vector<TaskInput*>& out) const {
  if (shares_queue()) return;
  for (const Input& input : inputs_) out.push_back(input.input.get());
}

void ActiveTask::observe(const ordering::View& view) {
  order_->observe(view);
  lead_.observe(view);
}

bool ActiveTask::work(Millis deadline, std::size_t room) {
  if (leaving_) return false;
  order_->begin_turn();
  if (has_calls_) engine_->take_answers();
  if (!engine_->busy() && !find_work()) {
    unload_inputs();
    return false;
  }
  const std::chrono::nanoseconds busy_before = busy_;
  const std::size_t done = work_batch(deadline, room);
  records_per_clock_check_ = records_per_clock_check(done, busy_ - busy_before);
  unload_inputs();
  return true;
}

// Returns how many records and slices it has done.
std::size_t ActiveTask::work_batch(Millis deadline, std::size_t room) {
  const BusyTime timer(*this);
  const log::Scope scope(log_context_);
  const std::size_t full = uncommitted_bytes() + room;
  engine_->tick(context_.clock.wall_ms(), std::nullopt);
  std::size_t done = 0;
  std::size_t check_at = records_per_clock_check_;
  while (done < TaskInput::kBatchRecords && uncommitted_bytes() <= full) {
    const bool resuming = engine_->busy();
    if (resuming) {
      engine_->resume();
    } else if (!find_work() || !do_work()) {
      break;
    }
    if (++done < check_at && !resuming) continue;
    if (context_.clock.steady_ms() >= deadline) break;
    check_at = done + records_per_clock_check_;
  }
  return done;
}

void ActiveTask::unload_inputs() {
  for (const Input& input : inputs_) input.input->unload();
}

// Returns false once more records wait, since the thread must see to their memory.
bool ActiveTask::do_work() {
  const topology::InputRecord* record = order_->record();
  if (record == nullptr) {
    const std::size_t before = order_->memory_bytes();
    order_->do_work();
    return order_->memory_bytes() == before;
  }
  if (!first_timestamp_ && record->timestamp >= 0) first_timestamp_ = record->timestamp;
  if (order_->do_work()) ++processed_;
  return true;
}

void ActiveTask::flush() {
  const BusyTime timer(*this);
  const log::Scope scope(log_context_);
  engine_->tick(context_.clock.wall_ms(), order_->caught_up_at());
  engine_->flush();
  if (engine_->busy()) return;
  // Now, so that the windows which this closes go out with this commit.
  order_->move_clocks();
  if (!engine_->busy()) return;
  engine_->resume();
  engine_->flush();
}

// Whether the readers of its sorted topics wait for this, though no record has come or gone. A clock that `idleAdvance`
// moves is news only while results wait for it, so an idle app commits nothing.
bool ActiveTask::has_news_for_readers(const topology::EventTimeProgress& progress) const {
  return std::tie(progress.lanes, progress.busy, progress.holding) !=
             std::tie(progress_.lanes, progress_.busy, progress_.holding) ||
         (progress.holding && progress.steps != progress_.steps);
}

void ActiveTask::list_matches_read(std::set<std::string>& topics) const {
  for (const Input& input : inputs_) {
    if (input.by_pattern && input.input->offset() != input.committed) topics.insert(input.input->partition().topic);
  }
}

bool ActiveTask::has_anything_to_commit() {
  const auto moved = [this](const Input& input) { return order_->offset_to_commit(input.index) != input.committed; };
  return output_.sent_bytes() > 0 || changelogs_.needs_commit() || processed_ != processed_when_sealed_ ||
         context_.clock.steady_ms() >= commit_by_ || std::ranges::any_of(inputs_, moved) ||
         (writes_sorted_topic_ && has_news_for_readers(engine_->progress()));
}

void ActiveTask::seal(kafka::CommittedOffsets& offsets) {
  state::TaskState& state = replica_->state();
  sealed_ = {.sorted_bytes = output_.sorted_bytes(), .first_timestamp = std::exchange(first_timestamp_, std::nullopt)};
  // Stores without a changelog, or reads alone, fill the buffer too, and need no transaction.
  sealed_.has_state = state.buffered_bytes() > 0 || has_anything_to_commit();
  if (!sealed_.has_state) return;
  const BusyTime timer(*this);
  state.write_changelogs(changelogs_);
  state.seal();
  sealed_.has_offsets = has_anything_to_commit();
  if (!sealed_.has_offsets) return;
  add_offsets(offsets);
  output_.seal();
  processed_when_sealed_ = processed_;
}

void ActiveTask::add_offsets(kafka::CommittedOffsets& offsets) {
  progress_ = order_->progress();
  // With or without watermarks: by this, a version that would drop a call's store knows that records wait in it.
  engine_->for_each_call([this](const topology::Origin& /*at*/, const topology::CallStatistics& call) {
    progress_.busy = progress_.busy || call.waiting_records > 0;
  });
  CommitHeader commit{.progress = topology::encode_progress(progress_)};
  for (Input& input : inputs_) {
    input.committed = order_->offset_to_commit(input.index);
    commit.offsets[topology::progress_id(input.input->partition().topic)] = input.committed;
  }
  committed_progress_ = changelogs_.seal(std::move(commit));
  for (const Input& input : inputs_) {
    const kafka::Partition& partition = input.input->partition();
    const std::string prefix = input.by_pattern ? progress_prefix_for(context_.topics.identities.at(partition.topic).id)
                                                : std::string(kProgressPrefix);
    offsets[partition] = {input.committed, prefix + committed_progress_};
  }
}

void ActiveTask::committed() {
  lead_.committed(progress_, sealed_.sorted_bytes);
  if (std::exchange(sealed_.has_state, false)) {
    const BusyTime timer(*this);
    sealed_.has_offsets ? changelogs_.committed() : replica_->state().apply({});
  }
  replica_->persist();
  if (!sealed_.has_offsets) return;
  commit_by_ = context_.clock.steady_ms() + kIdleCommitIntervalMs;
  for (const Input& input : inputs_) {
    if (input.repartition) consumed_[input.input->partition()] = input.committed;
  }
}

void ActiveTask::measure_load() {
  const Millis elapsed = context_.clock.steady_ms() - measured_at_;
  if (elapsed < kLoadPeriodMs) return;
  // Microseconds in a millisecond are thousandths.
  const double latest =
      std::chrono::duration<double, std::micro>(busy_ - measured_busy_).count() / static_cast<double>(elapsed);
  load_ = load_ ? *load_ + kLoadSmoothing * (latest - *load_) : latest;
  measured_at_ += elapsed;
  measured_busy_ = busy_;
}

TaskCounters ActiveTask::counters() {
  TaskCounters counters{.busy = busy_, .cpu = cpu_, .timer_pending = engine_->has_pending_timer()};
  for (const Input& input : inputs_) {
    const auto waiting = static_cast<std::int64_t>(order_->waiting_records(input.index));
    counters.inputs.push_back({input.input->partition().topic, input.repartition, input.input->offset() - waiting});
  }
  return counters;
}

void ActiveTask::prepare_report() {
  measure_load();
  engine_->report_steps();
  TaskStatus status{.id = to_string(id_), .active = true, .running = true, .lag = 0, .processed_records = processed_};
  status.load = static_cast<int>(load_.value_or(0));
  std::uint64_t waiting = 0;
  for (const Input& input : inputs_) {
    *status.lag += input.input->lag();
    waiting += order_->waiting_records(input.index);
  }
  *status.lag += static_cast<std::int64_t>(waiting);
  if (const auto& watermark = order_->watermark()) {
    status.watermark = {watermark->time < 0 ? std::nullopt : std::optional(watermark->time), watermark->held_by,
                        waiting};
  }
  engine_->for_each_drop_count([&](const topology::DropCount& count) {
    status.dropped[{std::string(count.flow), std::string(count.step), std::string(count.reason)}] += count.records;
  });
  engine_->for_each_call([&](const topology::Origin& at, const topology::CallStatistics& call) {
    status.calls.push_back({at.flow, at.name.empty() ? at.kind : at.name, call.waiting_records, call.requests,
                            call.failures, call.cache_hits, call.request_ms, call.outage});
    *status.lag += static_cast<std::int64_t>(call.waiting_records);
  });
  status_ = std::move(status);
}

void ActiveTask::publish() {
  report_->update([this](TaskReport& report) {
    const RestoreProgress& restore = report.status.restore;
    status_.restore = {restore.source, restore.note, restore.restored_records};
    report.status = std::exchange(status_, {});
    report.copy = {replica_->offset(), true};
    report.epoch = epoch_;
    report.counters = counters();
    report.has_role = true;
    report.load_measured = load_.has_value();
    report.unneeded_before = changelogs_.unneeded_before();
    report.unneeded_before.insert(consumed_.begin(), consumed_.end());
  });
}

void ActiveTask::publish_counters() {
  report_->update([this](TaskReport& report) { report.counters = counters(); });
}

TaskCut ActiveTask::cut() const {
  TaskCut cut{id_, epoch_, {}, std::string(without_stamp(committed_progress_)), replica_->state().checkpointer()};
  for (const Input& input : inputs_) cut.offsets[input.input->partition().topic] = input.committed;
  return cut;
}

Stopped ActiveTask::stop() {
  engine_->report_steps();
  report_->update([](TaskReport& report) { report.epoch = 0; });
  assignment::OffsetCheckpoint checkpoint{.epoch = epoch_, .progress = committed_progress_};
  for (const Input& input : inputs_) {
    const std::string& topic = input.input->partition().topic;
    checkpoint.offsets[topic] = input.committed;
    checkpoint.topic_ids[topic] = context_.topics.identities.at(topic).id;
  }
  order_.reset();
  engine_.reset();
  inputs_.clear();
  // A processor that writes as it closes is too late for any commit.
  replica_->state().discard();
  return {id_, std::move(replica_), std::move(checkpoint)};
}

}  // namespace millrace::runtime
