// What the engine does for the worker's Probes: its steps' totals, taps, and skipping records on request.
#include <algorithm>
#include <set>
#include <string>

#include "worker/engine/engine.h"
#include "worker/engine/failures.h"
#include "worker/engine/probes.h"
#include "worker/engine/processor_node.h"
#include "worker/engine/source_reader.h"

namespace millrace::topology {

void Engine::report_steps() {
  for (const std::unique_ptr<ProcessorNode>& node : nodes_) node->probe.report(node->drops, node->planned.is_sink());
}

void Engine::follow_probes() {
  if (probes_ == nullptr) return;
  follow_skips();
  if (probes_->taps.any() || has_taps_) follow_taps();
}

void Engine::follow_taps() {
  const std::set<std::size_t> steps = probes_->taps.tapped_steps();
  has_taps_ = !steps.empty();
  for (const NodeId id : task_.nodes) {
    const Node& planned = plan_.nodes[id];
    const auto is_tapped_sink = [&](NodeId child) { return plan_.nodes[child].is_sink() && steps.contains(child); };
    const bool feeds_tap = std::ranges::any_of(planned.children, is_tapped_sink, &Edge::child) ||
                           (planned.late && is_tapped_sink(*planned.late));
    node_of(id)->probe.set_tapped(steps.contains(id), feeds_tap);
  }
}

void Engine::follow_skips() {
  to_skip_.clear();
  const std::shared_ptr<const Skips> skips = probes_->skips.get();
  if (skips->empty()) return;
  const std::vector<InputTopic>& inputs = task_.subtopology.inputs;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    // Behind a repartition a record may also take an old value back, so there only a step that fails passes it over.
    if (inputs[input].repartition) continue;
    for (auto skip = skips->lower_bound({inputs[input].topic, partition_, 0});
         skip != skips->end() && skip->topic == inputs[input].topic && skip->partition == partition_; ++skip) {
      to_skip_.emplace_back(input, skip->offset);
    }
  }
}

bool Engine::skip_if_asked(std::size_t input, const InputRecord& record) {
  if (!std::ranges::binary_search(to_skip_, std::pair(input, record.offset))) return false;
  const Position position{task_.subtopology.inputs[input].topic, partition_, record.offset};
  for (const Reader& reader : readers_[input]) {
    reader.node->probe.measure(reader.node->probe.records, [&] { reader.node->drops.count_requested(position); });
  }
  if (!task_.dead_letter_output) return true;
  const Failure failure{.stage = Stage::kDecode,
                        .at = &readers_[input].front().node->planned.at,
                        .message = "skipped on request",
                        .position = position,
                        .key = record.key,
                        .value = record.value};
  send_dead_letter(output_, *task_.dead_letter_output, failure,
                   record.headers != nullptr ? record.headers->headers() : std::span<const HeaderView>(),
                   record.timestamp >= 0 && record.timestamp <= wall_clock_ ? record.timestamp : wall_clock_);
  return true;
}

bool Engine::is_asked_to_skip(const Failure& failure) const {
  if (probes_ == nullptr || !failure.position) return false;
  const std::shared_ptr<const Skips> skips = probes_->skips.get();
  const auto has = [&](const Position& at) {
    return skips->contains({std::string(at.topic), at.partition, at.offset});
  };
  return has(*failure.position) || (in_hand_ && has(*position()));
}

ErrorAction Engine::apply_policy(const Failure& failure) const {
  const std::optional<Position> to_skip = probes_ != nullptr ? failure.position : std::nullopt;
  try {
    return decide(plan_.options.on_error, failure, to_skip);
  } catch (const RecordFailure&) {
    if (to_skip && (original_source() == nullptr || sends_answer_)) probes_->note_failure(*to_skip);
    throw;
  }
}

}  // namespace millrace::topology
