#include "worker/runtime/restore/uploader.h"

#include <thread>

#include "common/base/log.h"
#include "worker/assignment/snapshot_duty.h"
#include "worker/runtime/group/control_log.h"
#include "worker/runtime/restore/snapshot_choice.h"
#include "worker/state/checkpointer.h"
#include "worker/state/damage.h"

namespace millrace::runtime {
namespace {

using assignment::SnapshotNote;
using assignment::TaskId;

constexpr std::size_t kLongestError = 500;
constexpr std::chrono::milliseconds kCatchUpCheck{10};

std::set<std::string> pinned_names(const assignment::ControlState& control) {
  std::set<std::string> names;
  for (const auto& [name, request] : control.snapshot_requests) {
    if (request.keep) names.insert(name);
  }
  return names;
}

Millis noted_at(const SnapshotNote& note) { return std::max(note.taken_at_ms, note.failed_at_ms); }

}  // namespace

Uploader::Uploader(const Context& context, const StateFolder& folder)
    : context_(context), folder_(folder), thread_("upload", wakeup_, [this] { return step(); }, context.on_failure()) {}

Millis Uploader::step() {
  constexpr Millis kPollMs = 250;
  const auto planned = context_.board.lock()->progress.control;
  if (!planned) return kPollMs;
  for (const auto& [task, entry] : planned->plan.tasks) {
    // An upload takes long, and the plan may have moved on meanwhile.
    const auto control = context_.board.lock()->progress.control;
    if (!control || stopping_) break;
    if (control->plan.tasks.contains(task) && control->plan.tasks.at(task).uploader == context_.instance) {
      serve(task, duties_.try_emplace(task, Duty{wall_clock_ms()}).first->second, *control);
    } else {
      duties_.erase(task);
    }
  }
  return kPollMs;
}

void Uploader::serve(const TaskId& task, Duty& duty, const assignment::ControlState& control) {
  const log::Scope scope({.task = to_string(task)});
  const auto noted = control.snapshots.find(task);
  if (noted != control.snapshots.end() && noted_at(noted->second) > noted_at(duty.note)) duty.note = noted->second;

  std::shared_ptr<const state::Checkpointer> source;
  std::int64_t offset = 0;
  {
    const auto board = context_.board.lock();
    const auto held = board->progress.tasks.find(task);
    if (held == board->progress.tasks.end() || !held->second.copy.warm) return;
    source = held->second.checkpointer;
    offset = held->second.copy.offset;
  }
  if (!assignment::is_snapshot_due({duty.note, control.snapshot_requests, offset, duty.since_ms,
                                    context_.options.snapshots->interval_ms, wall_clock_ms()})) {
    if (!duty.note.id.empty() && duty.pinned != pinned_names(control)) collect(task, duty);
    return;
  }

  try {
    duty.note = upload(task, *source, duty.note, control.snapshot_requests);
    log::info("took snapshot {} of {} bytes, uploading {} in {} ms", duty.note.id, duty.note.bytes,
              duty.note.uploaded_bytes, duty.note.duration_ms);
    const auto board = context_.board.lock();
    board->statistics.snapshots.observe(to_seconds(duty.note.duration_ms));
    board->statistics.uploaded_bytes += duty.note.uploaded_bytes;
  } catch (const std::exception& error) {
    if (!stopping_) {
      log::warn("could not take a snapshot: {}", error.what());
      ++context_.board.lock()->statistics.failed_snapshots;
    }
    duty.note.error = std::string(error.what()).substr(0, kLongestError);
    duty.note.failed_at_ms = wall_clock_ms();
  }
  std::error_code ignored;
  std::filesystem::remove_all(folder_.for_upload(), ignored);
  context_.events.post(snapshot_record(task, duty.note));
  // Also after a failure: the files that it left may be what fills the store.
  collect(task, duty);
}

SnapshotNote Uploader::upload(const TaskId& task, const state::Checkpointer& source, const SnapshotNote& last,
                              const assignment::SnapshotRequests& requests) {
  SnapshotNote note{.taken_at_ms = wall_clock_ms()};
  backup::Manifest draft{
      .task = to_string(task), .taken_at_ms = note.taken_at_ms, .cluster_id = context_.topics.cluster_id};
  for (const auto& [name, request] : requests) {
    note.answered[name] = request.asked_at_ms;
    if (!last.answers(name, request)) draft.labels.insert(name);
  }
  const std::vector<state::StoreDefinition>& stores = context_.subtopology(task).stores;
  const std::vector<state::StorePosition> positions = source.write(folder_.for_upload());
  for (std::size_t store = 0; store < stores.size(); ++store) {
    const state::StorePosition& at = positions.at(store);
    draft.stores.push_back(
        {stores[store].name, definition_text(stores[store]), at.topic_id, at.offset, at.caught_up_at_ms});
    note.offset += at.offset;
  }
  backup::Manifest taken;
  try {
    taken = context_.repository->upload(std::move(draft), folder_.for_upload(), [this] { return stopping_.load(); });
  } catch (const backup::DamagedFile& error) {
    source.damage().raise(error.what());
    throw;
  }
  note.id = taken.id;
  note.bytes = taken.bytes();
  note.uploaded_bytes = taken.uploaded_bytes;
  note.duration_ms = wall_clock_ms() - note.taken_at_ms;
  return note;
}

// A worker that is cut off from Kafka may still reach the store, and knows nothing of the latest requests.
std::set<std::string> Uploader::present_pins() const {
  const std::int64_t end = control_end(context_.admin, context_.options, kafka::Boundary::kHighWatermark);
  for (const Millis deadline = steady_clock_ms() + kRequestTimeoutMs; !stopping_ && steady_clock_ms() < deadline;
       std::this_thread::sleep_for(kCatchUpCheck)) {
    const auto board = context_.board.lock();
    if (board->progress.control && board->progress.control_offset >= end) return pinned_names(*board->progress.control);
  }
  throw std::runtime_error("it is not known which ones must stay, since the control topic could not be read");
}

// A failure leaves garbage until the next snapshot's collection.
void Uploader::collect(const TaskId& task, Duty& duty) {
  const auto control = context_.board.lock()->progress.control;
  if (!control) return;
  duty.pinned = pinned_names(*control);
  try {
    context_.repository->collect(
        to_string(task), context_.topics.cluster_id, [this] { return present_pins(); },
        [this] { return stopping_.load(); });
  } catch (const std::runtime_error& error) {
    if (!stopping_) log::warn("could not remove old snapshots: {}", error.what());
  }
}

}  // namespace millrace::runtime
