#include "worker/testkit/memory_task.h"

#include <algorithm>

namespace millrace::topology {

MemoryTask::MemoryTask(const LoweredPlan& plan, TaskWiring wiring, Settings settings, Millis wall_clock)
    : plan_(plan),
      wiring_(std::move(wiring)),
      settings_(std::move(settings)),
      changelogs_(wiring_.subtopology.stores.size()),
      state_(state::TaskState::in_memory(wiring_.subtopology.stores)) {
  // Outputs are numbered by node, since two sinks may write one topic in different formats.
  for (auto& [node, output] : wiring_.outputs) output = node;
  wiring_.dead_letter_output = plan.logical.nodes.size();
  start_engine({}, wall_clock);
}

void MemoryTask::start_engine(std::string_view progress, Millis wall_clock) {
  const TaskSetup setup{.state = state_.get(),
                        .globals = settings_.globals,
                        .output = this,
                        .progress = progress,
                        .merge_updates = settings_.merge_updates,
                        .wall_clock = wall_clock,
                        .calls = settings_.calls};
  engine_ = std::make_unique<Engine>(plan_, wiring_, setup, settings_.slice_size);
}

void MemoryTask::commit() {
  engine_->flush();
  try {
    if (settings_.keeps_changelogs) state_->write_changelogs(*this);
    state_->apply({});
  } catch (const expr::ValueError& error) {
    throw RecordFailure(error.what());
  }
}

void MemoryTask::restart(Millis wall_clock) {
  const std::string progress = encode_progress(engine_->progress());
  engine_.reset();
  if (worth_restoring()) restore();
  start_engine(progress, wall_clock);
}

// A long changelog is replayed only once it has doubled, or a long run would take quadratic time.
bool MemoryTask::worth_restoring() const {
  constexpr std::size_t kShort = 2000;
  const auto restorable = [](const state::StoreDefinition& store) { return store.logged && !store.open_engine; };
  return std::all_of(wiring_.subtopology.stores.begin(), wiring_.subtopology.stores.end(), restorable) &&
         (changes_ < kShort || changes_ >= 2 * changes_restored_);
}

void MemoryTask::restore() {
  state_ = state::TaskState::in_memory(wiring_.subtopology.stores);
  changes_restored_ = changes_;
  for (std::size_t store = 0; store < changelogs_.size(); ++store) {
    std::vector<state::ChangelogRecord> records;
    for (const Change& change : changelogs_[store]) records.push_back({change.key, change.value, change.timestamp});
    state_->restore(store, records, {.offset = static_cast<std::int64_t>(records.size())});
  }
}

void MemoryTask::send(std::size_t output, const OutputRecord& record) {
  settings_.send(*this, output < plan_.logical.nodes.size() ? &plan_.logical.nodes[output] : nullptr, record);
}

void MemoryTask::write(std::size_t store, const state::ChangelogRecord& record) {
  changelogs_[store].push_back({std::string(record.key), std::optional<std::string>(record.value), record.timestamp});
  ++changes_;
}

}  // namespace millrace::topology
