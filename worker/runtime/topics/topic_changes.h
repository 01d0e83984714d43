#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "worker/runtime/config/app_topics.h"
#include "worker/runtime/config/options.h"

namespace millrace::runtime {

struct TopicChange {
  enum class Action : std::uint8_t {
    kNone,
    kRefresh,  // Running tasks take it up from the topic catalog.
    kRejoin,   // It needs new tasks or new clients. Stores stay open, and are checked against their changelogs again.
  };
  Action action = Action::kNone;
  std::string description;  // For the log and the status. Of one topic that calls for `action`.
};

// What a worker instance that runs on the topics `known` must do about having `found` them so. `outputs` are the topics
// that the app writes and does not read.
TopicChange judge_topic_change(const AppTopics& known, const AppTopics& found, const std::set<std::string>& outputs,
                               const WorkerOptions& options);

// Describes a topic whose id or partitions are not what they were.
std::string describe_new_identity(const std::string& topic);

}  // namespace millrace::runtime
