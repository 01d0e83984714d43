#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/base/log.h"
#include "worker/ordering/alignment.h"
#include "worker/ordering/task_order.h"
#include "worker/runtime/restore/handover.h"
#include "worker/runtime/tasks/cut_input.h"
#include "worker/runtime/tasks/fetch_turns.h"
#include "worker/runtime/tasks/task_cut.h"
#include "worker/runtime/tasks/task_input.h"
#include "worker/runtime/tasks/task_output.h"

namespace millrace::runtime {

// What a stream thread lends to its tasks.
struct ThreadClients {
  kafka::Source& source;
  kafka::FetchQueue* shared_queue;  // Null if the task is to have its own.
  Wakeup& wakeup;
  kafka::Sink& results;
  kafka::Sink& transactional;
  std::span<state::TaskState* const> globals;
  const std::filesystem::path& scratch_folder;
  const AppTopics& topics;  // As the producers know them.
  RoutedTopics& routed;
};

// A task that runs: its inputs, its engine and its state. It belongs to one stream thread, which commits in the order
// `flush`, `seal`, the transaction, `committed`. It may `work` between the last two, for the next transaction.
class ActiveTask {
 public:
  ActiveTask(const Context& context, const ThreadClients& clients, Restored restored);

  [[nodiscard]] const assignment::TaskId& id() const { return id_; }

  // The input that a batch from the shared queue belongs to, or null.
  [[nodiscard]] TaskInput* input_of(const kafka::RecordBatch& batch) const;
  [[nodiscard]] bool shares_queue() const { return inputs_.front().input->shares_queue(); }
  [[nodiscard]] bool holds_shared_records() const { return inputs_.front().input->holds_shared_records(); }

  // For a task with one input: its place in FetchTurns, and acting on what that has decided.
  [[nodiscard]] bool has_one_input() const { return inputs_.size() == 1; }
  FetchTurns::Seat& seat();
  void follow_seat() { inputs_.front().input->set_fetching(seat_.fetching || seat_.own_queue); }
  [[nodiscard]] bool seems_behind() const;
  // What the records that it has read since the last call count for in a queue, or 0 if it has caught up.
  std::size_t take_backlog_bytes();

  // Appends those of its inputs that have their own queue.
  void list_queued_inputs(std::vector<TaskInput*>& out) const;

  [[nodiscard]] ordering::TaskOrder& order() { return *order_; }
  void observe(const ordering::View& view);
  void follow_topics(const AppTopics& topics) { output_.follow_topics(topics); }
  [[nodiscard]] bool writes_sorted_topic() const { return writes_sorted_topic_; }
  // What it has sent ahead of its siblings. While it is paused for that, it takes no input.
  [[nodiscard]] std::uint64_t lead_bytes() const { return lead_.bytes(); }
  void set_paused(bool paused) { seat_.paused = paused || leaving_; }

  // Call before its last commit begins. It then takes no more input, and waits for `stop`.
  void leave() { seat_.paused = leaving_ = true; }
  [[nodiscard]] bool is_leaving() const { return leaving_; }

  // Processes about a batch, but stops at `deadline` and when `uncommitted_bytes` has grown by `room`. Says whether it
  // did anything.
  bool work(Millis deadline, std::size_t room);

  [[nodiscard]] bool wants_commit() const { return engine_->wants_commit(); }
  // Whether it has taken over from another owner, and has yet to commit any of the records that were waiting then.
  [[nodiscard]] bool has_overdue_results() const { return took_over_ && processed_ > 0 && processed_when_sealed_ == 0; }

  // These three are of the open transaction.
  [[nodiscard]] std::size_t buffered_bytes() const {
    return replica_->state().buffered_bytes() + engine_->held_bytes();
  }
  [[nodiscard]] std::size_t sent_bytes() const { return output_.sent_bytes(); }
  [[nodiscard]] std::size_t uncommitted_bytes() const { return buffered_bytes() + sent_bytes(); }

