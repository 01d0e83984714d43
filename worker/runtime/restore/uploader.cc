#include "worker/runtime/restore/uploader.h"

#include <thread>

#include <stdexcept>
#include "common/base/log.h"
#include "worker/assignment/savepoint_rules.h"
#include "worker/assignment/snapshot_duty.h"
#include "worker/runtime/restore/snapshot_choice.h"
#include "worker/runtime/topics/topic_setup.h"
#include "worker/state/checkpointer.h"
#include "worker/state/engines/damage.h"

namespace millrace::runtime {
namespace {

using assignment::SnapshotNote;
using assignment::TaskId;

constexpr std::size_t kLongestError = 500;
constexpr std::chrono::milliseconds kCatchUpCheck{10};

std::set<std::string> pinned_names(const assignment::ControlState& control) {
  std::set<std::string> names;
  for (const auto& [name, request] : control.snapshot_requests) {
    if (request.keep && !request.consistent) names.insert(name);
  }
  return names;
}

Millis noted_at(const SnapshotNote& note) { return std::max(note.taken_at_ms, note.failed_at_ms); }

}  // namespace

Uploader::Uploader(const Context& context, const Links& links)
    : context_(context), links_(links), thread_("upload", wakeup_, [this] { return step(); }, context.on_failure) {}

Uploader::~Uploader() {
  stopping_ = true;
  if (const std::optional<TaskId> task = *checkpointing_.get()) links_.state.close_task(*task);
}

Millis Uploader::step() {
  constexpr Millis kPollMs = 250;
  const auto assigned = links_.registry.member.get()->control;
  if (!assigned) return kPollMs;
  for (const auto& [task, entry] : assigned->assignment.tasks) {
    // An upload takes long, and the assignment may have moved on meanwhile.
    const auto control = links_.registry.member.get()->control;
    // A checkpoint that compacts would hold up the pause of a savepoint.
    if (!control || stopping_ || assignment::savepoint_under_way(*control)) break;
    if (control->assignment.tasks.contains(task) && control->assignment.tasks.at(task).uploader == context_.instance) {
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

  const auto held = links_.registry.task(task);
  if (!held || !held->copy.warm) return;
  if (!assignment::is_snapshot_due({duty.note, control.snapshot_requests, held->copy.offset, duty.since_ms,
                                    context_.options.snapshots->interval_ms, wall_clock_ms()})) {
    if (!duty.note.id.empty() && duty.pinned != pinned_names(control)) collect(task, duty);
    return;
  }

  try {
    duty.note = upload(task, *held->checkpointer, duty.note, control.snapshot_requests);
    log::info("took snapshot {} of {} bytes, uploading {} in {} ms", duty.note.id, duty.note.bytes,
              duty.note.uploaded_bytes, duty.note.duration_ms);
    links_.report.update([&](Statistics& statistics) {
      statistics.snapshots.observe(to_seconds(duty.note.duration_ms));
      statistics.uploaded_bytes += duty.note.uploaded_bytes;
    });
  } catch (const std::exception& error) {
    checkpointing_.set(std::nullopt);
    if (!stopping_) {
      log::warn("could not take a snapshot: {}", error.what());
      links_.report.update([](Statistics& statistics) { ++statistics.failed_snapshots; });
    }
    duty.note.error = std::string(error.what()).substr(0, kLongestError);
    duty.note.failed_at_ms = wall_clock_ms();
  }
  std::error_code ignored;
  std::filesystem::remove_all(links_.state.folder().for_upload(), ignored);
  links_.events.post(snapshot_record(task, duty.note));
  // Also after a failure: the files that it left may be what fills the store.
  collect(task, duty);
}

SnapshotNote Uploader::upload(const TaskId& task, const state::Checkpointer& source, const SnapshotNote& last,
                              const assignment::SnapshotRequests& requests) {
  SnapshotNote note{.taken_at_ms = wall_clock_ms()};
  backup::Manifest draft{
      .task = to_string(task), .taken_at_ms = note.taken_at_ms, .cluster_id = context_.topics.cluster_id};
  for (const auto& [name, request] : requests) {
    if (request.consistent) continue;
    note.answered[name] = request.asked_at_ms;
    if (!last.answers(name, request)) draft.labels.insert(name);
  }
  const std::vector<state::StoreDefinition>& stores = context_.subtopology(task).stores;
  const std::vector<state::StorePosition> positions = checkpoint(task, source);
  checkpointing_.set(std::nullopt);
  for (std::size_t store = 0; store < stores.size(); ++store) {
    const state::StorePosition& at = positions.at(store);
    draft.stores.push_back(
        {stores[store].storage_name(), definition_text(stores[store]), at.topic_id, at.offset, at.caught_up_at_ms});
    note.offset += at.offset;
  }
  backup::Manifest taken;
  try {
    taken = links_.repository.upload(std::move(draft), links_.state.folder().for_upload(),
                                     [this] { return stopping_.load(); });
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

// The task is named before `stopping_` is read, so either the destructor sees it or no checkpoint begins.
std::vector<state::StorePosition> Uploader::checkpoint(const TaskId& task, const state::Checkpointer& source) {
  checkpointing_.set(task);
  if (stopping_) throw std::runtime_error("the worker is leaving the group");
  return source.write(links_.state.folder().for_upload());
}

// A worker that is cut off from Kafka may still reach the store, and knows nothing of the latest requests.
std::set<std::string> Uploader::present_pins() const {
  const std::int64_t end = control_end(context_.admin, context_.options, kafka::Boundary::kHighWatermark);
  for (const Millis deadline = steady_clock_ms() + kRequestTimeoutMs; !stopping_ && steady_clock_ms() < deadline;
       std::this_thread::sleep_for(kCatchUpCheck)) {
    const auto member = links_.registry.member.get();
    if (member->control && member->control_offset >= end) return pinned_names(*member->control);
  }
  throw std::runtime_error("it is not known which ones must stay, since the control topic could not be read");
}

// A failure leaves garbage until the next snapshot's collection.
void Uploader::collect(const TaskId& task, Duty& duty) {
  const auto control = links_.registry.member.get()->control;
  if (!control) return;
  duty.pinned = pinned_names(*control);
  try {
    links_.repository.collect(
        to_string(task), context_.topics.cluster_id, [this] { return present_pins(); },
        [this] { return stopping_.load(); });
  } catch (const std::runtime_error& error) {
    if (!stopping_) log::warn("could not remove old snapshots: {}", error.what());
  }
}

}  // namespace millrace::runtime
