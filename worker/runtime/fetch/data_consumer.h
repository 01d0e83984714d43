#pragma once

#include <memory>

#include "common/kafka/source.h"
#include "worker/runtime/config/context.h"
#include "worker/runtime/config/data_client.h"
#include "worker/runtime/fetch/fetch_budget.h"
#include "worker/runtime/fetch/fetch_wait.h"

namespace millrace::runtime {

// One thread's source of inputs or changelogs, with the limits on its fetches.
class DataConsumer {
 public:
  DataConsumer(const Context& context, FetchQueues queues)
      : source_(context.clients.make_source(context.clients.paces_fetches()
                                                ? paced_consumer_config(context.options, context.memory)
                                                : data_consumer_config(context.options, context.memory, queues))),
        wait_is_users_(context.options.consumer_config.contains(kafka::kFetchWaitSetting) ||
                       context.options.consumer_config.contains("fetch.min.bytes")),
        size_is_users_(context.options.consumer_config.contains(kafka::kFetchBytesSetting)),
        budget_(context.memory.fetched, context.memory.fetch) {
    limit(FetchWait::kLongestMs, {.fetch_bytes = FetchBudget::kLeastFetchBytes, .allowed_bytes = 1});
  }

  [[nodiscard]] kafka::Source& source() { return *source_; }
  [[nodiscard]] FetchBudget& budget() { return budget_; }

  // Call at each turn of the thread, or fetching stalls. FetchWait and FetchBudget are for librdkafka's.
  void pace_fetches(Millis now, bool ran_dry) { limit(wait_.next(now, ran_dry), budget_.next(now, source_->usage())); }

 private:
  void limit(Millis wait_ms, const FetchBudget::Limits& budgeted) {
    kafka::FetchLimits limits{.allowed_bytes = budgeted.allowed_bytes};
    if (!wait_is_users_) limits.wait_ms = wait_ms;
    if (!size_is_users_) limits.fetch_bytes = budgeted.fetch_bytes;
    source_->limit(limits);
  }

  std::unique_ptr<kafka::Source> source_;
  bool wait_is_users_;
  bool size_is_users_;
  FetchWait wait_;
  FetchBudget budget_;
};

}  // namespace millrace::runtime
