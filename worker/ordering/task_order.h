#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "worker/ordering/lane_merger.h"

namespace millrace::ordering {

// Gives a task's engine its records in event-time order, and moves its clocks on with the other partitions'. It does no
// I/O but to its scratch files, and belongs to the task's thread.
class TaskOrder {
 public:
  struct Setup {
    const topology::Subtopology* subtopology = nullptr;
    int partition = 0;
    topology::TaskEngine* engine = nullptr;
    std::vector<Feed*> feeds;  // By input; null where its topic has no such partition.
    topology::EventTimeProgress committed;
    bool watermarks = true;  // As the engine was told.
    std::filesystem::path scratch_folder;
  };
  explicit TaskOrder(const Setup& setup);

  void observe(const View& view);
  // Whether it waits for a poll, of which `next_poll` is the first that has yet to begin.
  bool wants_poll(std::uint64_t next_poll);

  // Call before each batch of work.
  void begin_turn();
  // As LaneMerger's. Not to be called while the engine is busy.
  bool find_work();
  [[nodiscard]] const InputRecord* record() const { return lanes_[lane_].record(); }
  // Returns false if the record has not been taken yet, and the engine is busy.
  bool do_work();
  // Call before each commit, unless the engine is busy. It may be afterwards.
  void move_clocks();
  // For TaskEngine::tick.
  std::optional<Millis> caught_up_at();

  // By the sub-topology's input, which must have a feed.
  [[nodiscard]] std::int64_t offset_to_commit(std::size_t input) { return inputs_.at(input).offset(); }
  [[nodiscard]] std::uint64_t waiting_records(std::size_t input) { return inputs_.at(input).buffer().size(); }
  // The engine's, with what the inputs need in order to go on from their offsets.
  topology::EventTimeProgress progress();

  // Of the waiting records, which `spill` moves to disk.
  [[nodiscard]] std::size_t memory_bytes();
  void spill();

  struct Watermark {
    Millis time = kNoTime;
    std::string held_by;
  };
  // That of the sorted input which is furthest behind, as of the last poll; empty without one.
  [[nodiscard]] const std::optional<Watermark>& watermark() const { return watermark_; }

 private:
  // How far the sub-topology's furthest tasks had got at a poll.
  struct Siblings {
    std::uint64_t poll = 0;
    std::shared_ptr<const topology::EventTimeProgress> furthest;
  };

  bool has_come_as_far(const Siblings& siblings);

  const topology::Subtopology& subtopology_;
  std::size_t partition_;
  topology::TaskEngine& engine_;
  bool shares_clocks_;
  std::map<std::size_t, OrderedInput> inputs_;
  std::vector<LaneMerger> lanes_;
  std::size_t lane_ = 0;  // Whose turn it is.
  std::deque<Siblings> ahead_;
  std::shared_ptr<const topology::EventTimeProgress> last_heard_;
  std::shared_ptr<const topology::EventTimeProgress> followed_ = std::make_shared<topology::EventTimeProgress>();
  bool worked_ = true;  // Since the clocks last moved.
  std::optional<Millis> polled_at_;
  bool polls_had_gap_ = false;  // Since `caught_up_at` was last asked.
  std::optional<Watermark> watermark_;
};

}  // namespace millrace::ordering
