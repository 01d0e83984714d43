#pragma once

#include <map>
#include <string>

#include "common/kafka/admin.h"
#include "worker/assignment/protocol.h"
#include "worker/plan/layout.h"
#include "worker/runtime/config/options.h"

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

// The app's topics as one worker instance found them.
struct AppTopics {
  std::string cluster_id;
  assignment::Shape shape;
  std::map<std::string, kafka::TopicIdentity> identities;
  std::map<std::string, TopicSettings> settings;
  std::map<std::string, kafka::TopicConfig> configs;  // What `settings` were read from.
  std::map<std::string, std::string> changelog_ids;
};

// Creates it if it is missing, or corrects its settings if it can, and returns once it can be read. Throws
// kafka::Error, or Fatal if the broker refuses one of `options.topic_config`.
void prepare_control_topic(kafka::Admin& admin, const WorkerOptions& options);

// Creates the app's own topics where they are missing, and corrects their settings. Throws TryAgain while one has a
// harmful setting that the broker will not change; and as `plan_topics` and `prepare_control_topic` do.
//
// Topics that exist get `options.topic_config` only once for each `admin`, that is, as a worker starts. Otherwise the
// two versions in a rolling change would undo each other's.
AppTopics prepare_topics(kafka::Admin& admin, const topology::Layout& layout, const WorkerOptions& options);

// Corrects the app's own topics where their settings are not those `seen` last time, which it updates. Throws TryAgain
// if a harmful one stays, or if any topic's TopicSettings are no longer those in `topics`. Also throws kafka::Error.
void keep_settings(kafka::Admin& admin, const topology::Layout& layout, const std::string& application_id,
                   const AppTopics& topics, std::map<std::string, kafka::TopicConfig>& seen);

// Throws TryAgain if one of `names` has been deleted, made anew or widened since `topics` was prepared.
void require_same_topics(kafka::Admin& admin, const AppTopics& topics, const std::set<std::string>& names);

}  // namespace millrace::runtime
