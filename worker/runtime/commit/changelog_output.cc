#include "worker/runtime/commit/changelog_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "worker/engine/progress.h"
#include "worker/runtime/commit/record_rules.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/topics/required_topics.h"

namespace millrace::runtime {
namespace {

// Compaction takes a tombstone's header away, and a large record may have no room for one.
bool carries_well(const state::ChangelogRecord& record, std::size_t max_batch_bytes) {
  return record.value && batch_bytes(record.key, record.value, {}) <= max_batch_bytes / 2;
}

}  // namespace

ChangelogOutput::ChangelogOutput(const Context& context, const assignment::TaskId& task, state::TaskState& state,
                                 kafka::Sink& producer, CommitStamp last)
    : stores_(context.subtopology(task).stores),
      partition_(task.partition),
      state_(state),
      clock_(context.clock),
      producer_(producer),
      stamp_(std::move(last)),
      changelogs_(stores_.size()) {
  for (std::size_t store = 0; store < stores_.size(); ++store) {
    positions_.push_back(state.position(store));
    if (!stores_[store].logged) continue;
    const std::string topic = changelog_topic(context.options.application_id, stores_[store]);
    changelogs_[store] = {topic, producer.topic(topic),
                          static_cast<std::size_t>(context.topics.settings.at(topic).max_batch_bytes),
                          &stamp_.changelogs[topology::progress_id(context.topics.changelog_ids.at(topic))],
                          decode_history(positions_[store].partitions, positions_[store].offset)};
    changelogs_[store].announced_from = changelogs_[store].mark->needed_from.value_or(0);
  }
}

std::optional<std::size_t> ChangelogOutput::max_entry_bytes(std::size_t store) const {
  if (!stores_[store].logged) return std::nullopt;
  const std::size_t allowed = changelogs_[store].max_batch_bytes;
  return allowed - std::min(allowed, kRecordOverhead);
}

void ChangelogOutput::write(std::size_t store, const state::ChangelogRecord& record) {
  Changelog& log = changelogs_[store];
  // Processors refuse what is too large as it arrives, so this is for what they could not know.
  if (const auto why = why_too_large(batch_bytes(record.key, record.value, {}), log.topic, log.max_batch_bytes)) {
    throw Fatal("RecordTooLarge", fmt::format("in store {}, the entry for key {:?} {}", stores_[store].name,
                                              record.key.substr(0, 200), *why));
  }
  needs_commit_ = true;
  // A commit has each key once, so the order of its records does not matter.
  if (log.carrier) {
    if (carries_well(log.carrier->record(), log.max_batch_bytes) || !carries_well(record, log.max_batch_bytes)) {
      send(store, record);
      return;
    }
    send(store, log.carrier->record());
  }
  log.carrier = {std::string(record.key), std::optional<std::string>(record.value), record.timestamp};
}

void ChangelogOutput::send(std::size_t store, const state::ChangelogRecord& record,
                           std::span<const HeaderView> headers) {
  producer_.send({changelogs_[store].handle, partition_, record.key, record.value,
                  std::max<Millis>(record.timestamp, 0), headers, &positions_[store].offset});
}

std::string ChangelogOutput::seal(CommitHeader commit) {
  std::string progress = std::move(commit.progress);
  if (stamp_.changelogs.empty()) return progress;
  stamp_.number = std::max(stamp_.number + 1, clock_.wall_ms());
  const auto make_header = [&] {
    commit.progress = add_stamp(progress, stamp_);
    return encode_header(commit);
  };
  for (Changelog& log : changelogs_) {
    if (log.carrier) *log.mark = {stamp_.number, !log.carrier->value, log.mark->needed_from};
  }
  std::string header = make_header();
  for (std::size_t store = 0; store < changelogs_.size(); ++store) {
    Changelog& log = changelogs_[store];
    // One more byte for each mark that may yet become unknown.
    const std::size_t room = log.max_batch_bytes - std::min(log.max_batch_bytes, changelogs_.size());
    if (!log.carrier ||
        batch_bytes(log.carrier->key, log.carrier->value, std::array{HeaderView{kCommitHeader, header}}) <= room) {
      continue;
    }
    send(store, log.carrier->record());
    log.carrier.reset();
    log.mark->written_in = 0;
    log.history.unconfirmed = false;
    header = make_header();
  }
  for (std::size_t store = 0; store < changelogs_.size(); ++store) {
    Changelog& log = changelogs_[store];
    if (!log.carrier) continue;
    send(store, log.carrier->record(), std::array{HeaderView{kCommitHeader, header}});
    log.carrier.reset();
    log.history.last_header = header;
    log.history.unconfirmed = true;
  }
  return commit.progress.size() <= topology::kMaxProgressBytes ? commit.progress : add_stamp(progress, {stamp_.number});
}

void ChangelogOutput::committed() {
  needs_commit_ = false;
  const Millis now = clock_.wall_ms();
  for (std::size_t store = 0; store < stores_.size(); ++store) {
    state::StorePosition& position = positions_[store];
    position.caught_up_at_ms = now;
    if (stores_[store].logged) position.partitions = encode_history(changelogs_[store].history, position.offset);
  }
  state_.apply(positions_);
  for (std::size_t store = 0; store < stores_.size(); ++store) prepare_trim(store);
}

// Records go only once two commits have said that they are not needed, or the next owner would take the trim for a cut.
// One would not do, since the broker may lose its marker.
void ChangelogOutput::prepare_trim(std::size_t store) {
  Changelog& log = changelogs_[store];
  const std::optional<state::Horizon> horizon = state_.horizon(store);
  if (!horizon || !stores_[store].logged) return;
  const std::int64_t needed_from = log.mark->needed_from.value_or(0);
  unneeded_before_[{log.topic, partition_}] = log.announced_from;
  if (std::exchange(log.announced_from, needed_from) != needed_from) needs_commit_ = true;
  const std::int64_t expired_before = log.trimmer.advance(*horizon, positions_[store].offset);
  if (expired_before <= needed_from) return;
  log.mark->needed_from = expired_before;
  if (expired_before == positions_[store].offset) log.mark->written_in = 0;  // The last header goes too.
  needs_commit_ = true;
}

}  // namespace millrace::runtime
