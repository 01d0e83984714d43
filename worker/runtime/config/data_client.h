#pragma once

#include <string>

#include "common/kafka/cluster.h"
#include "worker/runtime/config/options.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/config/status.h"

namespace millrace::runtime {

// Takes the place of `auto`.
inline constexpr const char* kDataClientVariable = "MILLRACE_DATA_CLIENT";

// Chooses the client that a worker's records pass through.
class DataClient {
 public:
  // `variable` is the value of kDataClientVariable, or null. Throws std::invalid_argument if it is no client's name, or
  // if the built-in client was asked for and would ignore a setting.
  DataClient(const WorkerOptions& options, const char* variable);

  [[nodiscard]] kafka::Clients& clients() const;
  [[nodiscard]] DataClientStatus status() const;

  // Whether the error shows that the built-in client will not do, and librdkafka has now taken its place.
  bool falls_back_on(const kafka::Error& error);

 private:
  bool is_built_in_ = true;
  bool is_chosen_ = false;  // By the user.
  std::string reason_;
};

// As `data_consumer_config`, for a client that paces its own fetches.
kafka::Config paced_consumer_config(const WorkerOptions& options, const MemoryBudget& memory);

}  // namespace millrace::runtime
