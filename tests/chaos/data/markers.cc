#include "tests/chaos/data/markers.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "tests/fakes/manifest.h"
#include "worker/runtime/topics/required_topics.h"

namespace millrace::chaos {
namespace {

using Part = PartialCommit::Part;

constexpr Millis kHangingMs = 800;

Part part_of(const kafka::Partition& partition) {
  if (partition == fakes::kOffsetsPartition) return Part::kOffsets;
  if (partition.topic.ends_with("-changelog")) return Part::kChangelog;
  return partition.topic.ends_with("-repartition") ? Part::kRepartition : Part::kOutput;
}

Fault loss_of(Part part) {
  if (part == Part::kOffsets) return Fault::kLostOffsetsMarker;
  return part == Part::kChangelog ? Fault::kLostChangelogMarker : Fault::kLostOutputMarker;
}

std::set<kafka::Partition> inputs_of(const World& world) {
  std::set<kafka::Partition> partitions;
  for (const topology::Subtopology& part : world.layout.subtopologies) {
    for (const topology::InputTopic& input : part.inputs) {
      for (int index = 0; index < world.partitions; ++index) partitions.insert({input.topic, index});
    }
  }
  return partitions;
}

}  // namespace

Markers::Markers(World& world, std::deque<Host>& hosts, const Leader& leader)
    : world_(world), hosts_(hosts), leader_(leader) {
  world.broker.hooks = {.marker_delay = std::bind_front(&Markers::delay, this),
                        .on_marker = std::bind_front(&Markers::on_marker, this),
                        .on_timeout = [&world](const std::string& /*id*/) { world.count(Fault::kTransactionTimeout); }};
}

std::optional<Millis> Markers::delay(const kafka::Partition& partition, const fakes::MemoryBroker::Contents& contents,
                                     bool commit) {
  const bool may_lose = commit && !has_lost_one_ && world_.exactly_once && contents.partitions.contains(partition);
  if (may_lose && world_.strikes(loss_of(part_of(partition)))) {
    world_.note("the marker for {} {} is lost", partition.topic, partition.index);
    has_lost_one_ = true;
    hanging_ = {partition, contents.producer, world_.time.now(), describe(partition, contents)};
    if (world_.one_in(2)) world_.armed.insert(Fault::kCrashAfterOffsets);
    return std::nullopt;
  }
  return world_.between(0, world_.strikes(Fault::kSlowMarker) ? 3 * world_.commit_interval_ms : most_delay_ms_);
}

PartialCommit Markers::describe(const kafka::Partition& partition,
                                const fakes::MemoryBroker::Contents& contents) const {
  PartialCommit commit{part_of(partition)};
  for (const topology::Subtopology& part : world_.layout.subtopologies) {
    for (int index = 0; index < world_.partitions; ++index) {
      const kafka::Partition input{part.inputs.front().topic, index};
      if (!contents.offsets.contains(input)) continue;
      const auto is_written = [&](const state::StoreDefinition& store) {
        return contents.partitions.contains({runtime::changelog_topic(fakes::kApplicationId, store), index});
      };
      commit.has_task_without_state = commit.has_task_without_state || std::ranges::none_of(part.stores, is_written);
      commit.was_first = commit.was_first || world_.broker.committed_offsets("", {input}, false).empty();
    }
  }
  for (const fakes::MemoryBroker::Entry& entry : world_.broker.log(partition).entries) {
    if (entry.producer == contents.producer && entry.fate == fakes::MemoryBroker::Fate::kOpen)
      commit.records.insert(&entry.record);
  }
  return commit;
}

void Markers::on_marker(const kafka::Partition& partition, int producer, bool commit) {
  world_.note("{} of {} in {} {}", commit ? "commit" : "abort", world_.broker.transactional_id(producer),
              partition.topic, partition.index);
  if (world_.switches.trace && commit && partition == fakes::kOffsetsPartition) {
    for (const auto& [input, committed] : world_.broker.committed_offsets("", inputs_of(world_), false)) {
      world_.note("  {} {} is at {}, {}", input.topic, input.index, committed.offset, committed.metadata);
    }
  }
  if (!hanging_ || hanging_->partition != partition || hanging_->producer != producer) return;
  world_.count(commit ? Fault::kLostMarkerMadeUp : Fault::kLostMarkerAborted);
  if (!commit) partial_commit_ = std::move(hanging_->commit);
  hanging_.reset();
}

void Markers::abort_if_hanging() {
  if (!hanging_ || world_.time.now() < hanging_->at + kHangingMs) return;
  const std::string& id = world_.broker.transactional_id(hanging_->producer);
  for (Host& host : hosts_) {
    if (host.worker() != nullptr && std::ranges::count(host.worker()->transactional_ids(), id) > 0) host.crash();
  }
  if (leader_.has_fenced(id)) world_.broker.abort_hanging(kafka::Partition(hanging_->partition), hanging_->producer);
}

}  // namespace millrace::chaos
