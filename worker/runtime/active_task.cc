#include "worker/runtime/active_task.h"

#include <algorithm>

#include "common/cpu_time.h"
#include "worker/runtime/topic_plan.h"

namespace millrace::runtime {
namespace {

// The broker forgets an offset that has not been committed for days, even in a live group.
constexpr Millis kIdleCommitIntervalMs = 1'800'000;
constexpr std::size_t kRecordsPerClockCheck = 32;
// The load is smoothed over about half a minute, so that a burst moves no task.
constexpr Millis kLoadPeriodMs = 10'000;
constexpr double kLoadSmoothing = 0.3;

}  // namespace

// Adds its lifetime to the task's busy time, and what its thread computes meanwhile to its CPU time.
class ActiveTask::BusyTime {
 public:
  explicit BusyTime(ActiveTask& task) : task_(task) {}
  ~BusyTime() {
    task_.cpu_ += thread_cpu_time() - start_cpu_;
    task_.busy_ += std::chrono::steady_clock::now() - start_;
  }
  BusyTime(const BusyTime&) = delete;
  BusyTime& operator=(const BusyTime&) = delete;

 private:
  ActiveTask& task_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::nanoseconds start_cpu_ = thread_cpu_time();
};

ActiveTask::ActiveTask(const Context& context, const ThreadClients& clients, Restored restored)
    : context_(context),
      id_(std::move(restored.task)),
      grant_(restored.grant),
      replica_(std::move(restored.replica)),
      output_(context, id_, replica_->state(), clients.results, clients.transactional),
      // How long ago the offsets were last committed is not known.
      commit_by_(0),
      measured_at_(steady_clock_ms()) {
  const std::vector<topology::InputTopic>& topics = context.subtopology(id_).inputs;
  // A lone input never waits for another, so it can share a queue, and then costs no memory of its own.
  kafka::Queue* queue = restored.start.inputs.size() == 1 ? clients.shared_queue : nullptr;
  for (std::size_t index = 0; index < topics.size(); ++index) {
    const auto start = restored.start.inputs.find(topics[index].topic);
    if (start == restored.start.inputs.end()) continue;
    inputs_.push_back({index, topics[index].repartition,
                       std::make_unique<TaskInput>(clients.consumer, queue, clients.wakeup,
                                                   kafka::Partition{start->first, id_.partition}, start->second),
                       start->second.offset});
  }
  engine_ = context.topology.make_engine({.subtopology = context.subtopology_index(id_),
                                          .partition = id_.partition,
                                          .state = &replica_->state(),
                                          .globals = clients.globals,
                                          .output = &output_,
                                          .progress = restored.start.progress,
                                          .merge_updates = true,
                                          .wall_clock = wall_clock_ms()});
}

TaskInput* ActiveTask::input_of(const kafka::Message& message) const {
  TaskInput* input = inputs_.front().input.get();
  return input->read(message) ? input : nullptr;
}

// The input whose next record is the oldest. Null while one is empty that the broker holds more for.
ActiveTask::Input* ActiveTask::next_input() {
  if (inputs_.size() == 1) return inputs_.front().input->front() != nullptr ? &inputs_.front() : nullptr;
  Input* oldest = nullptr;
  for (Input& candidate : inputs_) {
    if (candidate.idle) continue;
    TaskInput& input = *candidate.input;
    const kafka::Message* message = input.front();
    if (message == nullptr) {
      candidate.idle = input.caught_up();
      if (!candidate.idle) return nullptr;
      continue;
    }
    if (!input.front_time) input.front_time = engine_->event_time(candidate.index, viewer_.view(*message));
    if (oldest == nullptr || input.front_time < oldest->input->front_time) oldest = &candidate;
  }
  return oldest;
}

void ActiveTask::note_first_timestamp() {
  if (first_timestamp_ || engine_->busy()) return;
  const Input* next = next_input();
  if (next != nullptr && next->input->front()->timestamp() >= 0) first_timestamp_ = next->input->front()->timestamp();
}

bool ActiveTask::caught_up() const {
  return std::all_of(inputs_.begin(), inputs_.end(), [](const Input& input) { return input.input->caught_up(); });
}

std::size_t ActiveTask::take_backlog_bytes() {
  const std::size_t bytes = std::exchange(recent_bytes_, 0);
  return bytes == 0 || caught_up() ? 0 : bytes;
}

bool ActiveTask::work(Millis deadline, std::size_t room) {
  for (Input& input : inputs_) input.idle = false;
  if (!engine_->busy() && next_input() == nullptr) return false;

  const BusyTime timer(*this);
  const log::Scope scope(log_context_);
  note_first_timestamp();
  const std::size_t full = buffered_bytes() + room;
  engine_->tick(wall_clock_ms(), false);
  for (std::size_t done = 1; done <= TaskInput::kBatchRecords && buffered_bytes() <= full; ++done) {
    const bool resuming = engine_->busy();
    if (resuming) {
      engine_->resume();
    } else if (Input* next = next_input()) {
      const topology::InputRecord record = viewer_.view(*next->input->front());
      engine_->process(next->index, record);
      recent_bytes_ += kBytesPerSmallRecord + record.key.value_or("").size() + record.value.value_or("").size();
      next->input->pop();
      ++processed_;
    } else {
      break;
    }
    if ((resuming || done % kRecordsPerClockCheck == 0) && steady_clock_ms() >= deadline) break;
  }
  return true;
}

void ActiveTask::flush() {
  const BusyTime timer(*this);
  const log::Scope scope(log_context_);
  engine_->tick(wall_clock_ms(), caught_up());
  engine_->flush();
}

void ActiveTask::write_changelogs() {
  const BusyTime timer(*this);
  replica_->state().write_changelogs(output_);
}

void ActiveTask::add_offsets(kafka::CommittedOffsets& offsets) {
  const auto moved = [](const Input& input) { return input.input->offset() != input.committed; };
  in_transaction_ =
      output_.wrote() || steady_clock_ms() >= commit_by_ || std::any_of(inputs_.begin(), inputs_.end(), moved);
  if (!in_transaction_) return;
  const std::string metadata = std::string(kProgressPrefix) + engine_->progress();
  for (Input& input : inputs_) {
    input.committed = input.input->offset();
    offsets[input.input->partition()] = {input.committed, metadata};
  }
}

void ActiveTask::committed() {
  const BusyTime timer(*this);
  state::TaskState& state = replica_->state();
  if (!in_transaction_) {
    // Stores without a changelog, or reads alone, can fill the buffer too.
    if (state.buffered_bytes() > 0) state.apply({});
    replica_->persist();
    return;
  }
  const std::span<const state::StorePosition> positions = output_.committed();
  state.apply(positions);
  replica_->persist();
  commit_by_ = steady_clock_ms() + kIdleCommitIntervalMs;

  for (const Input& input : inputs_) {
    if (input.repartition) unneeded_before_[input.input->partition()] = input.committed;
  }
  const std::vector<state::StoreDefinition>& stores = context_.subtopology(id_).stores;
  for (std::size_t store = 0; store < stores.size(); ++store) {
    const std::optional<state::Horizon> horizon = state.horizon(store);
    if (!horizon || !stores[store].logged) continue;
    unneeded_before_[{changelog_topic(context_.options.application_id, stores[store]), id_.partition}] =
        trimmers_[store].advance(*horizon, positions[store].offset);
  }
}

void ActiveTask::measure_load() {
  const Millis elapsed = steady_clock_ms() - measured_at_;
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
    counters.inputs.push_back({input.input->partition().topic, input.repartition, input.input->offset()});
  }
  return counters;
}

