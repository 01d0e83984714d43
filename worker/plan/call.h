#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "worker/plan/definitions.h"
#include "worker/plan/user_function.h"

namespace millrace::topology {

inline constexpr int kDefaultCallConcurrency = 256;
inline constexpr int kMaxCallConcurrency = 1024;
inline constexpr Millis kDefaultCallTimeoutMs = 10'000;
inline constexpr Millis kMaxCallTimeoutMs = 600'000;
inline constexpr std::size_t kMaxAnswerBytes = std::size_t{1} << 20U;

struct CallRequest {
  std::string url;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string body;
};

// What a `call` step asks, of whom, and what it makes of the answer.
struct CallDefinition {
  std::string name;  // That of its store, and so unique in the app. Set by the builder.
  Origin at;         // Likewise.
  std::string method = "GET";
  std::string url;  // With {} in place of each part that a record fills in.
  std::string secret_name;
  Millis cache_ms = 0;
  Millis timeout_ms = kDefaultCallTimeoutMs;
  int concurrency = kDefaultCallConcurrency;  // For each worker.

  UserFunction<CallRequest(const Record&)> request;
  Folder value;  // Gets the response. Without it, that is the new value.
};

}  // namespace millrace::topology
