// The work that falls due before a record is processed, or before time moves on without one.
#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "worker/engine/engine.h"
#include "worker/engine/processor_node.h"
#include "worker/plan/lifetime.h"

namespace millrace::topology {

void Engine::find_followers() {
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    const Node& planned = nodes_[index]->planned;
    if (planned.followed_sources.empty()) continue;
    followers_.push_back(index);
    for (std::size_t input = 0; input < readers_.size(); ++input) {
      for (std::size_t reader = 0; reader < readers_[input].size(); ++reader) {
        if (std::ranges::binary_search(planned.followed_sources, task_.sources[input][reader])) {
          readers_[input][reader].followers.push_back(due_target(index, processors::kNoTime));
        }
      }
    }
  }
}

DueTarget Engine::due_target(std::size_t index, Millis time) const {
  ProcessorNode& node = *nodes_[index];
  return {&dynamic_cast<processors::DueWork&>(*node.processor), &node, time};
}

bool Engine::reach_targets(const std::vector<DueTarget>& targets, bool by_record) {
  if (targets.empty()) return true;
  bool reached = false;
  static_cast<ProcessorNode*>(targets.front().context)->do_chore([&] {
    reached = do_due_work(targets, by_record, [this] { return resumes_asked_ > 0; });
  });
  return reached;
}

bool Engine::ready_for(std::size_t input, const InputRecord& record) {
  if (followers_.empty() || std::ranges::binary_search(to_skip_, std::pair(input, record.offset))) return true;
  const RecordOrigin here{topic_ids_[input], partition_, record.offset, task_.subtopology.inputs[input].topic};
  for (Reader& reader : readers_[input]) {
    if (reader.followers.empty()) continue;
    const std::optional<Millis> time = reader.source.stream_time_of(record, wall_clock_, &here);
    if (!time) continue;
    for (DueTarget& target : reader.followers) target.time = *time;
    if (!reach_targets(reader.followers, /*by_record=*/true)) return false;
  }
  return true;
}

// All tables together and ahead of the other steps, as a record of that time would have them expire.
bool Engine::expire_before_advance() {
  std::vector<DueTarget> tables;
  for (const std::size_t index : followers_) {
    const Node& planned = nodes_[index]->planned;
    if (!lifetime_of(planned.step).ttl) continue;
    tables.push_back(due_target(index, within_delays(planned, advancing_->times[index])));
  }
  return reach_targets(tables, /*by_record=*/false);
}

}  // namespace millrace::topology
