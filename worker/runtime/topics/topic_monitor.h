#pragma once

#include <set>
#include <string>

#include "common/base/loop_thread.h"
#include "common/base/published.h"
#include "common/kafka/admin.h"
#include "worker/runtime/config/context.h"
#include "worker/runtime/status/status_registry.h"
#include "worker/runtime/topics/record_purger.h"

namespace millrace::runtime {

// The thread that looks after the app's topics. It keeps the topic catalog fresh, ends the instance over a change that
// needs a rejoin, corrects the settings of the app's own topics, runs the record purger, and says when the broker is
// away.
class TopicMonitor {
 public:
  // `catalog` is the context's.
  TopicMonitor(const Context& context, kafka::Admin& admin, const StatusRegistry& registry,
               Published<AppTopics>& catalog, Published<TopicMonitorReport>& report);

 private:
  Millis step();
  void check_topics();
  void take_up(AppTopics found);

  const Context& context_;
  kafka::Admin& admin_;
  const StatusRegistry& registry_;
  Published<AppTopics>& catalog_;
  Published<TopicMonitorReport>& report_;
  std::set<std::string> outputs_;
  AppTopics known_;
  Millis settings_read_at_ = steady_clock_ms();
  RecordPurger purger_;
  Every purging_{10'000};
  Wakeup wakeup_;
  LoopThread thread_;
};

}  // namespace millrace::runtime
