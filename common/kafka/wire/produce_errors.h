#pragma once

#include <algorithm>
#include <cstdint>

#include "common/base/clock.h"
#include "common/kafka/types.h"
#include "common/kafka/wire/errors.h"
#include "common/kafka/wire/leader_errors.h"

// What a producer does about each error.
namespace millrace::kafka::wire {

inline constexpr ErrorCode kMessageTooLarge = 10;
inline constexpr ErrorCode kCoordinatorLoading = 14;
inline constexpr ErrorCode kCoordinatorNotAvailable = 15;
inline constexpr ErrorCode kNotCoordinator = 16;
inline constexpr ErrorCode kNotEnoughReplicas = 19;
inline constexpr ErrorCode kNotEnoughReplicasAfterAppend = 20;
inline constexpr ErrorCode kOutOfOrderSequence = 45;
inline constexpr ErrorCode kDuplicateSequence = 46;
inline constexpr ErrorCode kInvalidProducerEpoch = 47;
inline constexpr ErrorCode kConcurrentTransactions = 51;
inline constexpr ErrorCode kOperationNotAttempted = 55;
inline constexpr ErrorCode kUnknownProducerId = 59;
inline constexpr ErrorCode kProducerFenced = 90;
inline constexpr ErrorCode kTransactionAbortable = 120;
inline constexpr ErrorCode kRecordsTimedOut = -192;

enum class Remedy : std::uint8_t {
  kNone,
  kRetry,
  kLookUpAndRetry,  // The leader or the coordinator may have moved.
};

constexpr Remedy remedy_for(ErrorCode error) {
  switch (error) {
    case kCoordinatorLoading:
    case kConcurrentTransactions:
    case kNotEnoughReplicas:
    case kNotEnoughReplicasAfterAppend:
    case kOperationNotAttempted:
      return Remedy::kRetry;
    case kCoordinatorNotAvailable:
    case kNotCoordinator:
      return Remedy::kLookUpAndRetry;
    default:
      return leader_may_have_moved(error) ? Remedy::kLookUpAndRetry : Remedy::kNone;
  }
}

// The code to fail with. Newer versions of requests have brought second codes for the same trouble.
constexpr ErrorCode reported_as(ErrorCode error) {
  if (error == kTransactionAbortable) return kInvalidTransactionState;
  return error == kInvalidProducerEpoch || error == kProducerFenced ? kFenced : error;
}

// After so many failures in a row. The last transaction's markers take only a few milliseconds, so it starts low.
constexpr Millis retry_delay_ms(int failures) {
  constexpr Millis kLongestMs = 250;
  return std::min<Millis>(Millis{1} << std::clamp(failures * 2 / 3, 0, 8), kLongestMs);
}

}  // namespace millrace::kafka::wire
