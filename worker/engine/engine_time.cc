// The engine's clocks: lanes, the times that partitions share, idle advance, and the progress that it commits.
#include <algorithm>
#include <utility>

#include "worker/engine/engine.h"
#include "worker/engine/processor_node.h"
#include "worker/plan/traits.h"

namespace millrace::topology {

namespace {

// Each advance of an idle task's stream time costs a commit.
constexpr Millis kIdleAdvanceEvery = 1000;
constexpr Millis kLogDropsEvery = 60'000;

using processors::kNoTime;

}  // namespace

void Engine::start_lanes(const EventTimeProgress& progress) {
  const Subtopology& subtopology = task_.subtopology;
  // Where no lane's time was committed, stream time will do; but not if unsorted records may have carried it off.
  const Millis otherwise = std::ranges::any_of(subtopology.inputs, &InputTopic::sorted) ? kNoTime : stream_time_;
  lane_of_.resize(subtopology.inputs.size());
  for (const Lane& lane : subtopology.lanes) {
    for (const std::size_t input : lane.inputs) lane_of_[input] = lane_times_.size();
    const auto committed = progress.lanes.find(lane.id);
    lane_times_.push_back(committed == progress.lanes.end() ? otherwise : committed->second);
    order_time_ = std::max(order_time_, lane_times_.back());
  }
}

OrderTimeOf Engine::order_time_at(const Node& sink) {
  if (!watermarks_ || sink.ordering.clocks.empty()) return {};
  std::vector<const Millis*> times;
  for (const NodeId id : sink.ordering.clocks) {
    if (!plan_.nodes[id].is_source()) times.push_back(&node_of(id)->saved_times.observed);
    for (std::size_t input = 0; input < task_.sources.size(); ++input) {
      if (std::ranges::count(task_.sources[input], id) > 0) times.push_back(&lane_times_[lane_of_[input]]);
    }
  }
  if (sink.is_sink()) sink_clocks_.push_back({progress_id(sink.topic_written()), times});
  if (!sink.ordering.after_table_join) return [this](const Record& /*record*/) { return order_time_; };
  // A row's changes must keep their order, whichever side each comes from. A window's fall due together.
  return [this, times](const Record& record) {
    return record.window || sends_answer_
               ? order_time_
               : **std::ranges::max_element(times, {}, [](const Millis* time) { return *time; });
  };
}

void Engine::reach(std::size_t lane, Millis time) {
  if (time <= lane_times_[lane]) return;
  lane_times_[lane] = time;
  order_time_ = std::max(order_time_, time);
  silence_.reset();
}

void Engine::share_clocks(const EventTimeProgress& furthest) {
  // Behind no repartition, a step keeps its own partition's time unless that would hold up a later task.
  const bool behind_repartition = std::ranges::any_of(task_.subtopology.inputs, &InputTopic::sorted);
  if (!behind_repartition && !holds_results()) return;
  for (std::size_t lane = 0; lane < lane_times_.size() && behind_repartition && !takes_early_records_; ++lane) {
    const auto shared = furthest.lanes.find(task_.subtopology.lanes[lane].id);
    if (shared != furthest.lanes.end()) reach(lane, shared->second);
  }
  Advance advance;
  for (const std::unique_ptr<ProcessorNode>& node : nodes_) {
    const auto shared = furthest.steps.find(progress_id(node->planned.time_name));
    Millis time = std::max(node->saved_times.latest, shared == furthest.steps.end() ? kNoTime : shared->second.latest);
    if (takes_early_records_) time = std::min(time, lane_times_.front());
    // Also where time stands: a stream join may still hold records that are overdue.
    advance.times.push_back(node->planned.ordering.shares_clock ? time : kNoTime);
  }
  if (behind_repartition && !takes_early_records_) stream_time_ = std::max(stream_time_, furthest.stream_time);
  advancing_ = std::move(advance);
}

bool Engine::holds_results() const {
  return std::ranges::any_of(nodes_, [](const std::unique_ptr<ProcessorNode>& node) {
    return node->planned.ordering.shares_clock && node->saved_times.observed != kNoTime &&
           node->processor->awaits_time();
  });
}

void Engine::tick(Millis wall_clock, std::optional<Millis> caught_up_at) {
  if (!caught_up_at) {
    silence_.reset();
  } else if (!silence_) {
    silence_ = {.since = wall_clock_, .stream_time = stream_time_};
  }
  wall_clock_ = wall_clock;
  note_caught_up(caught_up_at);
  follow_probes();
  wall_timers_.fire_due(wall_clock_, newest_timer_);
  if (caught_up_at) advance_if_idle(*caught_up_at);
  if (wall_clock_ - drops_logged_at_ < kLogDropsEvery) return;
  drops_logged_at_ = wall_clock_;
  for (const std::unique_ptr<ProcessorNode>& node : nodes_) node->drops.log_further();
}

void Engine::note_caught_up(std::optional<Millis> at) {
  if (busy()) return;  // A step may have records in its backlog.
  Millis known = at.value_or(kNoTime);
  // An upstream task that always has calls in flight is never seen to have sent all, but its watermark moves.
  if (watermarks_ && std::ranges::any_of(task_.subtopology.inputs, &InputTopic::sorted))
    known = std::max(known, std::ranges::min(lane_times_));
  caught_up_at_ = std::min(std::max(caught_up_at_, known), wall_clock_);
}

// Stream time keeps pace with the wall clock but does not jump to it, which would make all the rest of a replay late.
void Engine::advance_if_idle(Millis caught_up_at) {
  const std::optional<Millis>& after = plan_.options.idle_advance;
  if (!after || !silence_ || stream_time_ == kNoTime || busy()) return;
  const Millis silent_for = caught_up_at - silence_->since;
  if (silent_for < *after || wall_clock_ - silence_->advanced_at < std::min(*after, kIdleAdvanceEvery)) return;
  silence_->advanced_at = wall_clock_;
  stream_time_ = std::max(stream_time_, silence_->stream_time + silent_for);
  advancing_ = {std::vector(nodes_.size(), stream_time_)};
}

void Engine::advance_next_node() {
  if (advancing_->next == 0 && !expire_before_advance()) return;
  ProcessorNode& node = *nodes_[advancing_->next];
  node.flush();
  if (resumes_asked_ > 0) return;
  if (const Millis time = within_delays(node.planned, advancing_->times[advancing_->next]); time != kNoTime) {
    node.do_chore([&] { node.processor->advance_time(time); });
  }
  if (++advancing_->next < nodes_.size()) return;
  advancing_.reset();
  stream_timers_.fire_due(stream_time_, newest_timer_);
}

// An idle clock runs ahead of the records that a `sort` still holds, which would then be late. A clock that records
// have moved needs no such bound, and a later task may be waiting for a step to reach it.
Millis Engine::within_delays(const Node& node, Millis time) const {
  if (!plan_.options.idle_advance) return time;
  for (const NodeId id : node.ordering.delayed_by) {
    const ProcessorNode* earlier = node_of(id);
    if (earlier == nullptr || earlier->saved_times.observed == kNoTime) continue;
    time = std::min(time, earlier->saved_times.observed - traits_of(earlier->planned.step).delay.value());
  }
  return std::max(time, kNoTime);
}

bool Engine::has_pending_timer() const {
  if (resumes_asked_ > 0 || !wall_timers_.empty() || time_held_by_calls()) return true;
  // Otherwise only a record moves stream time.
  if (!plan_.options.idle_advance || stream_time_ == kNoTime) return false;
  return !stream_timers_.empty() ||
         std::any_of(nodes_.begin(), nodes_.end(), [](const auto& node) { return node->processor->awaits_time(); });
}

void Engine::end_time_at(NodeId id) {
  if (ProcessorNode* node = node_of(id)) node->processor->advance_time(processors::kEndOfTime);
}

EventTimeProgress Engine::progress() const {
  EventTimeProgress progress{.stream_time = stream_time_};
  for (const std::unique_ptr<ProcessorNode>& node : nodes_) {
    if (!node->planned.time_name.empty()) progress.steps[progress_id(node->planned.time_name)] = node->saved_times;
  }
  for (const std::unique_ptr<KeyChecker>& checker : key_checkers_) {
    const processors::SavedTimes saved = checker->saved();
    if (saved != processors::SavedTimes{}) progress.steps[progress_id(checker->name())] = saved;
  }
  if (!watermarks_) return progress;
  const std::optional<Millis> held = time_held_by_calls();
  progress.busy = busy() || held;
  progress.holding = holds_results();
  for (std::size_t lane = 0; lane < lane_times_.size(); ++lane)
    progress.lanes[task_.subtopology.lanes[lane].id] = lane_times_[lane];
  for (const auto& [topic, times] : sink_clocks_) {
    Millis& promise = progress.promises.try_emplace(topic, processors::kEndOfTime).first->second;
    // What is left of sliced work may be due at any time up to a step's own.
    for (const Millis* time : times) promise = std::min(promise, is_in_slices() ? kNoTime : *time);
    promise = std::min(promise, held.value_or(promise));
  }
  return progress;
}

}  // namespace millrace::topology
