#include "worker/runtime/savepoint/savepointer.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <stdexcept>
#include <utility>

#include "common/base/log.h"

namespace millrace::runtime {
namespace {

using assignment::SavepointMove;
using assignment::SavepointState;

constexpr Millis kIdleMs = 1000;
constexpr Millis kWaitingMs = 100;
constexpr Millis kRepeatMs = 5000;

}  // namespace

Savepointer::Savepointer(const Context& context, const Cut::Links& links)
    : context_(context), links_(links), thread_("savepoint", wakeup_, [this] { return step(); }, context.on_failure) {}

Millis Savepointer::step() {
  const auto member = links_.registry.member.get();
  if (!member->control) return kIdleMs;
  const assignment::ControlState& control = *member->control;
  if (const auto name = assignment::savepoint_under_way(control)) {
    const SavepointState& begun = control.savepoints.at(*name);
    if (begun.workers.contains(context_.instance) && std::exchange(last_attempt_, begun.attempt) != begun.attempt) {
      Cut(context_, links_, {store(), wakeup_, cancelled_}, *name, begun).take();
      return 0;
    }
  }
  if (member->leader) lead(control);
  const auto is_done = [](const auto& savepoint) { return savepoint.second.done; };
  return std::ranges::all_of(control.savepoints, is_done) ? kIdleMs : kWaitingMs;
}

void Savepointer::lead(const assignment::ControlState& control) {
  if (written_) {
    const auto shown = control.savepoints.find(written_->first);
    if ((shown == control.savepoints.end() ? std::nullopt : std::optional(shown->second)) == written_->second) {
      written_.reset();
      lead_at_ = 0;
    }
  }
  if (steady_clock_ms() < lead_at_) return;
  const auto move = assignment::next_savepoint_move(control, wall_clock_ms(), std::random_device()());
  if (!move) return;
  std::optional<SavepointState> next;
  try {
    next = carry_out(*move);
  } catch (const std::exception& error) {
    if (stopping_) return;
    if (move->kind == SavepointMove::Kind::kErase) {
      log::warn("could not remove savepoint {}: {}", move->name, error.what());
      lead_at_ = steady_clock_ms() + kRepeatMs;
      return;
    }
    next = assignment::after_failure(move->state, error.what(), wall_clock_ms());
  }
  if (next && next->attempt.empty()) log::warn("savepoint {} is tried again: {}", move->name, next->error);
  links_.events.post(assignment::savepoint_record(move->name, next));
  // The notes of an attempt that has ended. A worker's note of the next attempt replaces its last.
  if (!next || next->done) {
    for (const auto& [worker, note] : control.cut_notes) links_.events.post(assignment::cut_record(worker, {}));
  }
  written_ = {move->name, std::move(next)};
  lead_at_ = steady_clock_ms() + kRepeatMs;
}

// Returns what to record.
std::optional<SavepointState> Savepointer::carry_out(const SavepointMove& move) {
  const SavepointState& state = move.state;
  const std::string prefix = assignment::attempt_prefix(state.asked_at_ms);
  const auto erase_before = [&](const std::string& attempt) {
    store().erase(move.name, [&](auto other) { return other.starts_with(prefix) && other < attempt; }, cancelled_);
  };
  if (move.kind == SavepointMove::Kind::kFail) return state;
  if (move.kind == SavepointMove::Kind::kErase) {
    store().erase(move.name, [&](auto attempt) { return attempt.starts_with(prefix); }, cancelled_);
    log::info("removed savepoint {}", move.name);
    return std::nullopt;
  }

  // An earlier leader may have completed it, and not lived to say so.
  std::optional<backup::Savepoint> saved = store().find(move.name, cancelled_);
  if (saved && !saved->attempt.starts_with(prefix)) {
    throw std::runtime_error(
        "the object store has an earlier savepoint of this name; choose another name, or remove that one with "
        "`millrace snapshot delete`");
  }
  if (!saved && move.kind == SavepointMove::Kind::kBegin) {
    erase_before(state.attempt);
    log::info("savepoint {}: beginning attempt {}", move.name, state.attempt);
    return state;
  }
  if (!saved) saved = store().complete(move.name, state.attempt, state.workers.size(), cancelled_);
  erase_before(saved->attempt);
  log::info("savepoint {}: completed, with {} bytes", move.name, saved->bytes());
  return SavepointState{.asked_at_ms = state.asked_at_ms,
                        .attempt = saved->attempt,
                        .done = true,
                        .bytes = saved->bytes(),
                        .pause_ms = state.pause_ms};
}

backup::SavepointStore& Savepointer::store() {
  if (!store_) {
    store_ = std::make_unique<backup::SavepointStore>(*context_.options.snapshots, context_.options.application_id);
  }
  return *store_;
}

}  // namespace millrace::runtime
