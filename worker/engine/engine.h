#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "worker/engine/due_schedule.h"
#include "worker/engine/key_checker.h"
#include "worker/engine/lowering.h"
#include "worker/engine/sink_writer.h"
#include "worker/engine/source_reader.h"
#include "worker/engine/task_engine.h"
#include "worker/engine/timers.h"

namespace millrace::topology {

class Caller;

// Runs the nodes of one task. The plan and the wiring must outlive it.
class Engine final : public TaskEngine {
 public:
  Engine(const LoweredPlan& plan, const TaskWiring& task, const TaskSetup& setup, std::size_t slice_size);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() override;

  void tick(Millis wall_clock, std::optional<Millis> caught_up_at) override;
  [[nodiscard]] Millis event_time(std::size_t input, const InputRecord& record) override;
  [[nodiscard]] bool ready_for(std::size_t input, const InputRecord& record) override;
  void process(std::size_t input, const InputRecord& record) override;
  void reach(std::size_t lane, Millis time) override;
  void share_clocks(const EventTimeProgress& furthest) override;
  [[nodiscard]] bool busy() const override { return resumes_asked_ > 0 || advancing_.has_value(); }
  void resume() override;
  void take_answers() override;
  [[nodiscard]] bool full() const override;
  void for_each_call(const std::function<void(const Origin&, const CallStatistics&)>& visit) const override;
  [[nodiscard]] bool has_pending_timer() const override;
  void flush() override;
  [[nodiscard]] std::size_t held_bytes() const override { return held_bytes_; }
  [[nodiscard]] bool wants_commit() const override { return wants_commit_; }
  [[nodiscard]] EventTimeProgress progress() const override;
  void for_each_drop_count(const std::function<void(const DropCount&)>& visit) const override;
  void report_steps() override;

  // Closes all that one node has open, if it is one of the task's. Not to be called while `busy`.
  void end_time_at(NodeId id);
  // Whether it is `busy` only with moving time on, which `advance_one_node` does too. `process` may come between.
  [[nodiscard]] bool only_moves_time() const { return resumes_asked_ == 0 && advancing_.has_value(); }
  void advance_one_node() { advance_next_node(); }
  // The source of the record in hand, unless there is none or it came through a repartition topic.
  [[nodiscard]] const Source* original_source() const;

 private:
  class ProcessorNode;
  struct Reader {
    SourceReader source;
    ProcessorNode* node;
    KeyChecker* keys = nullptr;
    std::vector<DueTarget> followers;
  };
  struct InHand {
    std::size_t input = 0;
    const InputRecord* raw = nullptr;
    const Node* source = nullptr;
    const Record* decoded = nullptr;
    bool dead_lettered = false;
  };
  // Since when no record has come, and what stream time was then.
  struct Silence {
    Millis since = 0;
    Millis stream_time = 0;
    Millis advanced_at = 0;
  };
  // Stream time moving on without a record, one processor node at a time.
  struct Advance {
    std::vector<Millis> times;  // By processor node; kNoTime leaves one alone.
    std::size_t next = 0;
  };
  // What gives the records of a sorted topic's sink their order times.
  struct SinkClocks {
    std::uint32_t topic = 0;  // By progress id.
    std::vector<const Millis*> times;
  };

  void start_lanes(const EventTimeProgress& progress);
  void start_key_checks(std::span<const int> input_partitions, EventTimeProgress& progress);
  void make_processors(const LoweredPlan& plan, const TaskSetup& setup);
  void make_caller(ProcessorNode& node, const TaskSetup& setup);
  [[nodiscard]] Value keep_input() const;
  void with_input(const Value& kept, const std::function<void()>& send);
  bool is_first_letter_of_input();
  [[nodiscard]] std::optional<Millis> time_held_by_calls() const;
  [[nodiscard]] bool is_in_slices() const;
  [[nodiscard]] OrderTimeOf order_time_at(const Node& sink);
  [[nodiscard]] ProcessorNode* node_of(NodeId id) const;
  void place_in_time(std::size_t input, const InputRecord& raw, const Record& decoded);
  bool read(Reader& reader, const InputRecord& input, Record& record);
  void on_failure(ProcessorNode& node, Stage stage, const Record& record, std::string_view message);
  void note_caught_up(std::optional<Millis> at);
  void advance_if_idle(Millis caught_up_at);
  [[nodiscard]] bool holds_results() const;
  void advance_next_node();
  void find_followers();
  [[nodiscard]] DueTarget due_target(std::size_t index, Millis time) const;
  [[nodiscard]] bool reach_targets(const std::vector<DueTarget>& targets, bool by_record);
  [[nodiscard]] bool expire_before_advance();
  [[nodiscard]] Millis within_delays(const Node& node, Millis time) const;
  [[nodiscard]] std::optional<Position> position() const;
  void follow_probes();
  void follow_taps();
  void follow_skips();
  bool skip_if_asked(std::size_t input, const InputRecord& record);
  [[nodiscard]] bool is_asked_to_skip(const Failure& failure) const;
  [[nodiscard]] ErrorAction apply_policy(const Failure& failure) const;

  const LogicalPlan& plan_;
  const TaskWiring& task_;
  int partition_;
  state::TaskState* state_;
  std::vector<state::TaskState*> globals_;
  Output& output_;
  bool merge_updates_;
  bool watermarks_;
  bool takes_early_records_;
  bool logs_drops_;
  std::size_t slice_size_;
  Probes* probes_;  // Null outside a worker.
  bool has_taps_ = false;
  std::vector<std::pair<std::size_t, std::int64_t>> to_skip_;  // Inputs and offsets, ascending.

  std::vector<std::vector<Reader>> readers_;  // As the task's inputs.
  std::vector<std::size_t> lane_of_;          // Likewise.
  std::vector<std::uint32_t> topic_ids_;      // Likewise.
  std::vector<std::unique_ptr<KeyChecker>> key_checkers_;
  std::vector<Millis> lane_times_;  // How far each lane has got.
  std::vector<SinkClocks> sink_clocks_;
  std::vector<std::size_t> followers_;  // The processor nodes that have `followed_sources`.
  std::optional<InHand> in_hand_;

  std::vector<Caller*> callers_;
  bool sends_answer_ = false;                                    // What is being sent on has waited in a call.
  std::deque<std::pair<std::int64_t, std::uint32_t>> lettered_;  // The last inputs' offsets and topics, with calls.

  Millis wall_clock_;
  Millis caught_up_at_ = processors::kNoTime;
  Millis stream_time_ = processors::kNoTime;
  Millis order_time_ = processors::kNoTime;
  Timers stream_timers_;
  Timers wall_timers_;
  std::uint64_t newest_timer_ = 0;
  bool starting_ = true;

  std::size_t held_bytes_ = 0;
  bool wants_commit_ = false;
  std::size_t resumes_asked_ = 0;
  std::optional<Silence> silence_;
  std::optional<Advance> advancing_;
  Millis drops_logged_at_;

  // As the task's nodes. They go first, since a user's processor may use its context as it ends.
  std::vector<std::unique_ptr<ProcessorNode>> nodes_;
};

}  // namespace millrace::topology
