#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/api/topic_pattern.h"
#include "worker/plan/logical_plan.h"

namespace millrace::topology {

// Names the topic of each record that reaches a sink with a route.
class TopicRouter {
 public:
  // Both must outlive it.
  TopicRouter(const LogicalPlan& plan, const Route& route);

  // Valid until the next call. Throws expr::ValueError for what is no topic's name, for an internal topic, and for one
  // that the app reads: its records would go round, or miss the watermarks that order them.
  const std::string& topic_for(const Value& name);

 private:
  void check(const std::string& topic) const;

  const Route& route_;
  const std::string& application_id_;
  std::set<std::string> inputs_;
  std::vector<api::TopicPattern> patterns_;
  std::string last_;  // It has been checked.
  std::string next_;
  std::string scratch_;
};

}  // namespace millrace::topology
