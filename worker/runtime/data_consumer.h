#pragma once

#include "common/kafka/consumer.h"
#include "worker/runtime/context.h"
#include "worker/runtime/fetch_wait.h"

namespace millrace::runtime {

// One thread's consumer of inputs or changelogs.
class DataConsumer {
 public:
  DataConsumer(const Context& context, FetchQueues queues)
      : client_(RD_KAFKA_CONSUMER, data_consumer_config(context.options, context.memory, queues)),
        wait_is_users_(context.options.consumer_config.contains(kafka::kFetchWaitSetting) ||
                       context.options.consumer_config.contains("fetch.min.bytes")) {}

  [[nodiscard]] kafka::Client& client() { return client_; }

  // Call at each turn of the thread. See FetchWait.
  void pace_fetches(Millis now, bool ran_dry) {
    const Millis wait_ms = wait_.next(now, ran_dry);
    if (!wait_is_users_ && std::exchange(wait_ms_, wait_ms) != wait_ms) kafka::set_fetch_wait(client_, wait_ms);
  }

 private:
  kafka::Client client_;
  bool wait_is_users_;
  FetchWait wait_;
  Millis wait_ms_ = FetchWait::kLongestMs;
};

}  // namespace millrace::runtime
