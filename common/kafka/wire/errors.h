#pragma once

#include <string_view>

#include "common/kafka/types.h"

// The codes that the built-in client tells apart, beside those of common/kafka/types.h. It fails with the same codes as
// librdkafka, so that callers need not know which client they have.
namespace millrace::kafka::wire {

// The protocol's.
inline constexpr ErrorCode kNoError = 0;
inline constexpr ErrorCode kBrokerOffsetOutOfRange = 1;
inline constexpr ErrorCode kCorruptMessage = 2;
inline constexpr ErrorCode kUnknownTopicOrPartition = 3;
inline constexpr ErrorCode kNotLeaderOrFollower = 6;
inline constexpr ErrorCode kRequestTimedOut = 7;
inline constexpr ErrorCode kReplicaNotAvailable = 9;
inline constexpr ErrorCode kUnsupportedSaslMechanism = 33;
inline constexpr ErrorCode kUnsupportedVersion = 35;
inline constexpr ErrorCode kStorageError = 56;
inline constexpr ErrorCode kFetchSessionNotFound = 70;
inline constexpr ErrorCode kInvalidFetchSessionEpoch = 71;
inline constexpr ErrorCode kFencedLeaderEpoch = 74;
inline constexpr ErrorCode kUnknownLeaderEpoch = 75;
inline constexpr ErrorCode kOffsetNotAvailable = 78;
inline constexpr ErrorCode kUnknownTopicId = 100;
inline constexpr ErrorCode kInconsistentTopicId = 103;
inline constexpr ErrorCode kFetchSessionTopicIdError = 106;

// The client's own.
inline constexpr ErrorCode kBadMessage = -199;
inline constexpr ErrorCode kTransport = -195;
inline constexpr ErrorCode kAuthentication = -169;
// The broker is too old for the built-in client. librdkafka can take over, and has no such code.
inline constexpr ErrorCode kTooOld = -1000;

// Bytes from a broker do not follow the protocol.
class Malformed : public Error {
 public:
  explicit Malformed(std::string_view what) : Error(kBadMessage, "read a broker's response", what) {}
};

}  // namespace millrace::kafka::wire
