#include "worker/runtime/tasks/watermark_poller.h"

#include <algorithm>

#include "common/base/log.h"
#include "worker/plan/graph.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/restore/restore_rules.h"
#include "worker/runtime/topics/matching_topics.h"
#include "worker/runtime/topics/topic_changes.h"

namespace millrace::runtime {
namespace {

constexpr Millis kIdleIntervalMs = 1000;
constexpr Millis kSilenceIntervalMs = 250;
constexpr Millis kShortestIntervalMs = 5;
constexpr Millis kLongestHurriedIntervalMs = 100;
// For polls that list all of the cluster's topics.
constexpr Millis kListingIntervalMs = 250;
constexpr Millis kLongestListingIntervalMs = 2000;

bool merges_inputs(const topology::Subtopology& part) {
  return std::ranges::any_of(part.lanes, [](const topology::Lane& lane) { return lane.inputs.size() > 1; });
}

// Whether every task must know up to when it has had its input: for `idleAdvance`, or a time-out by the wall clock.
bool acts_on_silence(const topology::Topology& app) {
  const auto has_wall_timeout = [](const topology::Node& node) {
    const auto* step = node.as<topology::steps::Stateful>();
    return step != nullptr && step->timeout && step->timeout->by_wall_clock;
  };
  return app.layout().idle_advance || std::ranges::any_of(app.graph()->nodes(), has_wall_timeout);
}

// For a task that is being finished, an input ends where it is held. The other tasks hear nothing, so their time stands
// still.
void hide_held_inputs(const Context& context, ordering::Findings& found) {
  for (const topology::Subtopology& part : context.topology.layout().subtopologies) {
    for (const topology::InputTopic& input : part.inputs) {
      const auto ends = found.ends.find(input.topic);
      if (context.reads(part, input) || ends == found.ends.end()) continue;
      for (std::size_t index = 0; index < ends->second.size(); ++index) {
        ends->second[index] =
            context.finishing.contains(part.name) ? context.held_from(input.topic, index) : ordering::kUnknownOffset;
      }
    }
  }
}

}  // namespace

WatermarkPoller::WatermarkPoller(const Context& context)
    : context_(context), acts_on_silence_(acts_on_silence(context.topology)), watermarks_(context.topology.layout()) {
  const topology::Layout& layout = context.topology.layout();
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const topology::InputTopic& input : part.inputs) {
      if (input.sorted) sorted_.insert(input.topic);
      if (!input.repartition && part.has_watermarks()) users_topics_.insert(input.topic);
      if (!input.pattern.empty() && part.has_watermarks()) has_patterns_ = true;
      for (int index = 0; index < context.partitions(input.topic) && part.has_watermarks(); ++index)
        timed_.insert({input.topic, index});
    }
  }
  if (timed_.empty() && !acts_on_silence_ && std::ranges::none_of(layout.subtopologies, merges_inputs)) return;
  thread_ = context.scheduler.start("watermarks", wakeup_, [this] { return step(); }, context.on_failure);
}

void WatermarkPoller::hurry() {
  if (!hurried_.exchange(true)) wakeup_.signal();
}

Millis WatermarkPoller::interval() const {
  const Millis commit_interval = context_.options.commit_interval_ms;
  Millis wanted = acts_on_silence_ ? kSilenceIntervalMs : kIdleIntervalMs;
  if (app_moves_ && !timed_.empty()) wanted = std::min(wanted, commit_interval);
  if (hurried_) wanted = std::min(commit_interval / 4, kLongestHurriedIntervalMs);
  if (has_patterns_)
    wanted = std::max(wanted, std::clamp(10 * took_ms_, kListingIntervalMs, kLongestListingIntervalMs));
  // With many partitions a poll is much work, for the broker too.
  return std::max({wanted, kShortestIntervalMs, std::min(2 * took_ms_, kIdleIntervalMs)});
}

