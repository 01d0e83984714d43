#pragma once

#include "common/kafka/consumer.h"
#include "common/kafka/fetch_gate.h"
#include "worker/runtime/config/context.h"
#include "worker/runtime/fetch/fetch_budget.h"
#include "worker/runtime/fetch/fetch_wait.h"

namespace millrace::runtime {

// One thread's consumer of inputs or changelogs.
class DataConsumer {
 public:
  DataConsumer(const Context& context, FetchQueues queues)
      : client_(RD_KAFKA_CONSUMER, data_consumer_config(context.options, context.memory, queues),
                [this](rd_kafka_conf_t* conf) { gate_.intercept(conf); }),
        wait_is_users_(context.options.consumer_config.contains(kafka::kFetchWaitSetting) ||
                       context.options.consumer_config.contains("fetch.min.bytes")),
        size_is_users_(context.options.consumer_config.contains(kafka::kFetchBytesSetting)),
        budget_(context.memory.fetched, context.memory.fetch) {
    if (!size_is_users_) kafka::set_fetch_bytes(client_, fetch_bytes_);
    gate_.attach(client_);
  }
  ~DataConsumer() { gate_.detach(); }
  DataConsumer(const DataConsumer&) = delete;
  DataConsumer& operator=(const DataConsumer&) = delete;

  [[nodiscard]] kafka::Client& client() { return client_; }
  [[nodiscard]] FetchBudget& budget() { return budget_; }

  // Call at each turn of the thread, or fetching stalls. See FetchWait and FetchBudget.
  void pace_fetches(Millis now, bool ran_dry) {
    const Millis wait_ms = wait_.next(now, ran_dry);
    if (!wait_is_users_ && std::exchange(wait_ms_, wait_ms) != wait_ms) kafka::set_fetch_wait(client_, wait_ms);
    const FetchBudget::Limits limits = budget_.next(now, gate_.read());
    if (!size_is_users_ && std::exchange(fetch_bytes_, limits.fetch_bytes) != limits.fetch_bytes)
      kafka::set_fetch_bytes(client_, fetch_bytes_);
    gate_.allow(limits.allowed_bytes);
  }

 private:
  kafka::FetchGate gate_;
  kafka::Client client_;
  bool wait_is_users_;
  bool size_is_users_;
  FetchWait wait_;
  Millis wait_ms_ = FetchWait::kLongestMs;
  FetchBudget budget_;
  std::size_t fetch_bytes_ = FetchBudget::kLeastFetchBytes;
};

}  // namespace millrace::runtime
