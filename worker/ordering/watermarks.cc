#include "worker/ordering/watermarks.h"

#include <fmt/format.h>

#include <algorithm>

#include "worker/ordering/history.h"

namespace millrace::ordering {
namespace {

using topology::EventTimeProgress;

template <typename Map>
Millis time_in(const Map& times, const typename Map::key_type& key) {
  const auto found = times.find(key);
  return found == times.end() ? kNoTime : found->second;
}

template <typename Map>
void raise(Map& times, const typename Map::key_type& key, Millis time) {
  times[key] = std::max(time_in(times, key), time);
}

processors::SavedTimes times_of(const EventTimeProgress& progress, std::uint32_t step) {
  const auto found = progress.steps.find(step);
  return found == progress.steps.end() ? processors::SavedTimes{} : found->second;
}

bool has_new_input(const topology::Subtopology& subtopology, std::size_t task, const Findings& found) {
  return std::ranges::any_of(subtopology.inputs, [&](const topology::InputTopic& input) {
    const std::vector<Commit>& commits = found.commits.at(input.topic);
    return task < commits.size() && commits[task].offset == kUnknownOffset;
  });
}

bool has_filled_stores(const topology::Layout& layout) {
  return std::ranges::any_of(layout.subtopologies, [](const topology::Subtopology& part) {
    return std::ranges::any_of(part.stores, [](const state::StoreDefinition& store) { return !store.fill.empty(); });
  });
}

// Whether the task has not yet committed in a version that writes all of the lane's topics.
bool is_from_before(const topology::Lane& lane, const std::map<std::uint32_t, Millis>& promises) {
  return std::ranges::any_of(lane.feeds,
                             [&](const auto& topic) { return !promises.contains(topology::progress_id(topic)); });
}

}  // namespace

Watermarks::Watermarks(const topology::Layout& layout) : layout_(layout) {
  for (const topology::Subtopology& subtopology : layout.subtopologies) {
    if (!subtopology.has_watermarks()) continue;
    for (const topology::Lane& lane : subtopology.lanes) {
      for (const std::string& topic : lane.feeds) writers_of_[topic].push_back(writers_.size());
      if (!lane.feeds.empty()) writers_.push_back({parts_.size(), &lane});
    }
    parts_.push_back({&subtopology});
  }
  for (Writer& writer : writers_) {
    for (const std::size_t input : writer.lane->inputs) {
      const auto above = writers_of_.find(parts_[writer.part].subtopology->inputs[input].topic);
      if (above != writers_of_.end()) std::ranges::copy(above->second, std::back_inserter(writer.upstream));
    }
  }
}

View Watermarks::update(const Findings& found) {
  View view{found.poll};
  for (Part& part : parts_) {
    read_commits(part, found);
    view.furthest[part.subtopology->name] = part.furthest;
  }
  remember(waves_, new_wave(found.poll));
  for (Wave& wave : waves_) {
    for (bool moved = true; std::exchange(moved, false);) {
      for (std::size_t writer = 0; writer < writers_.size(); ++writer) moved = move_on(wave, writer, found) || moved;
    }
  }
  for (const auto& [topic, ends] : found.ends) {
    TopicView& seen = view.topics[topic] = {.ends = ends};
    if (writers_of_.contains(topic)) {
      add_watermark(topic, seen);
    } else {
      seen.complete = found.poll;
    }
  }
  const auto is_over = [](const Wave& wave) { return std::ranges::all_of(wave.passages, &Wave::Passage::done); };
  waves_.erase(waves_.begin(), std::find_if(waves_.rbegin(), waves_.rend(), is_over).base());
  return view;
}

void Watermarks::read_commits(Part& part, const Findings& found) {
  bool changed = !part.furthest;
  std::size_t tasks = 0;
  for (const topology::InputTopic& input : part.subtopology->inputs) {
    const std::vector<Commit>& commits = found.commits.at(input.topic);
    part.tasks.resize(std::max(part.tasks.size(), commits.size()));
    // A task commits the same progress with each of its inputs, so the first that it has will do.
    for (; tasks < commits.size(); ++tasks) {
      Task& task = part.tasks[tasks];
      if (task.text != commits[tasks].progress) {
        changed = true;
        task.text = commits[tasks].progress;
        task.progress = topology::decode_progress(task.text);
      }
      // What it promised before it had that input does not hold for it.
      if (has_new_input(*part.subtopology, tasks, found)) continue;
      for (const auto& [topic, time] : task.progress.promises) raise(task.promises, topic, time);
    }
  }
  if (!changed) return;
  EventTimeProgress furthest;
  for (const Task& task : part.tasks) {
    // Without its lanes' times, nothing says when its other times came to hold.
    if (task.progress.lanes.empty()) continue;
    furthest.stream_time = std::max(furthest.stream_time, task.progress.stream_time);
    for (const auto& [lane, time] : task.progress.lanes) raise(furthest.lanes, lane, time);
    for (const auto& [step, times] : task.progress.steps)
      furthest.steps[step].latest = std::max(furthest.steps[step].latest, times.latest);
  }
  if (!part.furthest || *part.furthest != furthest)
    part.furthest = std::make_shared<EventTimeProgress>(std::move(furthest));
}

Watermarks::Wave Watermarks::new_wave(const Poll& poll) const {
  Wave wave{poll};
  for (const Writer& writer : writers_) {
    const std::vector<Task>& tasks = parts_[writer.part].tasks;
    wave.passages.push_back({.passed = std::vector<bool>(tasks.size())});
    for (const std::string& topic : writer.lane->feeds) {
      const std::uint32_t id = topology::progress_id(topic);
      Millis greatest = kNoTime;
      for (const Task& task : tasks) greatest = std::max(greatest, time_in(task.promises, id));
      raise(wave.greatest, topic, greatest);
    }
  }
  return wave;
}

// Says whether the wave has now passed all the writer's tasks.
bool Watermarks::move_on(Wave& wave, std::size_t index, const Findings& found) const {
  const Writer& writer = writers_[index];
  const Part& part = parts_[writer.part];
  Wave::Passage& passage = wave.passages[index];
  const auto is_done = [&](std::size_t above) { return wave.passages[above].done; };
  if (passage.done || !std::ranges::all_of(writer.upstream, is_done)) return false;

  std::vector<const std::vector<Commit>*> commits;
  const bool arrives = !passage.ends;
  if (arrives) passage.ends.emplace();
  for (const std::size_t input : writer.lane->inputs) {
    commits.push_back(&found.commits.at(part.subtopology->inputs[input].topic));
    if (arrives) passage.ends->push_back(found.ends.at(part.subtopology->inputs[input].topic));
  }
  // A task that has rows to fill a new store with says so only at its first commit in this version.
  const bool fills = has_filled_stores(layout_);
  bool all_passed = true;
  for (std::size_t task = 0; task < part.tasks.size(); ++task) {
    if (passage.passed[task]) continue;
    bool passed = has_sent_all(writer, part.tasks[task], *part.furthest);
    for (std::size_t input = 0; input < commits.size() && passed; ++input) {
      if (task >= commits[input]->size()) continue;
      // A partition that has never had a record needs no task to have started.
      const std::int64_t offset = std::max<std::int64_t>((*commits[input])[task].offset, 0);
      // After a rewind, a task has rows although its repartition topics are at offset 0.
      const bool has_run = offset > 0 || !part.tasks[task].text.empty();
      passed = offset >= (*passage.ends)[input][task] &&
               !(fills && has_run && is_from_before(*writer.lane, part.tasks[task].promises));
    }
    passage.passed[task] = passed;
    if (passed && may_hold(writer, part.tasks[task])) passage.holders.push_back(task);
    all_passed = all_passed && passed;
  }
  if (!all_passed) return false;
  if (!passage.furthest) passage.furthest = part.furthest;
  std::erase_if(passage.holders,
                [&](std::size_t task) { return has_sent_all(writer, part.tasks[task], *passage.furthest); });
  passage.done = passage.holders.empty();
  return passage.done;
}

bool Watermarks::may_hold(const Writer& writer, const Task& task) {
  // The first format does not say whether a task holds results.
  const bool holding = task.progress.holding || (task.progress.lanes.empty() && !task.progress.steps.empty());
  return holding && !writer.lane->holders.empty();
}

// Of what follows from the input that it has committed, and from its siblings' times in `furthest`.
bool Watermarks::has_sent_all(const Writer& writer, const Task& task,
                              const topology::EventTimeProgress& furthest) const {
  if (task.progress.busy) return false;
  if (!may_hold(writer, task)) return true;
  // It will send them by its own clock, which need not keep step with its siblings'.
  if (layout_.idle_advance) return false;
  return !task.progress.lanes.empty() && std::ranges::all_of(writer.lane->holders, [&](std::uint32_t step) {
    return times_of(task.progress, step).observed >= times_of(furthest, step).latest;
  });
}

void Watermarks::add_watermark(const std::string& topic, TopicView& view) const {
  const std::uint32_t id = topology::progress_id(topic);
  for (const Wave& wave : waves_) {
    Millis least = processors::kEndOfTime;
    std::pair<const Part*, std::size_t> slowest{nullptr, 0};
    for (const std::size_t writer : writers_of_.at(topic)) {
      const Part& part = parts_[writers_[writer].part];
      for (std::size_t task = 0; task < part.tasks.size(); ++task) {
        if (wave.passages[writer].passed[task]) continue;
        // More records may come with the very time that it has promised.
        const Millis complete = time_in(part.tasks[task].promises, id) - 1;
        if (complete < least) std::tie(least, slowest) = std::pair(complete, std::pair(&part, task));
      }
    }
    view.watermark = std::max(view.watermark, std::min(least, wave.greatest.at(topic)));
    const auto is_done = [&](std::size_t writer) { return wave.passages[writer].done; };
    if (std::ranges::all_of(writers_of_.at(topic), is_done)) {
      view.complete = wave.poll;
    } else if (slowest.first != nullptr && &wave == &waves_.back()) {
      view.held_by = fmt::format("{}_{}", slowest.first->subtopology->name, slowest.second);
    }
  }
}

}  // namespace millrace::ordering
