#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/wakeup.h"
#include "common/kafka/source.h"
#include "worker/runtime/config/context.h"
#include "worker/runtime/restore/local_state.h"
#include "worker/runtime/restore/replay_threads.h"
#include "worker/runtime/restore/restore_rules.h"

namespace millrace::runtime {

// Brings a replica up to date with its changelogs, or a global table with its topic, and keeps it so.
//
// It asks the broker for the topics' end offsets. The replica has caught up once it holds all that was committed
// before then. Reading goes on past that until `pause`.
//
// While it is far behind, each batch is written to the stores on a replay thread. Calls that need the stores wait for
// that. If it has failed, `refresh_ends_if_due` and `replay` throw its error from then on.
class Follower {
 public:
  struct Source {
    std::size_t store = 0;
    std::string topic;
    std::vector<int> partitions;
  };

  // `loader` is for a global table.
  Follower(const Context& context, kafka::Source& consumer, Wakeup& wakeup, ReplayThreads& threads,
           ReplicaLease replica, const std::vector<Source>& sources,
           std::unique_ptr<topology::GlobalTableLoader> loader = nullptr);
  ~Follower() { await_write(); }
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;

  enum class Turn : std::uint8_t { kIdle, kWorked, kRetry };

  // Refreshes the topics' end offsets: at the first call, for each new assignment epoch, and now and then. Only an end
  // that was read after the assignment includes the last owner's last commit. Empties a store that cannot be trusted.
  // False if the broker could not be asked.
  [[nodiscard]] bool refresh_ends_if_due(assignment::AssignmentEpoch epoch, Millis now);

  // Applies one batch, if there is one and the last is written. Only once it knows the end offsets. `urgent` says that
  // processing waits for this replay.
  Turn replay(bool urgent);

  // Whether the stores may lack the last batch.
  [[nodiscard]] bool writing() const { return write_ != nullptr; }

  // Stops fetching, until the next `replay`.
  void pause();

  // The same, for long: it must refresh the end offsets first.
  void forget_ends();

  // Why a store was emptied, if one has been since the last call.
  std::optional<std::string> take_refusal() { return std::exchange(refusal_, std::nullopt); }

  [[nodiscard]] bool caught_up_for(assignment::AssignmentEpoch epoch) const {
    return knows_ends_ && caught_up_ && ends_epoch_ == epoch && !writing();
  }
  [[nodiscard]] bool knows_ends() const { return knows_ends_; }

  // Whether every store was empty when the end offsets were read, and has not yet caught up.
  [[nodiscard]] bool from_scratch() const;

  // For a store with a changelog: its bounds, and how far it has been read.
  [[nodiscard]] std::pair<LogBounds, std::int64_t> standing(std::size_t store) const;

  // Of a task's stores, once it has caught up.
  [[nodiscard]] std::vector<ChangelogFacts> changelogs() const;

  // A partition that it cannot read to its end offset, because a transaction is open there; and from which offset.
  [[nodiscard]] std::optional<std::pair<kafka::Partition, std::int64_t>> open_transaction() const;

  [[nodiscard]] std::int64_t lag() const;
  // Whether it has read all that was committed at its last fetches.
  [[nodiscard]] bool at_end() const;
  // As Replica::offset, once the last batch is written. It does not wait for that.
  [[nodiscard]] std::int64_t offset() const;
  [[nodiscard]] std::int64_t restored_records() const { return restored_records_; }
  [[nodiscard]] Replica& replica() const {
    await_write();
    return *replica_;
  }

  // From now on its state is being read, so it must not be emptied: that throws TryAgain instead.
  void mark_in_use() { in_use_ = true; }

  // The last call.
  ReplicaLease hand_over();

 private:
  struct Feed {
    kafka::Partition partition;
    std::int64_t offset = 0;
    std::int64_t offset_at_refresh = 0;
    LogBounds target;
    std::unique_ptr<kafka::Fetcher> fetcher;
    bool at_end = false;  // Its last batch reached the stable end.
  };
  struct Store {
    std::size_t index = 0;
    std::string topic;
    state::StorePosition position;
    std::vector<Feed> feeds;
    CopyHistory history;        // Not for a global table.
    std::int64_t reread = -1;   // The offset of a record that the copy has, and reads only for its header.
    bool from_scratch = false;  // It has not been caught up since it was empty.
    bool caught_up = false;
    // The batch in hand. The records are views into `batches_` or `converted_`.
    std::vector<state::ChangelogRecord> records;
    bool moved = false;
  };

  void refresh_ends();
  void start_over(Store& store, std::string_view why);
  void begin_if_empty(Store& store);
  static void read_last_header_back(Store& store);
  bool take_batches();
  void read_batches(Store& store);
  static void read_changelog(Store& store, const kafka::RecordBatch& batch);
  void note_position(Store& store) const;
  void write_batches();
  void await_write() const;
  void end_write();
  [[nodiscard]] static bool has_reached_target(const Store& store);
  void check_caught_up(Store& store);
  [[nodiscard]] std::optional<std::string_view> why_unusable(const Store& store, const Feed& feed,
                                                             std::int64_t offset) const;

  const Context& context_;
  ReplayThreads& threads_;
  ReplicaLease replica_;
  std::unique_ptr<topology::GlobalTableLoader> loader_;
  std::unique_ptr<kafka::FetchQueue> queue_;
  std::vector<Store> stores_;
  kafka::RecordBatches batches_;
  std::deque<std::string> converted_;  // A loader's bytes last only until its next record.
  // Until it is done, it reads the replica and the batch in hand, and nothing may change those or the positions.
  std::shared_ptr<ReplayJob> write_;
  std::optional<std::string> refusal_;
  assignment::AssignmentEpoch ends_epoch_ = 0;
  Millis ends_read_at_ms_ = 0;  // On the wall clock.
  Millis refresh_ends_at_ = 0;
  std::int64_t restored_records_ = 0;
  bool knows_ends_ = false;
  bool caught_up_ = false;
  bool in_use_ = false;
};

}  // namespace millrace::runtime