  void flush();

  // Adds the topics of patterns that it has read from since its last commit.
  void list_matches_read(std::set<std::string>& topics) const;

  // Ends its part of the open transaction: sends its changelog records, and adds its offsets if it has anything to
  // commit.
  void seal(kafka::CommittedOffsets& offsets);

  // What was sealed has committed.
  void committed();

  // The Kafka timestamp of that commit's first record, if it had one with a timestamp.
  [[nodiscard]] std::optional<Millis> first_committed_timestamp() const { return sealed_.first_timestamp; }

  // The first notes how the task stands, straight after `seal`. The second publishes that, once it has committed.
  void prepare_report();
  void publish();

  // Publishes its counters alone, as of now, committed or not.
  void publish_counters();

  // With nothing done since the last commit began, and that ended.
  [[nodiscard]] TaskCut cut() const;

  // Likewise, as the last call.
  Stopped stop();

 private:
  struct Input {
    std::size_t index = 0;  // In the sub-topology.
    bool repartition = false;
    std::unique_ptr<TaskInput> input;
    std::int64_t committed = 0;  // Or in the commit that is under way.
    bool by_pattern = false;
    std::unique_ptr<CutInput> cut;  // In front of `input`, while an earlier version is being finished.
  };
  // Its part in the commit that began last.
  struct Sealed {
    bool has_offsets = false;
    bool has_state = false;  // Until the stores have it.
    std::uint64_t sorted_bytes = 0;
    std::optional<Millis> first_timestamp;
  };
  class BusyTime;

  bool find_work() {
    return !seat_.paused && (seat_.fetching || !seat_.own_queue) && !(has_calls_ && engine_->full()) &&
           order_->find_work();
  }
  std::size_t work_batch(Millis deadline, std::size_t room);
  bool do_work();
  void unload_inputs();
  [[nodiscard]] bool has_news_for_readers(const topology::EventTimeProgress& progress) const;
  [[nodiscard]] bool has_anything_to_commit();
  void add_offsets(kafka::CommittedOffsets& offsets);
  void measure_load();
  [[nodiscard]] TaskCounters counters();

  const Context& context_;
  assignment::TaskId id_;
  log::Context log_context_{.task = to_string(id_)};
  bool has_calls_ = !context_.subtopology(id_).calls.empty();
  assignment::AssignmentEpoch epoch_;
  ReplicaLease replica_;
  std::shared_ptr<Published<TaskReport>> report_;
  ChangelogOutput changelogs_;
  TaskOutput output_;
  std::vector<Input> inputs_;
  std::unique_ptr<topology::TaskEngine> engine_;
  std::optional<ordering::TaskOrder> order_;
  bool writes_sorted_topic_ = false;
  ordering::Lead lead_;
  topology::EventTimeProgress progress_;  // As of the last commit that it had a part in, which may be under way.
  std::string committed_progress_;        // The same, as the offsets' metadata has it.
  FetchTurns::Seat seat_;
  kafka::Offsets consumed_;  // Of repartition topics.
  Millis commit_by_;         // On the steady clock: when to commit even if nothing has happened.
  Sealed sealed_;
  TaskStatus status_;       // Between `prepare_report` and `publish`.
  bool took_over_ = false;  // With records waiting.
  bool leaving_ = false;
  std::uint64_t processed_ = 0;
  std::uint64_t processed_when_sealed_ = 0;
  std::size_t bytes_reported_ = 0;
  std::size_t records_per_clock_check_ = 1;
  std::optional<Millis> first_timestamp_;
  std::chrono::nanoseconds busy_{0};
  std::chrono::nanoseconds cpu_{0};
  std::chrono::nanoseconds measured_busy_{0};  // `busy_` as of `measured_at_`.
  Millis measured_at_;
  std::optional<double> load_;
};

}  // namespace millrace::runtime
