#pragma once

#include <map>
#include <string>

#include "common/kafka/admin.h"
#include "worker/assignment/protocol.h"
#include "worker/runtime/options.h"
#include "worker/topology/layout.h"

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

// The app's topics as one incarnation found them.
struct AppTopics {
  std::string cluster_id;
  assignment::Shape shape;
  std::map<std::string, kafka::TopicIdentity> identities;
  std::map<std::string, TopicSettings> settings;
  std::map<std::string, std::string> changelog_ids;
};

// Creates it if it is missing, and returns once it can be read. Throws kafka::Error.
void prepare_control_topic(kafka::Admin& admin, const WorkerOptions& options);

// Creates the app's own topics where they are missing. Throws as `plan_topics` does, or kafka::Error.
AppTopics prepare_topics(kafka::Admin& admin, const topology::Layout& layout, const WorkerOptions& options);

// Throws TryAgain if one of `names` has been deleted, made anew or widened since `topics` was prepared.
void require_same_topics(kafka::Admin& admin, const AppTopics& topics, const std::set<std::string>& names);

}  // namespace millrace::runtime
