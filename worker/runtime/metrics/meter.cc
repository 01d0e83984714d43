#include "worker/runtime/metrics/meter.h"

#include <algorithm>

#include "worker/assignment/snapshot_duty.h"

namespace millrace::runtime {
namespace {

// Shorter or smaller restores are mostly waiting, and say nothing of speed.
constexpr Millis kLeastRestoreMs = 3000;
constexpr Millis kLeastNominalMs = 200;

struct Totals {
  std::int64_t position = 0;
  std::int64_t end = 0;
  std::int64_t repartitioned_end = 0;
};

Totals add_up(const TaskCounters& task) {
  Totals totals;
  for (const TaskCounters::Input& input : task.inputs) {
    const std::int64_t end = std::max(input.end, input.position);
    totals.position += input.position;
    totals.end += end;
    totals.repartitioned_end += input.repartition ? end : 0;
  }
  return totals;
}

double share(std::chrono::nanoseconds spent, double seconds) {
  return std::chrono::duration<double>(spent).count() / seconds;
}

// A task that has moved away and back between two samples has the same name, but new counters.
bool continues(const Meter::Sample& last, const Meter::Sample& next) {
  return std::equal(
      last.tasks.begin(), last.tasks.end(), next.tasks.begin(), next.tasks.end(),
      [](const auto& was, const auto& is) { return was.first == is.first && was.second.busy <= is.second.busy; });
}

TaskMeasurements measure_task(const TaskCounters& first, const TaskCounters& last, double seconds) {
  const Totals from = add_up(first);
  const Totals to = add_up(last);
  return {.arrival_rate = static_cast<double>(to.end - from.end) / seconds,
          .repartitioned_rate = static_cast<double>(to.repartitioned_end - from.repartitioned_end) / seconds,
          .rate = static_cast<double>(to.position - from.position) / seconds,
          .lag = to.end - to.position,
          .behind = to.position < from.end,
          .busy = share(last.busy - first.busy, seconds),
          .cpu = share(last.cpu - first.cpu, seconds),
          .timer_pending = last.timer_pending};
}

}  // namespace

Measurements Meter::add(Sample sample) {
  std::erase_if(active_at_, [&](const auto& task) { return !sample.tasks.contains(task.first); });
  if (!window_.empty() && !continues(window_.back(), sample)) window_.clear();
  for (const auto& [id, task] : sample.tasks) {
    const Totals now = add_up(task);
    const bool moved = !window_.empty() && add_up(window_.back().tasks.at(id)).position != now.position;
    if (moved || now.end != now.position || window_.empty()) active_at_[id] = sample.at;
  }
  window_.push_back(std::move(sample));
  while (window_.size() > 2 && window_.back().at - window_[1].at >= kWindowMs) window_.pop_front();

  const Sample& first = window_.front();
  const Sample& last = window_.back();
  Measurements measured{.threads = threads_};
  if (last.at - first.at < kLeastWindowMs) return measured;
  const double seconds = static_cast<double>(last.at - first.at) / 1000;
  const Millis waited = last.commits.wait_ms - first.commits.wait_ms;
  measured.cpu = share(last.process_cpu - first.process_cpu, seconds);
  measured.commit_wait = std::min(1.0, share(std::chrono::milliseconds(waited), seconds) / threads_);
  measured.commit_ms = waited / std::max<std::int64_t>(1, last.commits.count - first.commits.count);
  for (const auto& [id, task] : last.tasks) {
    TaskMeasurements& entry = measured.tasks[id] = measure_task(first.tasks.at(id), task, seconds);
    entry.quiet_ms = last.at - active_at_.at(id);
    for (const TaskCounters::Input& input : task.inputs) measured.positions[input.topic] += input.position;
  }
  return measured;
}

void RestoreMeter::add(Millis now, Copies copies) {
  bool restoring = false;
  for (const auto& [id, copy] : copies) {
    restoring = restoring || copy.restoring;
    const auto before = last_.find(id);
    if (before == last_.end() || !before->second.restoring) continue;
    spell_.records += std::max<std::int64_t>(0, copy.replayed_records - before->second.replayed_records);
    if (before->second.downloaded_bytes == 0) spell_.bytes += copy.downloaded_bytes;
  }
  last_ = std::move(copies);
  if (restoring) {
    if (!spell_.since) spell_.since = now;
    return;
  }
  const Millis nominal = assignment::download_time_ms(spell_.bytes) + assignment::replay_time_ms(spell_.records);
  if (spell_.since && now - *spell_.since >= kLeastRestoreMs && nominal >= kLeastNominalMs) {
    slowdown_ = static_cast<double>(now - *spell_.since) / static_cast<double>(nominal);
  }
  spell_ = {};
}

}  // namespace millrace::runtime
