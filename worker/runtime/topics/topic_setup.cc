#include "worker/runtime/topics/topic_setup.h"

#include <fmt/format.h>

#include <thread>

#include "common/base/log.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/topics/required_topics.h"
#include "worker/runtime/topics/topic_changes.h"
#include "worker/runtime/topics/topic_upkeep.h"

namespace millrace::runtime {
namespace {

// A new topic takes a moment to reach every broker's metadata.
constexpr int kCreationChecks = 100;
constexpr std::chrono::milliseconds kCreationCheckInterval{50};

void require_no_harm(const std::vector<std::string>& harms) {
  if (harms.empty()) return;
  const std::string others = harms.size() == 1 ? "" : fmt::format(" ({} more topics are at fault)", harms.size() - 1);
  throw TryAgain("TopicMisconfigured", harms.front() + others);
}

TopicSettings settings_of(const TopicConfigs& configs, const std::string& topic) {
  const auto found = configs.find(topic);
  return found == configs.end() ? TopicSettings{} : read_settings(found->second.values);
}

}  // namespace

void prepare_control_topic(kafka::Admin& admin, const WorkerOptions& options) {
  const std::string topic = control_topic(options.application_id);
  const OwnTopics own{{topic, TopicKind::kControl}};
  if (!admin.describe_topics({topic}).empty()) {
    // What cannot be corrected stops a worker later. It must not stop a reset or a cleanup.
    TopicConfigs found = admin.topic_configs({topic});
    try {
      correct_own_topics(admin, own, found, admin.has_configured_topics() ? kafka::Config() : options.topic_config);
    } catch (const Fatal& refusal) {
      log::debug("{}", refusal.what());
    }
    return;
  }
  create_own_topics(admin, own, {{topic, 1}}, options);
  for (int check = 0;; ++check) {
    std::this_thread::sleep_for(kCreationCheckInterval);
    try {
      // While librdkafka remembers the topic as unknown, it would wait out its time-out to list the offsets.
      if (check < kCreationChecks && admin.describe_topics({topic}).empty()) continue;
      admin.list_offsets({{topic, 0}}, kafka::Boundary::kStart);
      return;
    } catch (const kafka::Error& error) {
      if (check == kCreationChecks || error.code() == RD_KAFKA_RESP_ERR__TIMED_OUT) throw;
    }
  }
}

AppTopics prepare_topics(kafka::Admin& admin, const topology::Layout& layout, const WorkerOptions& options) {
  const std::set<std::string> names = topics_of(layout, options.application_id);
  const OwnTopics own = own_topics(layout, options.application_id);
  AppTopics topics;
  for (int check = 0;; ++check) {
    topics.identities = admin.describe_topics(names);
    const RequiredTopics required = required_topics(layout, options.application_id, topics.identities);
    topics.fingerprint = required.fingerprint;
    if (required.missing.empty()) break;
    if (check == kCreationChecks) {
      throw TryAgain("TopicMissing",
                     fmt::format("topic {} was created but has not appeared", required.missing.begin()->first));
    }
    if (check > 0) {
      std::this_thread::sleep_for(kCreationCheckInterval);
      continue;
    }
    create_own_topics(admin, own, required.missing, options);
  }

  topics.cluster_id = admin.cluster_id();
  topics.configs = admin.topic_configs(names);
  const kafka::Config chosen = admin.has_configured_topics() ? kafka::Config() : options.topic_config;
  require_no_harm(correct_own_topics(admin, own, topics.configs, chosen));
  admin.note_topics_configured();
  for (const std::string& name : names) {
    if (!topics.configs.contains(name)) {
      log::warn("may not read the settings of topic {}; grant DescribeConfigs on it", name);
    }
    topics.settings[name] = settings_of(topics.configs, name);
  }
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const state::StoreDefinition& store : part.stores) {
      const std::string changelog = changelog_topic(options.application_id, store);
      if (store.logged) topics.changelog_ids[changelog] = topics.identities.at(changelog).id;
    }
  }
  return topics;
}

AppTopics create_and_describe(kafka::Admin& admin, const OwnTopics& own, const std::map<std::string, int>& partitions,
                              const WorkerOptions& options) {
  AppTopics topics{.cluster_id = admin.cluster_id()};
  if (own.empty()) return topics;
  std::set<std::string> names;
  for (const auto& [name, kind] : own) names.insert(name);
  create_own_topics(admin, own, partitions, options);
  for (int check = 0; (topics.identities = admin.describe_topics(names)).size() < names.size(); ++check) {
    if (check == kCreationChecks) throw TryAgain("TopicMissing", "the app's topics were created but have not appeared");
    std::this_thread::sleep_for(kCreationCheckInterval);
  }
  topics.configs = admin.topic_configs(names);
  require_no_harm(correct_own_topics(admin, own, topics.configs, {}));
  for (const std::string& name : names) topics.settings[name] = settings_of(topics.configs, name);
  return topics;
}

AppTopics with_fresh_settings(kafka::Admin& admin, const topology::Layout& layout, const std::string& application_id,
                              AppTopics topics) {
  const TopicConfigs& seen = topics.configs;
  TopicConfigs found = admin.topic_configs(topics_of(layout, application_id));
  // What the broker has refused once is not asked for again.
  OwnTopics changed = own_topics(layout, application_id);
  std::erase_if(changed, [&](const auto& own) {
    return seen.contains(own.first) && found.contains(own.first) && seen.at(own.first) == found.at(own.first);
  });
  require_no_harm(correct_own_topics(admin, changed, found, {}));
  topics.configs = std::move(found);
  for (auto& [name, settings] : topics.settings) settings = settings_of(topics.configs, name);
  return topics;
}

void require_same_topics(kafka::ClusterQueries& admin, const AppTopics& topics, const std::set<std::string>& names) {
  const auto found = admin.describe_topics(names);
  for (const std::string& name : names) {
    const auto now = found.find(name);
    if (now != found.end() && now->second == topics.identities.at(name)) continue;
    throw TryAgain("TopicChanged", describe_new_identity(name));
  }
}

std::int64_t control_end(kafka::ClusterQueries& admin, const WorkerOptions& options, kafka::Boundary end) {
  const kafka::Partition control{control_topic(options.application_id), 0};
  return admin.list_offsets({control}, end).at(control);
}

}  // namespace millrace::runtime
