#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "common/kafka/admin.h"
#include "worker/plan/layout.h"
#include "worker/runtime/config/app_topics.h"
#include "worker/runtime/config/options.h"
#include "worker/runtime/topics/topic_upkeep.h"

// Making the topics that an app needs, and reading from the broker what they are like.
namespace millrace::runtime {

// Creates the control topic if it is missing, or corrects its settings if it can, and returns once it can be read.
// Throws kafka::Error, or Fatal if the broker refuses one of `options.topic_config`.
void prepare_control_topic(kafka::Admin& admin, const WorkerOptions& options);

// Creates the app's own topics where they are missing, and corrects their settings. Throws TryAgain while one has a
// harmful setting that the broker will not change; and as `required_topics` and `prepare_control_topic` do.
//
// Topics that exist get `options.topic_config` only once for each `admin`, that is, as a worker starts. Otherwise the
// two versions in a rolling change would undo each other's.
AppTopics prepare_topics(kafka::Admin& admin, const topology::Layout& layout, const WorkerOptions& options);

// Creates just these topics of the app's own, and returns what they are like once they have appeared. Throws as
// `prepare_topics` does.
AppTopics create_and_describe(kafka::Admin& admin, const OwnTopics& own, const std::map<std::string, int>& partitions,
                              const WorkerOptions& options);

// `topics` with the settings that are now in force. It first corrects those of the app's own topics whose settings have
// changed. Throws TryAgain if a harmful one stays, and kafka::Error.
AppTopics with_fresh_settings(kafka::Admin& admin, const topology::Layout& layout, const std::string& application_id,
                              AppTopics topics);

// Throws TryAgain if one of `names` has been deleted, recreated or given more partitions since `topics` was prepared.
void require_same_topics(kafka::ClusterQueries& admin, const AppTopics& topics, const std::set<std::string>& names);

std::int64_t control_end(kafka::ClusterQueries& admin, const WorkerOptions& options, kafka::Boundary end);

}  // namespace millrace::runtime
