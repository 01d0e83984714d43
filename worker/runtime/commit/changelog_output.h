#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/kafka/sink.h"
#include "worker/runtime/commit/changelog_trimmer.h"
#include "worker/runtime/commit/commit_stamp.h"
#include "worker/runtime/config/context.h"
#include "worker/state/task_state.h"

namespace millrace::runtime {

// Writes one task's changelogs, stamps each commit into them, and notes where they have got to. The order in a commit
// is `write`, `seal`, the transaction, `committed`. Nothing is written between the last two, so the positions that the
// producer has noted by then are those of that commit.
class ChangelogOutput final : public state::ChangelogWriter {
 public:
  // `producer` may deliver no record after this is gone. `last` is as `check_state` gave it.
  ChangelogOutput(const Context& context, const assignment::TaskId& task, state::TaskState& state,
                  kafka::Sink& producer, CommitStamp last);

  // What the store's changelog takes in one record, key and value together. Empty if it has none.
  [[nodiscard]] std::optional<std::size_t> max_entry_bytes(std::size_t store) const;

  void write(std::size_t store, const state::ChangelogRecord& record) override;

  // Whether the task must be part of the next commit for its changelogs' sake.
  [[nodiscard]] bool needs_commit() const { return needs_commit_; }

  // Sends each written store's last record, with `commit` in its header. Returns the progress for the offsets'
  // metadata.
  std::string seal(CommitHeader commit);

  // Applies the sealed writes to the stores, with the positions that the commit has reached.
  void committed();

  // What the broker may delete, as of the last commit.
  [[nodiscard]] const kafka::Offsets& unneeded_before() const { return unneeded_before_; }

 private:
  // One record of each commit is kept back until all that the header must say is known.
  struct Carrier {
    std::string key;
    std::optional<std::string> value;
    Millis timestamp = 0;
    [[nodiscard]] state::ChangelogRecord record() const { return {key, value, timestamp}; }
  };
  struct Changelog {
    std::string topic;
    kafka::TopicHandle handle = nullptr;  // Null for a store without a changelog.
    std::size_t max_batch_bytes = 0;
    ChangelogMark* mark = nullptr;  // In `stamp_`.
    CopyHistory history;
    std::optional<Carrier> carrier;
    ChangelogTrimmer trimmer;
    std::int64_t announced_from = 0;  // The mark's `needed_from`, as the last commit had it.
  };

  void send(std::size_t store, const state::ChangelogRecord& record, std::span<const HeaderView> headers = {});
  void prepare_trim(std::size_t store);

  const std::vector<state::StoreDefinition>& stores_;
  int partition_;
  state::TaskState& state_;
  const TimeSource& clock_;
  kafka::Sink& producer_;
  CommitStamp stamp_;
  std::vector<Changelog> changelogs_;  // By store, as are the positions.
  std::vector<state::StorePosition> positions_;
  kafka::Offsets unneeded_before_;
  bool needs_commit_ = false;
};

}  // namespace millrace::runtime
