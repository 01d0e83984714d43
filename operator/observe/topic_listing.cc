#include "operator/observe/topic_listing.h"

#include "common/api/internal_names.h"
#include "common/api/topic_pattern.h"

namespace millrace::op {

const std::set<std::string>& TopicListing::matching(kafka::ClusterQueries& admin, const std::string& pattern,
                                                    const std::string& application_id, Millis now) {
  if (!listed_at_ || now - *listed_at_ >= kIntervalMs) {
    topics_ = admin.topic_names();
    matches_.clear();
    listed_at_ = now;
  }
  if (const auto known = matches_.find({pattern, application_id}); known != matches_.end()) return known->second;
  const api::TopicPattern compiled(pattern);
  std::set<std::string>& found = matches_[{pattern, application_id}];
  for (const std::string& topic : topics_) {
    if (found.size() > api::TopicPattern::kMaxTopics) break;
    if (api::passes_over(pattern, topic)) continue;
    if (compiled.matches(topic) && !api::is_internal_topic(topic, application_id)) found.insert(topic);
  }
  return found;
}

}  // namespace millrace::op
