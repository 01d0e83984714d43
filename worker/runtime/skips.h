#pragma once

#include "worker/assignment/protocol.h"
#include "worker/engine/probes.h"
#include "worker/runtime/config/app_topics.h"

namespace millrace::runtime {

// Leaves out those of a topic that has been recreated since, where the offset is another record's.
inline topology::Skips skips_in_force(const assignment::Skips& asked, const AppTopics& topics) {
  topology::Skips skips;
  for (const auto& [name, skip] : asked) {
    const auto topic = topics.identities.find(skip.topic);
    if (topic != topics.identities.end() && topic->second.id == skip.topic_id) {
      skips.insert({skip.topic, skip.partition, skip.offset});
    }
  }
  return skips;
}

}  // namespace millrace::runtime
