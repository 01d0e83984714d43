#include "worker/runtime/group/missed_input.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/api/store_comparison.h"
#include "common/api/topic_pattern.h"
#include "worker/plan/names.h"
#include "worker/plan/step_meaning.h"

namespace millrace::runtime {
namespace {

std::set<std::string> topics_before(kafka::Admin& admin, const api::Meaning& meaning) {
  std::set<std::string> topics = meaning.through;
  for (const std::string& origin : meaning.origins) {
    if (!api::TopicPattern::is_name(origin)) {
      topics.insert(origin);
      continue;
    }
    const api::TopicPattern pattern(origin);
    for (const std::string& topic : admin.topic_names()) {
      if (pattern.matches(topic)) topics.insert(topic);
    }
  }
  return topics;
}

bool may_want(const api::TopologyDescription& version, const std::string& name) {
  return std::ranges::any_of(version.stores, [&](const auto& store) {
    return store.first == name || (store.second.meaning && store.second.meaning->renamed_from == name);
  });
}

}  // namespace

std::string input_mark(kafka::Admin& admin, const api::Store& store, const std::string& application_id) {
  std::set<kafka::Partition> partitions;
  for (const auto& [topic, identity] : admin.describe_topics(topics_before(admin, store.meaning.value()))) {
    for (int index = 0; index < identity.partitions; ++index) partitions.insert({topic, index});
  }
  std::string text;
  if (!partitions.empty()) {
    // Not the stable ones, which running workers would keep waiting. A transaction that is open has yet to count.
    for (const auto& [partition, committed] : admin.committed_offsets(application_id, partitions, false)) {
      if (committed.offset > 0) text += fmt::format("{} {} {} ", partition.topic, partition.index, committed.offset);
    }
  }
  return topology::checksum(text);
}

std::set<std::string> unmissed_stores(kafka::Admin& admin, const api::TopologyDescription& stored,
                                      const api::TopologyDescription& version, const std::string& application_id) {
  std::set<std::string> names;
  const std::set<std::string> live = api::live_stores(stored);
  for (const auto& [name, store] : stored.stores) {
    if (store.lineage.left_at.empty() || !store.meaning || !may_want(version, name)) continue;
    const bool wants_fields = version.stores.contains(name) && api::has_other_fields(store, version.stores.at(name));
    if (live.contains(name) && !wants_fields) continue;
    const std::string& storage = store.lineage.stored_as.empty() ? name : store.lineage.stored_as;
    if (store.logged && admin.describe_topics({topology::changelog_topic(application_id, storage)}).empty()) continue;
    if (input_mark(admin, store, application_id) == store.lineage.left_at) names.insert(name);
  }
  return names;
}

}  // namespace millrace::runtime
