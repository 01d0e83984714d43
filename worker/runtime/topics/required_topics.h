#pragma once

#include <map>
#include <set>
#include <string>

#include "common/kafka/admin.h"
#include "worker/assignment/protocol.h"
#include "worker/plan/layout.h"
#include "worker/runtime/topics/topic_rules.h"

// Which topics an app needs, and how many tasks it has.
namespace millrace::runtime {

std::string control_topic(const std::string& application_id);
std::string changelog_topic(const std::string& application_id, const state::StoreDefinition& store);

// The control topic, the repartition topics and the changelogs.
std::map<std::string, TopicKind> own_topics(const topology::Layout& layout, const std::string& application_id);

// Every topic that the app reads or writes, its own included.
std::set<std::string> topics_of(const topology::Layout& layout, const std::string& application_id);

// The user's topics that the app writes and does not read.
std::set<std::string> output_topics(const topology::Layout& layout);

// Whether any task writes the topic, or may choose it for a record.
bool writes_topic(const topology::Layout& layout, const std::string& topic);

struct RequiredTopics {
  assignment::TopologyFingerprint fingerprint;
  std::map<std::string, int> missing;  // The app's own topics that do not exist yet, with their partitions.
};

// Throws TryAgain while one of the user's topics is missing, and Fatal where partition counts would send a key to a
// task that does not have its state.
RequiredTopics required_topics(const topology::Layout& layout, const std::string& application_id,
                               const std::map<std::string, kafka::TopicIdentity>& existing);

}  // namespace millrace::runtime
