#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "common/kafka/cluster.h"

namespace millrace::op {

// The topics of one cluster that the patterns of sleeping apps match. Listing them all is costly, so it is done only
// for those apps, and at most once in kIntervalMs.
class TopicListing {
 public:
  static constexpr Millis kIntervalMs = 5000;

  // Without internal topics, and at most one more than an app may read. Throws kafka::Error, and
  // std::invalid_argument for a name that is no pattern's.
  const std::set<std::string>& matching(kafka::ClusterQueries& admin, const std::string& pattern,
                                        const std::string& application_id, Millis now);

 private:
  std::optional<Millis> listed_at_;
  std::set<std::string> topics_;
  std::map<std::pair<std::string, std::string>, std::set<std::string>> matches_;
};

}  // namespace millrace::op
