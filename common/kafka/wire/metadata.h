#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/kafka/wire/protocol.h"

// Metadata and FindCoordinator: where things are in the cluster. The readers throw Malformed.
namespace millrace::kafka::wire {

inline constexpr Api kMetadataApi{"Metadata", 3, 7, 12, 9};
inline constexpr Api kFindCoordinatorApi{"FindCoordinator", 10, 1, 3, 3};

struct Address {
  std::string host;
  int port = 0;
  bool operator==(const Address&) const = default;
};

// As host:port.
std::string to_string(const Address& address);

struct PartitionMetadata {
  NodeId leader = -1;              // Negative while it has none.
  std::int32_t leader_epoch = -1;  // Negative from a broker before Kafka 2.4.
};

struct TopicMetadata {
  ErrorCode error = kNoError;
  Uuid id{};                                  // Zeros from a broker before Kafka 2.8.
  std::vector<PartitionMetadata> partitions;  // By index.
};

struct Metadata {
  std::map<NodeId, Address> brokers;
  std::map<std::string, TopicMetadata, std::less<>> topics;

  // Without a leader, if the topic or the partition is not known.
  [[nodiscard]] PartitionMetadata partition(std::string_view topic, int index) const;
};

void write_metadata_request(Writer& out, Version version, const std::set<std::string>& topics);
Metadata read_metadata_response(Reader in, Version version);

// Brokers learn of changes at different times, so a partition keeps its leader unless `fresh` has as new an epoch.
void merge(Metadata& known, Metadata fresh);

enum class CoordinatorKind : std::uint8_t { kGroup = 0, kTransaction = 1 };

struct Coordinator {
  ErrorCode error = kNoError;
  std::string cause;
  NodeId node = -1;
  Address address;
};

void write_find_coordinator_request(Writer& out, CoordinatorKind kind, std::string_view key);
Coordinator read_find_coordinator_response(Reader in);

}  // namespace millrace::kafka::wire
