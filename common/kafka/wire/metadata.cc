#include "common/kafka/wire/metadata.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "common/base/text.h"

namespace millrace::kafka::wire {
namespace {

constexpr Version kAuthorizedOperationsSince = 8;
// Before it, a broker may tell an outdated epoch for as long as a partition is being reassigned (KAFKA-9212).
constexpr Version kReliableEpochsSince = 9;
constexpr Version kTopicIdsSince = 10;
constexpr Version kLastWithClusterOperations = 10;

Address read_address(Reader& in) {
  Address address{std::string(in.string())};
  address.port = in.int32();
  return address;
}

void skip_nodes(Reader& in) { in.raw(in.array() * sizeof(NodeId)); }

std::vector<PartitionMetadata> read_partitions(Reader& in, Version version) {
  std::vector<PartitionMetadata> partitions(in.array());
  for (std::size_t left = partitions.size(); left > 0; --left) {
    in.int16();  // An error here only says why there is no leader.
    const auto index = static_cast<std::size_t>(in.int32());
    if (index >= partitions.size()) throw Malformed("a topic's partitions are not numbered from 0");
    partitions[index].leader = in.int32();
    const std::int32_t epoch = in.int32();
    if (version >= kReliableEpochsSince) partitions[index].leader_epoch = epoch;
    skip_nodes(in);  // The replicas, those in sync, and those offline.
    skip_nodes(in);
    skip_nodes(in);
    in.tags();
  }
  return partitions;
}

void keep_newer_leaders(const TopicMetadata& known, TopicMetadata& fresh) {
  // Epochs start again in a topic that is made anew, and without ids nothing shows that.
  if (fresh.error != kNoError || fresh.id != known.id || fresh.id == Uuid{}) return;
  fresh.partitions.resize(std::max(fresh.partitions.size(), known.partitions.size()));
  for (std::size_t index = 0; index < known.partitions.size(); ++index) {
    const PartitionMetadata& before = known.partitions[index];
    if (before.leader_epoch > fresh.partitions[index].leader_epoch) fresh.partitions[index] = before;
  }
}

}  // namespace

std::string to_string(const Address& address) {
  return fmt::format("{}:{}", spec::printable(address.host), address.port);
}

PartitionMetadata Metadata::partition(std::string_view topic, int index) const {
  const auto found = topics.find(topic);
  if (found == topics.end() || static_cast<std::size_t>(index) >= found->second.partitions.size()) return {};
  return found->second.partitions[static_cast<std::size_t>(index)];
}

void write_metadata_request(Writer& out, Version version, const std::set<std::string>& topics) {
  out.array(topics.size());
  for (const std::string& topic : topics) {
    if (version >= kTopicIdsSince) out.uuid({});
    out.string(topic);
    out.tags();
  }
  out.boolean(false);  // It creates no topics, and asks for no authorized operations.
  if (version >= kAuthorizedOperationsSince && version <= kLastWithClusterOperations) out.boolean(false);
  if (version >= kAuthorizedOperationsSince) out.boolean(false);
  out.tags();
}

Metadata read_metadata_response(Reader in, Version version) {
  Metadata metadata;
  in.int32();  // The throttle time.
  for (std::size_t left = in.array(); left > 0; --left) {
    const NodeId node = in.int32();
    if (node < 0) throw Malformed("a broker has a negative id");
    metadata.brokers[node] = read_address(in);
    in.string();  // Its rack.
    in.tags();
  }
  in.string();  // The cluster's id, and its controller.
  in.int32();
  for (std::size_t left = in.array(); left > 0; --left) {
    TopicMetadata topic{.error = in.int16()};
    const std::string name(in.string());
    if (version >= kTopicIdsSince) topic.id = in.uuid();
    in.boolean();  // Whether it is internal.
    topic.partitions = read_partitions(in, version);
    if (version >= kAuthorizedOperationsSince) in.int32();
    in.tags();
    metadata.topics[name] = std::move(topic);
  }
  return metadata;
}

void merge(Metadata& known, Metadata fresh) {
  // A broker that is starting lists none.
  if (!fresh.brokers.empty()) known.brokers = std::move(fresh.brokers);
  for (auto& [name, topic] : fresh.topics) {
    TopicMetadata& kept = known.topics[name];
    keep_newer_leaders(kept, topic);
    kept = std::move(topic);
  }
}

void write_find_coordinator_request(Writer& out, CoordinatorKind kind, std::string_view key) {
  out.string(key);
  out.int8(static_cast<std::int8_t>(kind));
  out.tags();
}

Coordinator read_find_coordinator_response(Reader in) {
  in.int32();  // The throttle time.
  Coordinator found{.error = in.int16()};
  found.cause = spec::printable(in.string());
  found.node = in.int32();
  found.address = read_address(in);
  if (found.error == kNoError && found.node < 0) throw Malformed("a coordinator has a negative id");
  return found;
}

}  // namespace millrace::kafka::wire
