#include "worker/runtime/app_topics.h"

#include <fmt/format.h>

#include <thread>

#include "common/log.h"
#include "worker/runtime/errors.h"
#include "worker/runtime/topic_plan.h"

namespace millrace::runtime {
namespace {

// A new topic takes a moment to reach every broker's metadata.
constexpr int kCreationChecks = 100;
constexpr std::chrono::milliseconds kCreationCheckInterval{50};

TopicSettings read_settings(const kafka::Config& config) {
  TopicSettings settings;
  for (const auto& [name, value] : config) {
    if (name == "max.message.bytes") settings.max_batch_bytes = std::stoi(value);
    if (name == "delete.retention.ms") settings.tombstone_retention_ms = std::stoll(value);
    if (name == "cleanup.policy") settings.compacted = value.find("compact") != std::string::npos;
  }
  return settings;
}

}  // namespace

void prepare_control_topic(kafka::Admin& admin, const WorkerOptions& options) {
  const kafka::NewTopic topic = new_control_topic(options.application_id);
  if (!admin.describe_topics({topic.name}).empty()) return;
  log::info("creating topic {}", topic.name);
  admin.create_topics({topic}, options.replication_factor);
  for (int check = 0;; ++check) {
    std::this_thread::sleep_for(kCreationCheckInterval);
    try {
      // While librdkafka remembers the topic as unknown, it would wait out its time-out to list the offsets.
      if (check < kCreationChecks && admin.describe_topics({topic.name}).empty()) continue;
      admin.list_offsets({{topic.name, 0}}, kafka::Boundary::kStart);
      return;
    } catch (const kafka::Error& error) {
      if (check == kCreationChecks || error.code() == RD_KAFKA_RESP_ERR__TIMED_OUT) throw;
    }
  }
}

AppTopics prepare_topics(kafka::Admin& admin, const topology::Layout& layout, const WorkerOptions& options) {
  const std::set<std::string> names = topics_of(layout, options.application_id);
  AppTopics topics;
  for (int check = 0;; ++check) {
    topics.identities = admin.describe_topics(names);
    const TopicPlan plan = plan_topics(layout, options.application_id, topics.identities);
    topics.shape = plan.shape;
    if (plan.missing.empty()) break;
    if (check == kCreationChecks) {
      throw TryAgain("TopicMissing", fmt::format("topic {} was created but has not appeared", plan.missing[0].name));
    }
    if (check > 0) {
      std::this_thread::sleep_for(kCreationCheckInterval);
      continue;
    }
    for (const auto& topic : plan.missing)
      log::info("creating topic {} with {} partitions", topic.name, topic.partitions);
    admin.create_topics(plan.missing, options.replication_factor);
  }

  topics.cluster_id = admin.cluster_id();
  auto configs = admin.topic_configs(names);
  for (const std::string& name : names) {
    if (!configs.contains(name)) log::warn("may not read the settings of topic {}; grant DescribeConfigs on it", name);
    topics.settings[name] = read_settings(configs[name]);
  }
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const state::StoreDefinition& store : part.stores) {
      const std::string changelog = changelog_topic(options.application_id, store);
      if (store.logged) topics.changelog_ids[changelog] = topics.identities.at(changelog).id;
    }
  }
  return topics;
}

void require_same_topics(kafka::Admin& admin, const AppTopics& topics, const std::set<std::string>& names) {
  const auto found = admin.describe_topics(names);
  for (const std::string& name : names) {
    const auto now = found.find(name);
    if (now != found.end() && now->second == topics.identities.at(name)) continue;
    throw TryAgain("TopicChanged", fmt::format("topic {} was deleted, made anew or given more partitions", name));
  }
}

}  // namespace millrace::runtime
