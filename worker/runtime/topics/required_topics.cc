#include "worker/runtime/topics/required_topics.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/base/murmur2.h"
#include "worker/plan/names.h"
#include "worker/runtime/config/errors.h"

namespace millrace::runtime {
namespace {

using Existing = std::map<std::string, kafka::TopicIdentity>;
using Counts = std::map<std::string, int>;

std::set<std::string> users_topics(const topology::Layout& layout) {
  std::set<std::string> topics;
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const topology::InputTopic& input : part.inputs) topics.insert(input.topic);
    topics.insert(part.outputs.begin(), part.outputs.end());
  }
  for (const topology::GlobalTable& table : layout.global_tables) topics.insert(table.topic);
  for (const topology::RepartitionTopic& own : layout.repartition_topics) topics.erase(own.topic);
  return topics;
}

void require_users_topics(const topology::Layout& layout, const Existing& existing) {
  std::set<std::string> missing = users_topics(layout);
  std::erase_if(missing, [&](const std::string& topic) { return existing.contains(topic); });
  if (missing.empty()) return;
  throw TryAgain(
      "TopicMissing",
      missing.size() == 1
          ? fmt::format("topic {} does not exist; create it, or correct its name", *missing.begin())
          : fmt::format("topics {} do not exist; create them, or correct their names", fmt::join(missing, ", ")));
}

int task_count(const topology::Subtopology& part, Counts& counts) {
  int tasks = 0;
  for (const topology::InputTopic& input : part.inputs) tasks = std::max(tasks, counts[input.topic]);
  return tasks;
}

// The counts that are not ours to choose: of topics that exist, that the manifest sizes, or that must match one of
// those.
Counts fixed_counts(const topology::Layout& layout, const Existing& existing) {
  Counts counts;
  for (const auto& [topic, identity] : existing) counts[topic] = identity.partitions;
  for (const topology::RepartitionTopic& own : layout.repartition_topics) {
    const std::string& topic = own.topic;
    const std::optional<int>& wanted = own.partitions;
    if (!wanted || counts.try_emplace(topic, *wanted).first->second == *wanted) continue;
    throw Fatal("PartitionsChanged", fmt::format("topic {} has {} partitions but the app asks for {}; restore that "
                                                 "number, rename the step, or run `millrace reset`",
                                                 topic, counts[topic], *wanted));
  }
  for (std::size_t known = 0; std::exchange(known, counts.size()) != counts.size();) {
    for (const std::vector<std::string>& group : layout.copartitioned) {
      const auto fixed =
          std::find_if(group.begin(), group.end(), [&](const auto& name) { return counts.contains(name); });
      if (fixed == group.end()) continue;
      for (const std::string& topic : group) counts.try_emplace(topic, counts[*fixed]);
    }
  }
  return counts;
}

// Any other repartition topic is as wide as the widest of its writers and of the topics that it must match.
Counts partition_counts(const topology::Layout& layout, const Existing& existing) {
  const Counts fixed = fixed_counts(layout, existing);
  Counts counts = fixed;
  const auto widen = [&](const std::string& topic, int partitions) {
    if (!fixed.contains(topic)) counts[topic] = std::max(counts[topic], partitions);
  };
  for (Counts before; std::exchange(before, counts) != counts;) {
    for (const topology::Subtopology& part : layout.subtopologies) {
      for (const std::string& output : part.outputs) widen(output, task_count(part, counts));
    }
    for (const std::vector<std::string>& group : layout.copartitioned) {
      for (const std::string& topic : group) {
        for (const std::string& other : group) widen(topic, counts[other]);
      }
    }
  }
  return counts;
}

void require_copartitioning(const topology::Layout& layout, const Counts& counts) {
  for (const std::vector<std::string>& group : layout.copartitioned) {
    for (const std::string& topic : group) {
      if (counts.at(topic) == counts.at(group.front())) continue;
      throw Fatal(
          "NotCopartitioned",
          fmt::format("topics {} ({} partitions) and {} ({} partitions) meet in one step, so they need the same "
                      "number of partitions; add a repartition step to one of them",
                      group.front(), counts.at(group.front()), topic, counts.at(topic)));
    }
  }
}

std::string input_names(const topology::Subtopology& part) {
  std::set<std::string> names;
  for (const topology::InputTopic& input : part.inputs) names.insert(input.topic);
  return fmt::to_string(fmt::join(names, ", "));
}

}  // namespace

