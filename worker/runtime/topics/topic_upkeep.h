#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/kafka/admin.h"
#include "worker/runtime/config/options.h"
#include "worker/runtime/topics/topic_rules.h"

// Gives the app's own topics their settings, as far as the broker allows. Both functions throw kafka::Error where
// trying again may help, and Fatal if the broker refuses one of the user's own settings.
namespace millrace::runtime {

using OwnTopics = std::map<std::string, TopicKind>;
using TopicConfigs = std::map<std::string, kafka::TopicConfig>;

// Creates those of `own` that `partitions` lists, without any of our settings that the broker refuses.
void create_own_topics(kafka::Admin& admin, const OwnTopics& own, const std::map<std::string, int>& partitions,
                       const WorkerOptions& options);

// Corrects those of `own` that are in `found`, which then holds what is in force. `chosen` is applied too. Returns a
// message for each topic that is left with a harmful setting.
std::vector<std::string> correct_own_topics(kafka::Admin& admin, const OwnTopics& own, TopicConfigs& found,
                                            const kafka::Config& chosen);

}  // namespace millrace::runtime
