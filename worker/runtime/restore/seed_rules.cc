#include "worker/runtime/restore/seed_rules.h"

#include "worker/assignment/control_record.h"

namespace millrace::runtime {

std::optional<Seed> find_seed(const assignment::AppRecord& record, const assignment::TaskId& task,
                              std::span<const state::StoreDefinition> stores) {
  Seed seed{.generation = record.generation};
  if (const auto sum = record.seeds.find(to_string(task)); sum != record.seeds.end()) seed.offset_sum = sum->second;
  for (const state::StoreDefinition& store : stores) {
    if (store.logged) continue;
    const auto was_in = record.seeded.subtopologies.find(store.storage_name());
    if (was_in != record.seeded.subtopologies.end()) {
      seed.tasks[store.storage_name()] = to_string(assignment::TaskId{was_in->second, task.partition});
    } else if (seed.offset_sum) {
      seed.tasks[store.storage_name()] = to_string(task);
    }
  }
  for (const auto& [topic, partitions] : record.seeded.offsets) {
    if (partitions.contains(task.partition)) seed.offsets[topic] = partitions.at(task.partition);
  }
  if (seed.tasks.empty() || (seed.offsets.empty() && !seed.offset_sum)) return std::nullopt;
  return seed;
}

bool stands_at_seed(const Seed& seed, const StartingPoint& start) {
  std::int64_t sum = 0;
  for (const auto& [topic, input] : start.inputs) {
    const auto left = seed.offsets.find(topic);
    if (left != seed.offsets.end() && left->second != input.offset) return false;
    if (!input.first_read) sum += input.offset;
  }
  return sum == seed.offset_sum.value_or(sum);
}

std::optional<std::string> other_input_read(const Seed& seed, const StartingPoint& start,
                                            const std::map<std::string, std::int64_t>& dropped) {
  if (seed.offset_sum) return std::nullopt;
  for (const auto& [topic, input] : start.inputs) {
    if (!seed.offsets.contains(topic) && !input.first_read && input.offset > 0) return topic;
  }
  for (const auto& [topic, offset] : dropped) {
    if (offset != seed.offsets.at(topic)) return topic;
  }
  return std::nullopt;
}

}  // namespace millrace::runtime