std::string control_topic(const std::string& application_id) { return application_id + "-control"; }

std::string changelog_topic(const std::string& application_id, const state::StoreDefinition& store) {
  return topology::changelog_topic(application_id, store.storage_name());
}

std::map<std::string, TopicKind> own_topics(const topology::Layout& layout, const std::string& application_id) {
  std::map<std::string, TopicKind> topics{{control_topic(application_id), TopicKind::kControl}};
  for (const topology::RepartitionTopic& own : layout.repartition_topics) topics[own.topic] = TopicKind::kRepartition;
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const state::StoreDefinition& store : part.stores) {
      if (!store.logged) continue;
      topics[changelog_topic(application_id, store)] = store.schema().cleanup == state::ChangelogCleanup::kCompact
                                                           ? TopicKind::kKeyValueChangelog
                                                           : TopicKind::kWindowChangelog;
    }
  }
  return topics;
}

std::set<std::string> topics_of(const topology::Layout& layout, const std::string& application_id) {
  std::set<std::string> topics = users_topics(layout);
  for (const auto& [topic, kind] : own_topics(layout, application_id)) topics.insert(topic);
  return topics;
}

std::set<std::string> output_topics(const topology::Layout& layout) {
  std::set<std::string> topics = users_topics(layout);
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const topology::InputTopic& input : part.inputs) topics.erase(input.topic);
  }
  for (const topology::GlobalTable& table : layout.global_tables) topics.erase(table.topic);
  return topics;
}

bool writes_topic(const topology::Layout& layout, const std::string& topic) {
  return std::ranges::any_of(layout.subtopologies, [&](const topology::Subtopology& part) {
    return std::ranges::count(part.outputs, topic) > 0 ||
           std::ranges::any_of(part.routed_prefixes, [&](const auto& prefix) { return topic.starts_with(prefix); });
  });
}

RequiredTopics required_topics(const topology::Layout& layout, const std::string& application_id,
                               const Existing& existing) {
  require_users_topics(layout, existing);
  Counts counts = partition_counts(layout, existing);
  require_copartitioning(layout, counts);

  RequiredTopics required;
  // Returns the number of partitions that the topic has, or will have.
  const auto need = [&](const std::string& topic, int partitions) {
    if (const auto found = existing.find(topic); found != existing.end()) return found->second.partitions;
    required.missing[topic] = partitions;
    return partitions;
  };
  if (need(control_topic(application_id), 1) != 1) {
    throw Fatal("PartitionsChanged", fmt::format("topic {} must have one partition; stop every worker and delete it",
                                                 control_topic(application_id)));
  }
  for (const auto& own : layout.repartition_topics) need(own.topic, counts.at(own.topic));

  std::set<std::string> facts;  // Sorted, so that reordering flows changes nothing.
  for (const topology::Subtopology& part : layout.subtopologies) {
    const int tasks = task_count(part, counts);
    required.fingerprint.subtopologies[part.name] = {tasks, !part.stores.empty()};
    for (const auto& input : part.inputs) {
      facts.insert(fmt::format("{}<{}:{}", part.name, input.topic, counts[input.topic]));
      // Its reader waits for its writers' watermarks, so every worker must treat it as sorted.
      if (input.sorted) facts.insert(fmt::format("{}<{}:sorted", part.name, input.topic));
    }
    for (const state::StoreDefinition& store : part.stores) {
      facts.insert(fmt::format("{}>{}", part.name, store.name));
      const std::string changelog = changelog_topic(application_id, store);
      const int partitions = store.logged ? need(changelog, tasks) : tasks;
      if (partitions == tasks) continue;
      throw Fatal(
          "PartitionsChanged",
          fmt::format("{} now has {} partitions but the changelog {} has {}, so keys would go to tasks that do not "
                      "have their state; reprocess the input with spec.reprocess or `millrace reset`, or use a new "
                      "applicationId",
                      input_names(part), tasks, changelog, partitions));
    }
  }
  for (const topology::RepartitionTopic& own : layout.repartition_topics) {
    if (own.has_origins_of_changes) facts.insert(own.topic + ":origins");
  }
  const std::string text = fmt::to_string(fmt::join(facts, " "));
  required.fingerprint.version =
      fmt::format("{:x}-{:08x}", text.size(), static_cast<std::uint32_t>(kafka::murmur2(text)));
  return required;
}

}  // namespace millrace::runtime
