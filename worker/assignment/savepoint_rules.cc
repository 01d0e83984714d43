#include "worker/assignment/savepoint_rules.h"

#include <fmt/format.h>

#include <algorithm>

namespace millrace::assignment {
namespace {

constexpr Millis kFirstRetryMs = 250;
constexpr int kMostDoublings = 7;
constexpr std::size_t kLongestError = 500;

const CutNote* note_of(const ControlState& control, const InstanceId& worker, const SavepointState& begun) {
  const auto note = control.cut_notes.find(worker);
  return note != control.cut_notes.end() && note->second.attempt == begun.attempt ? &note->second : nullptr;
}

std::map<TaskId, AssignmentEpoch> epochs_in(const Assignment& assignment) {
  std::map<TaskId, AssignmentEpoch> epochs;
  for (const auto& [task, entry] : assignment.tasks) epochs[task] = entry.epoch;
  return epochs;
}

bool can_begin(const ControlState& control) {
  const auto has_owner = [&](const auto& task) {
    return !task.second.revoked && control.reports.contains(task.second.owner);
  };
  return control.app->unfinished.empty() && control.app->finishing.empty() && !control.assignment.tasks.empty() &&
         std::ranges::all_of(control.assignment.tasks, has_owner);
}

SavepointState new_attempt(const ControlState& control, SavepointState state, std::uint32_t nonce) {
  state.attempt = fmt::format("{}{:06}-{:08x}", attempt_prefix(state.asked_at_ms), state.failures, nonce);
  state.app_revision = control.app->revision;
  state.epochs = epochs_in(control.assignment);
  for (const auto& [task, entry] : control.assignment.tasks) state.workers.insert(entry.owner);
  return state;
}

std::optional<SavepointMove> end_attempt(const ControlState& control, const std::string& name, Millis now) {
  SavepointState state = control.savepoints.at(name);
  const CutVerdict verdict = judge_cut(control, name, state, CutStage::kStored);
  if (!verdict.failure.empty()) return {{SavepointMove::Kind::kFail, name, after_failure(state, verdict.failure, now)}};
  if (!verdict.reached) return std::nullopt;
  for (const InstanceId& worker : state.workers) {
    state.pause_ms = std::max(state.pause_ms, note_of(control, worker, state)->pause_ms);
  }
  return {{SavepointMove::Kind::kComplete, name, std::move(state)}};
}

}  // namespace

const SavepointState* state_of_request(const ControlState& control, const std::string& name) {
  const auto request = control.snapshot_requests.find(name);
  const auto state = control.savepoints.find(name);
  if (request == control.snapshot_requests.end() || state == control.savepoints.end()) return nullptr;
  return state->second.asked_at_ms == request->second.asked_at_ms ? &state->second : nullptr;
}

std::optional<std::string> savepoint_under_way(const ControlState& control) {
  for (const auto& [name, state] : control.savepoints) {
    if (!state.done && !state.attempt.empty() && state_of_request(control, name) != nullptr) return name;
  }
  return std::nullopt;
}

CutVerdict judge_cut(const ControlState& control, const std::string& name, const SavepointState& begun,
                     CutStage stage) {
  const SavepointState* present = state_of_request(control, name);
  if (present == nullptr || present->attempt != begun.attempt) return {.failure = "the attempt was called off"};
  // A task's next owner reads the assignment before it runs. If that came before the last worker's note, the task may
  // have moved on while a former owner stood still.
  if (stage <= CutStage::kHeld && epochs_in(control.assignment) != begun.epochs) return {.failure = "a task moved"};
  if (stage <= CutStage::kHeld && control.app->revision != begun.app_revision) {
    return {.failure = "another version of the app was started"};
  }
  CutVerdict verdict{.reached = true};
  for (const InstanceId& worker : begun.workers) {
    const CutNote* note = note_of(control, worker, begun);
    if (note != nullptr && note->stage == CutStage::kFailed) return {.failure = note->error};
    if ((note == nullptr || note->stage != CutStage::kStored) && !control.reports.contains(worker)) {
      return {.failure = fmt::format("worker {} has gone", worker)};
    }
    verdict.reached = verdict.reached && note != nullptr && note->stage >= stage;
  }
  return verdict;
}

std::map<std::string, std::vector<std::int64_t>> ends_at_cut(const ControlState& control, const SavepointState& begun) {
  std::map<std::string, std::vector<std::int64_t>> joint;
  for (const InstanceId& worker : begun.workers) {
    for (const auto& [topic, found] : note_of(control, worker, begun)->ends) {
      std::vector<std::int64_t>& ends = joint[topic];
      ends.resize(std::max(ends.size(), found.size()));
      for (std::size_t index = 0; index < found.size(); ++index) ends[index] = std::max(ends[index], found[index]);
    }
  }
  return joint;
}

std::optional<SavepointMove> next_savepoint_move(const ControlState& control, Millis now, std::uint32_t nonce) {
  if (const auto name = savepoint_under_way(control)) return end_attempt(control, *name, now);
  for (const auto& [name, request] : control.snapshot_requests) {
    const SavepointState* known = state_of_request(control, name);
    // An earlier savepoint of that name is erased first.
    if (!request.consistent || (known == nullptr && control.savepoints.contains(name))) continue;
    const SavepointState state = known != nullptr ? *known : SavepointState{.asked_at_ms = request.asked_at_ms};
    // Each attempt pauses the app.
    const Millis wait = kFirstRetryMs << static_cast<unsigned>(std::clamp(state.failures - 1, 0, kMostDoublings));
    if (state.done || now - wait < state.failed_at_ms || !can_begin(control)) continue;
    return {{SavepointMove::Kind::kBegin, name, new_attempt(control, state, nonce)}};
  }
  for (const auto& [name, state] : control.savepoints) {
    if (state_of_request(control, name) == nullptr) return {{SavepointMove::Kind::kErase, name, state}};
  }
  return std::nullopt;
}

SavepointState after_failure(const SavepointState& state, const std::string& why, Millis now) {
  return {.asked_at_ms = state.asked_at_ms,
          .failures = state.failures + 1,
          .error = why.substr(0, kLongestError),
          .failed_at_ms = now};
}

std::string attempt_prefix(Millis asked_at_ms) { return fmt::format("{:014}-", asked_at_ms); }

std::string savepoint_progress(const ControlState& control, const std::string& name) {
  const SavepointState* state = state_of_request(control, name);
  if (state == nullptr || state->attempt.empty()) {
    if (savepoint_under_way(control)) return "waiting for another savepoint";
    if (!can_begin(control)) return "waiting for every task to have an owner";
    return state == nullptr ? "starting" : "trying again after a failure: " + state->error;
  }
  CutStage least = CutStage::kStored;
  int stored = 0;
  std::uint64_t bytes = 0;
  for (const InstanceId& worker : state->workers) {
    const CutNote* note = note_of(control, worker, *state);
    if (note == nullptr) return "waiting for every task to run";
    least = std::min(least, note->stage);
    stored += note->stored_tasks;
    bytes += note->bytes;
  }
  if (least < CutStage::kHeld) return "making the cut";
  return fmt::format("uploading: {} of {} tasks, {} MiB so far", stored, state->epochs.size(), bytes >> 20U);
}

}  // namespace millrace::assignment