Millis WatermarkPoller::step() {
  if (!hurried_ && timed_.empty() && !acts_on_silence_) return kIdleIntervalMs;
  if (const Millis left = began_at_ + interval() - context_.clock.steady_ms(); left > 0) return left;
  hurried_ = false;
  began_at_ = context_.clock.steady_ms();
  try {
    ordering::Findings found = poll();
    if (passes_checked_input(found)) {
      require_same_inputs();
      checked_ends_ = found.ends;
    }
    app_moves_ = found.commits != last_.commits || found.ends != last_.ends;
    auto view = std::make_shared<const ordering::View>(watermarks_.update(found));
    *view_.lock() = std::move(view);
    last_ = std::move(found);
    took_ms_ = context_.clock.steady_ms() - began_at_;
  } catch (const kafka::Error& error) {
    // The topic monitor says when the broker is away.
    log::debug("watermarks: {}", error.what());
    return kLongestHurriedIntervalMs;
  }
  const auto subscribers = subscribers_.lock();
  for (const auto& [wakeup, tasks] : *subscribers) wakeup->signal();
  return 0;
}

// Whether a task's time may have moved beyond the records that were there at the last check. So a backlog needs no
// checks, and nor do the commits of tasks that read only what the app has written.
bool WatermarkPoller::passes_checked_input(const ordering::Findings& found) const {
  if (found.commits == last_.commits) return false;
  // A pattern may match no topic yet, and then has no ends to go by.
  if (has_patterns_) return true;
  for (const std::string& topic : users_topics_) {
    if (!checked_ends_.contains(topic)) return true;
    const std::vector<ordering::Commit>& commits = found.commits.at(topic);
    for (std::size_t index = 0; index < commits.size(); ++index) {
      const bool moved = commits[index] != last_.commits.at(topic).at(index);
      if (moved && commits[index].offset >= checked_ends_.at(topic).at(index)) return true;
    }
  }
  return false;
}

// After the commits and the ends have been read. A watermark must not pass the records of a partition or a topic that
// no task reads yet, and whatever is made later than this holds only records that are later than those ends.
void WatermarkPoller::require_same_inputs() const {
  if (has_patterns_) require_same_matches(context_.admin, context_.topology.layout(), context_.options.application_id);
  for (const auto& [topic, identity] : context_.admin.describe_topics(users_topics_)) {
    if (identity.partitions > context_.partitions(topic)) throw TryAgain("TopicChanged", describe_new_identity(topic));
  }
}

std::set<kafka::Partition> WatermarkPoller::partitions_to_ask_about() const {
  std::set<kafka::Partition> partitions = timed_;
  const auto subscribers = subscribers_.lock();
  for (const auto& [wakeup, tasks] : *subscribers) {
    for (const assignment::TaskId& task : tasks) {
      const topology::Subtopology& part = context_.subtopology(task);
      if (!acts_on_silence_ && !merges_inputs(part)) continue;
      for (const topology::InputTopic& input : part.inputs) {
        if (task.partition < context_.partitions(input.topic)) partitions.insert({input.topic, task.partition});
      }
    }
  }
  return partitions;
}

ordering::Findings WatermarkPoller::poll() {
  ordering::Findings found{.poll = {++begun_, context_.clock.wall_ms()}};
  const auto entry = [this](auto& by_topic, const kafka::Partition& partition, auto unknown) -> auto& {
    auto& all = by_topic[partition.topic];
    all.resize(static_cast<std::size_t>(context_.partitions(partition.topic)), unknown);
    return all.at(static_cast<std::size_t>(partition.index));
  };
  if (!timed_.empty()) {
    for (const kafka::Partition& partition : timed_) entry(found.commits, partition, ordering::Commit{});
    for (const auto& [partition, committed] :
         context_.admin.committed_offsets(context_.options.application_id, timed_, false)) {
      entry(found.commits, partition, ordering::Commit{}) = {committed.offset, progress_in(committed.metadata)};
    }
  }
  std::set<kafka::Partition> sorted;
  std::set<kafka::Partition> others;
  for (const kafka::Partition& partition : partitions_to_ask_about())
    (sorted_.contains(partition.topic) ? sorted : others).insert(partition);
  // The high watermarks first: the longer they wait, the likelier they are to include the next transaction.
  kafka::Offsets ends = context_.admin.list_offsets(sorted, kafka::Boundary::kHighWatermark);
  ends.merge(context_.admin.list_offsets(others, kafka::Boundary::kStableEnd));
  for (const auto& [partition, end] : ends) entry(found.ends, partition, ordering::kUnknownOffset) = end;
  if (!context_.finishing.empty()) hide_held_inputs(context_, found);
  return found;
}

}  // namespace millrace::runtime
