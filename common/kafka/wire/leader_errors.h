#pragma once

#include "common/kafka/types.h"
#include "common/kafka/wire/errors.h"

namespace millrace::kafka::wire {

inline constexpr ErrorCode kNetworkException = 13;

// Whether a request may do better after new metadata: on another broker, or on the same one a moment later.
constexpr bool leader_may_have_moved(ErrorCode error) {
  switch (error) {
    case kTransport:
    case kTimedOut:
    case kUnknownTopicOrPartition:
    case kLeaderNotAvailable:
    case kNotLeaderOrFollower:
    case kRequestTimedOut:
    case kReplicaNotAvailable:
    case kNetworkException:
    case kStorageError:
    case kFencedLeaderEpoch:
    case kUnknownLeaderEpoch:
    case kOffsetNotAvailable:
    case kUnknownTopicId:
    case kInconsistentTopicId:
      return true;
    default:
      return false;
  }
}

}  // namespace millrace::kafka::wire
