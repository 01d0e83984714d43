#include "common/api/compatibility.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

namespace millrace::api {
namespace {

bool counts_differ(int one, int other) { return one != 0 && other != 0 && one != other; }

std::optional<std::string> change_in(const Store& stored, const Store& next) {
  const auto from_to = [](std::string_view what, const auto& before, const auto& after) {
    return fmt::format("its {} would change from {} to {}", what, before, after);
  };
  if (stored.kind != next.kind) return from_to("kind", stored.kind, next.kind);
  if (stored.windows != next.windows) return from_to("windows", stored.windows, next.windows);
  if (stored.key_format != next.key_format) return from_to("key format", stored.key_format, next.key_format);
  if (stored.value_format != next.value_format) return from_to("value format", stored.value_format, next.value_format);
  if (stored.logged != next.logged)
    return fmt::format("its changelog would be switched {}", next.logged ? "on" : "off");
  if (counts_differ(stored.partitions, next.partitions)) {
    return from_to("number of partitions", stored.partitions, next.partitions);
  }
  // With no input topic in common, no committed offset says which records the state reflects. The new input may also
  // have other keys, or partition them differently.
  if (std::ranges::none_of(next.inputs, [&](const std::string& topic) { return stored.inputs.contains(topic); })) {
    return from_to("input", fmt::to_string(fmt::join(stored.inputs, ", ")),
                   fmt::to_string(fmt::join(next.inputs, ", ")));
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> why_incompatible(const TopologyDescription& stored, const TopologyDescription& next) {
  constexpr std::string_view kOrReset = "or reprocess the input with spec.reprocess or `millrace reset`";
  for (const auto& [name, store] : next.stores) {
    const auto before = stored.stores.find(name);
    if (before == stored.stores.end()) continue;
    if (const std::optional<std::string> change = change_in(before->second, store)) {
      return fmt::format(
          "the state in store {} would be misread: {}. Undo that; or rename the store, which starts it "
          "empty; {}",
          name, *change, kOrReset);
    }
  }
  for (const auto& [topic, partitions] : next.repartition_topics) {
    const auto before = stored.repartition_topics.find(topic);
    if (before == stored.repartition_topics.end() || !counts_differ(before->second, partitions)) continue;
    return fmt::format("topic {} has {} partitions, and would need {}. Undo that, {}", topic, before->second,
                       partitions, kOrReset);
  }
  return std::nullopt;
}

std::optional<std::string> why_other_tasks(const TopologyDescription& running, const TopologyDescription& next) {
  for (const auto& [name, part] : next.subtopologies) {
    const auto before = running.subtopologies.find(name);
    if (before == running.subtopologies.end()) return fmt::format("sub-topology {} is new", name);
    if (!std::ranges::equal(std::views::keys(part.inputs), std::views::keys(before->second.inputs))) {
      return fmt::format("sub-topology {} has other inputs", name);
    }
    if (part.stores != before->second.stores) return fmt::format("sub-topology {} has other stores", name);
  }
  for (const auto& [name, part] : running.subtopologies) {
    if (!next.subtopologies.contains(name)) return fmt::format("sub-topology {} is gone", name);
  }
  return std::nullopt;
}

}  // namespace millrace::api
