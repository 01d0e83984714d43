#include "common/api/compatibility.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "common/api/store_comparison.h"

namespace millrace::api {
namespace {

using Outcome = StoreChange::Outcome;
using Names = std::set<std::string>;

// The rest of a comparison, once the stores have been judged.
class TopicComparison {
 public:
  TopicComparison(const TopologyDescription& stored, const TopologyDescription& next, Change& change)
      : stored_(stored), next_(next), change_(change) {
    for (const auto& [name, store] : change.stores) {
      if (!store.from.empty()) new_names_[store.from] = name;
    }
  }

  void run() {
    for (const auto& [topic, partitions] : next_.repartition_topics) {
      const auto before = stored_.repartition_topics.find(topic);
      if (before == stored_.repartition_topics.end() || before->second == 0 || partitions == 0) continue;
      if (before->second == partitions) continue;
      change_.refused_topics[topic] = fmt::format(
          "topic {} has {} partitions, and would need {}. Undo that, or reprocess the input with spec.reprocess or "
          "`millrace reset`",
          topic, before->second, partitions);
    }
    for (const auto& [name, part] : stored_.subtopologies) {
      bool must_be_idle =
          std::ranges::any_of(part.stores, [this](const auto& store) { return !new_names_.contains(store); });
      for (const auto& [topic, input] : part.inputs) {
        const std::optional<std::string> why = input.repartition ? why_emptied(topic, part) : std::nullopt;
        if (why) change_.emptied_topics[topic] = *why;
        must_be_idle = must_be_idle || why;
      }
      if (must_be_idle) change_.idle_subtopologies.insert(name);
    }
  }

 private:
  [[nodiscard]] const Subtopology* reader_of(const std::string& topic) const {
    for (const auto& [name, part] : next_.subtopologies) {
      if (part.inputs.contains(topic)) return &part;
    }
    return nullptr;
  }

  // A renamed store keeps the topic that is named after it, which a description shows only once it has the lineage.
  [[nodiscard]] std::string name_in_next(const std::string& topic, const Subtopology& part) const {
    if (reader_of(topic) != nullptr) return topic;
    for (const std::string& store : part.stores) {
      const std::string end = "-" + store + "-repartition";
      if (!new_names_.contains(store) || !topic.ends_with(end)) continue;
      const std::string& name = new_names_.at(store);
      if (!next_.stores.at(name).lineage.stored_as.empty()) continue;
      std::string renamed = topic.substr(0, topic.size() - end.size()) + "-" + name + "-repartition";
      if (next_.repartition_topics.contains(renamed) && !stored_.stores.at(store).inputs.contains(renamed))
        return renamed;
    }
    return topic;
  }

  // A store that goes has no name.
  [[nodiscard]] Names in_next(const Names& stores) const {
    Names names;
    for (const std::string& store : stores) names.insert(new_names_.contains(store) ? new_names_.at(store) : "");
    return names;
  }

  [[nodiscard]] std::optional<std::string> why_emptied(const std::string& topic, const Subtopology& part) const {
    const std::string name = name_in_next(topic, part);
    const Subtopology* reader = reader_of(name);
    if (reader == nullptr) return "the new version does not read it";
    const auto before = stored_.passages.find(topic);
    const auto after = next_.passages.find(name);
    const bool is_known = before != stored_.passages.end() && after != next_.passages.end();
    if (is_known ? in_next(before->second.stores) != after->second.stores : in_next(part.stores) != reader->stores) {
      return "its records would go to other stores";
    }
    if (!is_known) return std::nullopt;
    if (before->second.form != after->second.form) return "its records would be read in another form";
    if (!std::ranges::includes(after->second.sinks, before->second.sinks)) return "its records would miss an output";
    // A record may be made by one version and taken by the other, as long as one of the two halves is the same in both.
    if (same_recipe(before->second.before, after->second.before) ||
        same_recipe(before->second.after, after->second.after)) {
      return std::nullopt;
    }
    return "the steps on both sides of it change";
  }

  const TopologyDescription& stored_;
  const TopologyDescription& next_;
  Change& change_;
  std::map<std::string, std::string> new_names_;  // Of the stores that are kept.
};

std::optional<std::string> why_all_stop(const TopologyDescription& stored, const TopologyDescription& next,
                                        const Change& change) {
  if (auto why = why_other_tasks(stored, next)) return why;
  for (const auto& [name, store] : change.stores) {
    if (store.from != name) return fmt::format("store {} is not the same", name);
    // A worker that lacks a field leaves it out of each entry that it writes.
    if (has_other_fields(stored.stores.at(name), next.stores.at(name))) {
      return fmt::format("store {} has other fields", name);
    }
  }
  if (change.emptied_topics.empty()) return std::nullopt;
  return fmt::format("topic {} must be emptied first", change.emptied_topics.begin()->first);
}

}  // namespace

std::optional<std::string> Change::refusal() const {
  for (const auto& [name, store] : stores) {
    if (store.outcome == Outcome::kRefused) return store.why;
  }
  return refused_topics.empty() ? std::nullopt : std::optional(refused_topics.begin()->second);
}

Change compare(const TopologyDescription& stored, const TopologyDescription& next, const Names& unmissed) {
  Change change{.stores = compare_stores(stored, next, unmissed)};
  TopicComparison(stored, next, change).run();
  change.why_all_stop = why_all_stop(stored, next, change);
  return change;
}

std::optional<std::string> why_incompatible(const TopologyDescription& stored, const TopologyDescription& next) {
  return compare(stored, next).refusal();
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
