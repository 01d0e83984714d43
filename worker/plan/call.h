#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/plan/definitions.h"
#include "worker/plan/user_function.h"

// What a `call` step asks, of whom, and what it makes of the answer.
namespace millrace::topology {

inline constexpr int kDefaultCallConcurrency = 256;
inline constexpr int kMaxCallConcurrency = 1024;
inline constexpr Millis kDefaultCallTimeoutMs = 10'000;
inline constexpr Millis kMaxCallTimeoutMs = 600'000;
inline constexpr std::size_t kMaxAnswerBytes = std::size_t{1} << 20U;

struct CallRequest {
  std::string url;
  std::vector<std::pair<std::string, std::string>> headers;
  std::optional<std::string> body;

  [[nodiscard]] std::size_t bytes() const;
};

struct CallAnswer {
  int status = 0;
  std::string content_type;
  std::string body;
  bool too_large = false;  // The body is then empty.
};

enum class AnswerKind : std::uint8_t {
  kResult,   // 2xx.
  kMissing,  // 404 to a GET: the service has nothing on this record.
  kOutage,   // The service's fault, or the credentials'. The request is made again.
  kRefusal,  // The record's fault.
};
AnswerKind kind_of_answer(std::string_view method, int status);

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
  UserFunction<Value(const Record&, const CallAnswer&)> value;  // Gets results, and word that there is none.

  // The scheme, host and port.
  [[nodiscard]] std::string_view server() const;
};

}  // namespace millrace::topology
