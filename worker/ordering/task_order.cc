#include "worker/ordering/task_order.h"

#include <algorithm>

#include "worker/ordering/history.h"

namespace millrace::ordering {
namespace {

// A longer time without an answer from the broker was no silence of the input's: its producers were kept waiting too.
constexpr Millis kLongestGapInSilenceMs = 3000;

template <typename Value>
Value or_else(const std::map<std::uint32_t, Value>& values, std::uint32_t id, Value otherwise) {
  const auto found = values.find(id);
  return found == values.end() ? otherwise : found->second;
}

}  // namespace

TaskOrder::TaskOrder(const Setup& setup)
    : subtopology_(*setup.subtopology),
      partition_(static_cast<std::size_t>(setup.partition)),
      engine_(*setup.engine),
      shares_clocks_(setup.watermarks && subtopology_.has_watermarks()) {
  for (const topology::Lane& lane : subtopology_.lanes) {
    std::vector<OrderedInput*> merged;
    for (const std::size_t index : lane.inputs) {
      if (setup.feeds[index] == nullptr) continue;
      const topology::InputTopic& input = subtopology_.inputs[index];
      const OrderedInput::Setup one{setup.feeds[index],
                                    setup.engine,
                                    index,
                                    input.sorted && setup.watermarks,
                                    or_else(setup.committed.overtaking, topology::progress_id(input.topic), {}),
                                    setup.scratch_folder};
      merged.push_back(&inputs_.try_emplace(index, one).first->second);
      if (one.sorted) watermark_.emplace();
    }
    std::ranges::stable_sort(
        merged, {}, [this](const OrderedInput* input) { return subtopology_.inputs[input->index()].precedence; });
    lanes_.emplace_back(engine_, lanes_.size(), setup.watermarks ? lane.lead_ms : 0,
                        or_else(setup.committed.lanes, lane.id, kNoTime), std::move(merged));
  }
}

void TaskOrder::observe(const View& view) {
  if (polled_at_ && view.poll.began_at - *polled_at_ > kLongestGapInSilenceMs) polls_had_gap_ = true;
  polled_at_ = view.poll.began_at;
  const TopicView* slowest = nullptr;
  for (auto& [index, input] : inputs_) {
    const auto found = view.topics.find(subtopology_.inputs[index].topic);
    if (found == view.topics.end() || found->second.ends.at(partition_) == kUnknownOffset) continue;
    const TopicView& topic = found->second;
    const bool by_end_alone = subtopology_.inputs[index].sorted && !input.sorted();
    input.expect(by_end_alone ? TopicView{.complete = view.poll} : topic, topic.ends[partition_]);
    input.note_seen(view.poll.number + 1, topic.ends[partition_]);
    // An input whose writers have nothing to read holds nothing back.
    const auto rank = [](const TopicView& of) {
      return std::pair(of.held_by.empty(), of.held_by.empty() ? -of.watermark : of.watermark);
    };
    if (input.sorted() && (slowest == nullptr || rank(topic) < rank(*slowest))) slowest = &topic;
  }
  if (slowest != nullptr) watermark_ = {slowest->watermark, slowest->held_by};
  if (!shares_clocks_) return;
  const std::shared_ptr<const topology::EventTimeProgress>& furthest = view.furthest.at(subtopology_.name);
  if (std::exchange(last_heard_, furthest) != furthest) remember(ahead_, {view.poll.number, furthest});
}

bool TaskOrder::wants_poll(std::uint64_t next_poll) {
  if (inputs_.size() == 1 && !watermark_) return false;
  for (auto& [index, input] : inputs_) input.note_seen(next_poll, input.feed().fetched_end());
  return std::ranges::any_of(lanes_, &LaneMerger::wants_poll);
}

void TaskOrder::begin_turn() {
  for (auto& [index, input] : inputs_) input.begin_turn();
  lane_ = (lane_ + 1) % lanes_.size();
}

bool TaskOrder::find_work() {
  for (std::size_t tried = 0; tried < lanes_.size(); ++tried, lane_ = (lane_ + 1) % lanes_.size()) {
    if (lanes_[lane_].find_work()) return true;
  }
  return false;
}

bool TaskOrder::do_work() {
  worked_ = true;
  return lanes_[lane_].do_work();
}

void TaskOrder::move_clocks() {
  if (!shares_clocks_) return;
  begin_turn();
  bool moved = std::exchange(worked_, false);
  for (LaneMerger& lane : lanes_) moved = lane.follow_watermark() || moved;
  for (; !ahead_.empty() && has_come_as_far(ahead_.front()); ahead_.pop_front()) {
    followed_ = ahead_.front().furthest;
    moved = true;
  }
  if (moved) engine_.share_clocks(*followed_);
}

bool TaskOrder::has_come_as_far(const Siblings& siblings) {
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    const topology::Lane& lane = subtopology_.lanes[index];
    const topology::InputTopic& first = subtopology_.inputs[lane.inputs.front()];
    // With a lead the engine goes no further than the watermark; and nothing depends on an unsorted repartition's
    // times.
    if (lane.lead_ms > 0 || (first.repartition && !first.sorted)) continue;
    if (!lanes_[index].has_had(or_else(siblings.furthest->lanes, lane.id, kNoTime), siblings.poll)) return false;
  }
  return true;
}

std::optional<Millis> TaskOrder::caught_up_at() {
  std::optional<Millis> at = processors::kEndOfTime;
  for (LaneMerger& lane : lanes_) at = std::min(at, lane.caught_up_at());
  return std::exchange(polls_had_gap_, false) ? std::nullopt : at;
}

topology::EventTimeProgress TaskOrder::progress() {
  topology::EventTimeProgress progress = engine_.progress();
  for (auto& [index, input] : inputs_) {
    if (const auto overtaking = input.overtaking())
      progress.overtaking[topology::progress_id(subtopology_.inputs[index].topic)] = *overtaking;
  }
  return progress;
}

std::size_t TaskOrder::memory_bytes() {
  std::size_t bytes = 0;
  for (auto& [index, input] : inputs_) bytes += input.buffer().memory_bytes();
  return bytes;
}

void TaskOrder::spill() {
  for (auto& [index, input] : inputs_) input.buffer().spill();
}

}  // namespace millrace::ordering
