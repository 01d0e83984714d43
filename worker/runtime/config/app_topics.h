#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "common/kafka/admin.h"
#include "worker/assignment/protocol.h"

namespace millrace::runtime {

// The defaults are the broker's, for a topic whose settings the app may not read.
struct TopicSettings {
  int max_batch_bytes = 1'048'588;
  Millis tombstone_retention_ms = 86'400'000;
  std::optional<bool> compacted;  // Unknown, unless the settings could be read.
  // How far a record's timestamp may be from the broker's clock. Empty if the topic takes any.
  std::optional<Millis> most_past_ms;
  std::optional<Millis> most_future_ms;
  bool operator==(const TopicSettings&) const = default;
};

// The app's topics, as a worker found them at one time.
struct AppTopics {
  std::string cluster_id;
  assignment::TopologyFingerprint fingerprint;
  std::map<std::string, kafka::TopicIdentity> identities;
  std::map<std::string, TopicSettings> settings;
  std::map<std::string, kafka::TopicConfig> configs;  // What `settings` were read from.
  std::map<std::string, std::string> changelog_ids;
  // Where a partition with no committed offset starts, in place of what InputTopic::start_latest says. One that lies
  // before the partition's beginning stands for that.
  kafka::Offsets start_offsets;
  std::set<int> routed_batch_bytes;  // The `max_batch_bytes` of topics that `topicFrom` has named.
};

}  // namespace millrace::runtime
