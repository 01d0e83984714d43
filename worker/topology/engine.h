#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/topology/graph.h"
#include "worker/topology/source_reader.h"
#include "worker/topology/timers.h"

namespace millrace::topology {

// Runs the nodes of one plan. The graph and the plan must outlive it.
class Engine final : public TaskEngine {
 public:
  Engine(const Graph& graph, const TaskPlan& plan, const TaskSetup& setup, std::size_t slice_size);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() override;

  void tick(Millis wall_clock, bool caught_up) override;
  [[nodiscard]] Millis event_time(std::size_t input, const InputRecord& record) override;
  void process(std::size_t input, const InputRecord& record) override;
  [[nodiscard]] bool busy() const override { return resumes_asked_ > 0 || advancing_.has_value(); }
  void resume() override;
  [[nodiscard]] bool has_pending_timer() const override;
  void flush() override;
  [[nodiscard]] std::size_t held_bytes() const override { return held_bytes_; }
  [[nodiscard]] std::string progress() const override;
  void for_each_drop_count(const std::function<void(const DropCount&)>& visit) const override;

  // Closes all that one node has open, if it is one of the plan's. Not to be called while `busy`.
  void end_time_at(std::size_t node);
  // The source of the record in hand, unless there is none or it came through a repartition topic.
  [[nodiscard]] const Source* original_source() const;

 private:
  class Station;
  struct Reader {
    SourceReader source;
    Station* station;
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

  // The processors' reasons, then the error policy's two.
  static constexpr std::size_t kSkipped = 4;
  static constexpr std::size_t kDeadLetter = 5;
  using DropCounts = std::array<std::uint64_t, 6>;

  void make_processors();
  bool read(Reader& reader, const InputRecord& input, Record& record);
  void on_failure(Station& station, Stage stage, const Record& record, std::string_view message);
  void advance_if_idle();
  void advance_next_station();
  [[nodiscard]] std::optional<Position> position() const;

  const Graph& graph_;
  const TaskPlan& plan_;
  int partition_;
  state::TaskState* state_;
  std::vector<state::TaskState*> globals_;
  Output& output_;
  bool merge_updates_;
  std::size_t slice_size_;

  std::vector<std::vector<Reader>> readers_;      // As the plan's inputs.
  std::map<std::string_view, DropCounts> drops_;  // By flow.
  std::optional<InHand> in_hand_;

  Millis wall_clock_;
  Millis stream_time_ = processors::kNoTime;
  Millis order_time_ = processors::kNoTime;
  Timers stream_timers_;
  Timers wall_timers_;
  std::uint64_t newest_timer_ = 0;
  bool starting_ = true;

  std::size_t held_bytes_ = 0;
  std::size_t resumes_asked_ = 0;
  std::optional<Silence> silence_;
  std::optional<std::size_t> advancing_;  // The next station to learn that stream time has moved on by itself.

  // As the plan's nodes. They go first, since a user's processor may use its context as it ends.
  std::vector<std::unique_ptr<Station>> stations_;
};

}  // namespace millrace::topology
