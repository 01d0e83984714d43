#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>

// The values and errors that every Kafka client here shares, whatever it is built on.
namespace millrace::kafka {

// Client or topic settings. A client's go by librdkafka's names, as in spec.kafka.config.
using Config = std::map<std::string, std::string>;

struct Partition {
  std::string topic;
  int index = 0;
  auto operator<=>(const Partition&) const = default;
};

// An offset is always that of the next record to read.
using Offsets = std::map<Partition, std::int64_t>;

struct Committed {
  std::int64_t offset = 0;
  std::string metadata;
};
using CommittedOffsets = std::map<Partition, Committed>;

// A positive one is the protocol's. A negative one arose in the client, and has librdkafka's number.
using ErrorCode = int;

// Those that the data path tells apart.
inline constexpr ErrorCode kLeaderNotAvailable = 5;
inline constexpr ErrorCode kTopicDenied = 29;
inline constexpr ErrorCode kInvalidTransactionState = 48;
inline constexpr ErrorCode kUnstableOffsetCommit = 88;
inline constexpr ErrorCode kOffsetOutOfRange = -140;  // A fetch from an offset that the partition does not have.
inline constexpr ErrorCode kFenced = -144;
// Thrown in place of beginning a transaction, once a request of an earlier one has had no answer. That request may yet
// arrive, and the broker could not tell it from one of the next transaction (KIP-890).
inline constexpr ErrorCode kRequestUnanswered = -167;
inline constexpr ErrorCode kTimedOut = -185;

// The broker refused, or did not answer.
class Error : public std::runtime_error {
 public:
  // Without `detail`, the message describes the code.
  Error(ErrorCode code, std::string_view doing, std::string_view detail = {});
  [[nodiscard]] ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace millrace::kafka
