#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/kafka/types.h"
#include "common/kafka/wire/protocol.h"

// Fetch, under read_committed, and OffsetForLeaderEpoch. The readers throw Malformed, and give views into the response.
namespace millrace::kafka::wire {

// Later versions name topics by id. Readers here go by name, as librdkafka's do.
inline constexpr Api kFetchApi{"Fetch", 1, 10, 12, 12};
inline constexpr Api kEpochEndApi{"OffsetForLeaderEpoch", 23, 3, 4, 4};

struct FetchPosition {
  std::int64_t offset = 0;
  std::int32_t leader_epoch = -1;  // A broker that knows another refuses the fetch.
  std::int32_t max_bytes = 0;
  bool operator==(const FetchPosition&) const = default;
};

struct FetchRequest {
  static constexpr std::int32_t kNoSession = -1;

  std::int32_t wait_ms = 0;
  std::int32_t min_bytes = 1;
  std::int32_t max_bytes = 0;
  std::int32_t session_id = 0;
  std::int32_t session_epoch = kNoSession;
  // The broker fills its response in this order, and sends the first batch whole however large it is.
  std::vector<std::pair<Partition, FetchPosition>> partitions;
  std::vector<Partition> forgotten;
  std::string rack;
};

void write_fetch_request(Writer& out, Version version, const FetchRequest& request);

struct AbortedTransaction {
  std::int64_t producer_id = 0;
  std::int64_t first_offset = 0;
};

struct FetchedPartition {
  std::string_view topic;
  int index = 0;
  ErrorCode error = kNoError;
  std::int64_t high_watermark = -1;
  std::int64_t stable_end = -1;
  std::vector<AbortedTransaction> aborted;
  NodeId preferred_replica = -1;
  std::string_view batches;
};

struct FetchResponse {
  std::int32_t throttle_ms = 0;
  ErrorCode error = kNoError;
  std::int32_t session_id = 0;
  std::vector<FetchedPartition> partitions;
};

FetchResponse read_fetch_response(Reader in, Version version);

// Asks where `epoch` ends in the log of the partition's leader, whose own epoch is `leader_epoch`.
void write_epoch_end_request(Writer& out, const Partition& partition, std::int32_t leader_epoch, std::int32_t epoch);

struct EpochEnd {
  ErrorCode error = kNoError;
  std::int32_t epoch = -1;   // The latest up to the one that was asked for.
  std::int64_t offset = -1;  // Negative if the broker cannot tell.
};

EpochEnd read_epoch_end_response(Reader in);

}  // namespace millrace::kafka::wire
