#include "worker/runtime/restore/commit_check.h"

#include <fmt/format.h>

#include <algorithm>

#include "worker/engine/progress.h"

namespace millrace::runtime {
namespace {

using topology::progress_id;

// It names one partition, since setting an offset erases the progress that was committed with it.
std::string remedy(const Resumptions& inputs, int partition) {
  return fmt::format(
      "To rebuild the state, use spec.reprocess or `millrace reset`. To go on without what is lost, stop the app and "
      "run `kafka-consumer-groups --reset-offsets --topic {}:{} --to-current --execute` on its group",
      inputs.empty() ? "INPUT" : inputs.begin()->first, partition);
}

struct LastCommit {
  CommitNumber number = 0;
  CommitHeader header;
};

// A header that does not name its own topic was copied from another cluster, where offsets mean something else.
LastCommit last_commit(const ChangelogFacts& changelog) {
  auto header = decode_header(changelog.copy.last_header.value_or(""));
  const auto stamp = header ? stamp_in(header->progress) : std::nullopt;
  if (!header || !stamp || !stamp->changelogs.contains(progress_id(changelog.log.topic_id))) return {};
  return {stamp->number, std::move(*header)};
}

// The inputs' stamps differ where an earlier version of the app read them in different tasks.
CommitStamp joint_stamp(const Resumptions& inputs) {
  std::map<CommitNumber, CommitStamp> stamps;
  for (const auto& [topic, input] : inputs) {
    if (const auto stamp = stamp_in(input.progress)) stamps[stamp->number] = *stamp;
  }
  CommitStamp joint;
  for (const auto& [number, stamp] : stamps) {
    joint.number = number;
    for (const auto& [id, mark] : stamp.changelogs) joint.changelogs[id] = mark;
  }
  return joint;
}

// For a changelog of which no commit tells. Owners trim a window store's, so there its start shows nothing.
std::optional<std::int64_t> presumed_needed_from(const ChangelogFacts& changelog, bool accepted) {
  if (changelog.trimmed && changelog.log.start > 0) return std::nullopt;
  return accepted ? changelog.copy.began_at : 0;
}

void require_whole(const ChangelogFacts& changelog, const ChangelogMark& mark, const Resumptions& inputs) {
  if (!mark.needed_from || changelog.copy.began_at <= *mark.needed_from) return;
  throw ChangelogCut(
      changelog.partition.topic,
      fmt::format("the changelog {} partition {} is needed from offset {}, but starts at {}: retention or a "
                  "deletion has cut it, and no whole copy or snapshot was found. {}",
                  changelog.partition.topic, changelog.partition.index, *mark.needed_from, changelog.log.start,
                  remedy(inputs, changelog.partition.index)));
}

void require_last_commit(const ChangelogFacts& changelog, const ChangelogMark& mark, const Resumptions& inputs,
                         Millis now) {
  if (!changelog.copy.last_header || last_commit(changelog).number >= mark.written_in) return;
  // The half allows for clocks that differ.
  const auto retention = changelog.log.tombstone_retention_ms;
  if (mark.on_tombstone && retention && now - mark.written_in > *retention / 2) return;
  throw FatalIfLasting(
      "StateBehindOffsets",
      fmt::format("the changelog {} partition {} lacks a commit that the group's offsets have, so the state "
                  "misses some input: the broker has lost that commit's marker or its records. {}",
                  changelog.partition.topic, changelog.partition.index, remedy(inputs, changelog.partition.index)));
}

}  // namespace

bool began_after_cut(const ChangelogFacts& changelog) {
  if (changelog.trimmed || changelog.copy.began_at == 0) return false;
  const LastCommit last = last_commit(changelog);
  const std::optional<CommitStamp> stamp = stamp_in(last.header.progress);
  if (!stamp) return false;
  const auto needed_from = stamp->changelogs.at(progress_id(changelog.log.topic_id)).needed_from;
  return needed_from && changelog.copy.began_at > *needed_from;
}

bool catch_up_with_state(Resumptions& inputs, std::span<const ChangelogFacts> changelogs) {
  bool moved = false;
  for (const ChangelogFacts& changelog : changelogs) {
    const LastCommit last = last_commit(changelog);
    for (auto& [topic, input] : inputs) {
      const auto stamp = stamp_in(input.progress);
      const auto offset = last.header.offsets.find(progress_id(topic));
      if (offset == last.header.offsets.end()) continue;
      if (input.set_by_hand && input.offset == offset->second) input.progress = without_stamp(last.header.progress);
      if (!stamp || stamp->number >= last.number) continue;
      input = {offset->second, last.header.progress};
      moved = true;
    }
  }
  return moved;
}

CommitStamp check_state(const Resumptions& inputs, std::span<const ChangelogFacts> changelogs, Millis now) {
  const bool accepted = std::ranges::any_of(inputs, [](const auto& input) { return input.second.set_by_hand; });
  CommitStamp committed = joint_stamp(inputs);
  if (accepted) committed.changelogs.clear();
  CommitStamp next{.number = committed.number};
  for (const ChangelogFacts& changelog : changelogs) {
    const std::uint32_t id = progress_id(changelog.log.topic_id);
    const auto found = committed.changelogs.find(id);
    const ChangelogMark mark = found != committed.changelogs.end()
                                   ? found->second
                                   : ChangelogMark{.needed_from = presumed_needed_from(changelog, accepted)};
    require_whole(changelog, mark, inputs);
    require_last_commit(changelog, mark, inputs, now);
    next.changelogs[id] = mark;
    next.number = std::max(next.number, last_commit(changelog).number);
  }
  return next;
}

}  // namespace millrace::runtime
