#include "worker/runtime/metrics/metrics_sampler.h"

#include <algorithm>

#include "common/base/cores.h"
#include "common/base/cpu_time.h"
#include "common/base/log.h"
#include "worker/assignment/control_record.h"
#include "worker/assignment/snapshot_duty.h"

namespace millrace::runtime {
namespace {

constexpr Millis kIntervalMs = 1000;

std::set<std::pair<std::string, std::string>> repartitions_of(const topology::Layout& layout) {
  std::set<std::pair<std::string, std::string>> links;
  for (const topology::Subtopology& reader : layout.subtopologies) {
    for (const topology::InputTopic& input : reader.inputs) {
      for (const topology::Subtopology& writer : layout.subtopologies) {
        const bool writes =
            std::find(writer.outputs.begin(), writer.outputs.end(), input.topic) != writer.outputs.end();
        if (input.repartition && writes) links.emplace(writer.name, reader.name);
      }
    }
  }
  return links;
}

}  // namespace

MetricsSampler::MetricsSampler(const Context& context, const StatusRegistry& registry,
                               Published<std::optional<Measurements>>& report)
    : context_(context),
      registry_(registry),
      report_(report),
      repartitions_(repartitions_of(context.topology.layout())),
      meter_(context.options.threads),
      thread_("metrics", wakeup_, [this] { return step(); }, context.on_failure) {}

Millis MetricsSampler::step() {
  Measurements measured;
  try {
    measured = meter_.add(take_sample());
  } catch (const kafka::Error& error) {
    log::debug("measuring: {}", error.what());
    meter_ = Meter(context_.options.threads);
    restores_.interrupt();
  }
  measured.at = steady_clock_ms();
  measured.cpu_limit = cgroup_cpu_limit();
  measured.repartitions = repartitions_;
  // For the operator, a pattern stands for the topics that match it and that the app has yet to read.
  for (const topology::Subtopology& part : context_.topology.layout().subtopologies) {
    for (const topology::InputTopic& input : part.inputs) {
      if (!input.pattern.empty() && measured.positions.contains(input.topic)) measured.positions[input.pattern] = 0;
    }
  }
  add_restores(measured);
  report_.set(std::move(measured));
  return kIntervalMs;
}

Meter::Sample MetricsSampler::take_sample() const {
  Meter::Sample sample{.at = steady_clock_ms(), .process_cpu = process_cpu_time(), .commits = registry_.commits()};
  std::map<std::string, int> partition_of;
  std::set<kafka::Partition> partitions;
  for (const auto& [task, report] : registry_.tasks()) {
    if (report->epoch == 0) continue;
    sample.tasks[to_string(task)] = report->counters;
    partition_of[to_string(task)] = task.partition;
    for (const TaskCounters::Input& input : report->counters.inputs) partitions.insert({input.topic, task.partition});
  }
  const kafka::Offsets ends = context_.admin.list_offsets(partitions, kafka::Boundary::kStableEnd);
  for (auto& [id, task] : sample.tasks) {
    for (TaskCounters::Input& input : task.inputs) input.end = ends.at({input.topic, partition_of.at(id)});
  }
  return sample;
}

void MetricsSampler::add_restores(Measurements& measured) {
  RestoreMeter::Copies copies;
  const auto control = registry_.member.get()->control;
  if (!control) return;
  static const assignment::SnapshotNote kNoSnapshot;
  for (const auto& [task, report] : registry_.tasks()) {
    if (!report->has_role) continue;
    const auto noted = control->snapshots.find(task);
    const assignment::SnapshotNote& note = noted == control->snapshots.end() ? kNoSnapshot : noted->second;
    const RestoreProgress& restore = report->status.restore;
    copies[to_string(task)] = {!report->status.running, restore.restored_records,
                               restore.source == "snapshot" ? note.bytes : 0};
    if (report->epoch == 0) continue;
    measured.restore_ms += assignment::download_time_ms(note.bytes) +
                           assignment::replay_time_ms(std::max<std::int64_t>(0, report->copy.offset - note.offset));
  }
  restores_.add(measured.at, std::move(copies));
  measured.restore_slowdown = restores_.slowdown();
}

}  // namespace millrace::runtime