void ActiveTask::publish() {
  measure_load();
  TaskStatus status{.id = to_string(id_), .active = true, .running = true, .lag = 0, .processed_records = processed_};
  status.load = static_cast<int>(load_.value_or(0));
  for (const Input& input : inputs_) *status.lag += input.input->lag();
  engine_->for_each_drop_count([&](const topology::DropCount& count) {
    status.dropped[{std::string(count.flow), std::string(count.step), std::string(count.reason)}] += count.records;
  });
  const std::int64_t offset = replica_->offset();
  TaskCounters counted = counters();

  const auto board = context_.board.lock();
  TaskEntry& entry = board->progress.tasks[id_];
  const RestoreProgress& restore = entry.status.restore;
  status.restore = {restore.source, restore.note, restore.restored_records};
  entry.status = std::move(status);
  entry.copy = {offset, true};
  entry.grant = grant_;
  entry.counters = std::move(counted);
  entry.listed = true;
  entry.load_measured = load_.has_value();
  entry.unneeded_before = unneeded_before_;
}

Stopped ActiveTask::stop() {
  context_.board.lock()->progress.tasks[id_].grant = 0;
  assignment::Bookmark bookmark{.grant = grant_, .progress = engine_->progress()};
  for (const Input& input : inputs_) {
    const std::string& topic = input.input->partition().topic;
    bookmark.offsets[topic] = input.committed;
    bookmark.topic_ids[topic] = context_.topics.identities.at(topic).id;
  }
  engine_.reset();
  inputs_.clear();
  // A processor that writes as it closes is too late for any commit.
  replica_->state().discard();
  return {id_, std::move(replica_), std::move(bookmark)};
}

}  // namespace millrace::runtime
