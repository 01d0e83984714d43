#include "common/kafka/wire/fetch_messages.h"

#include <cstddef>
#include <span>

namespace millrace::kafka::wire {
namespace {

constexpr NodeId kConsumer = -1;
constexpr std::int8_t kReadCommitted = 1;
constexpr Version kRacksSince = 11;
constexpr Version kLastEpochSince = 12;

// Writes each run of one topic's items under its name.
template <typename Item, typename PartitionOf, typename WriteItem>
void write_by_topic(Writer& out, const std::vector<Item>& items, PartitionOf partition_of, WriteItem write) {
  std::vector<std::span<const Item>> runs;
  for (std::size_t first = 0, last = 0; first < items.size(); first = last) {
    while (last < items.size() && partition_of(items[last]).topic == partition_of(items[first]).topic) ++last;
    runs.push_back(std::span(items).subspan(first, last - first));
  }
  out.array(runs.size());
  for (const std::span<const Item> run : runs) {
    out.string(partition_of(run.front()).topic);
    out.array(run.size());
    for (const Item& item : run) {
      out.int32(partition_of(item).index);
      write(item);
    }
    out.tags();
  }
}

FetchedPartition read_partition(Reader& in, Version version, std::string_view topic) {
  FetchedPartition partition{topic, in.int32(), in.int16(), in.int64(), in.int64()};
  in.int64();  // The log's start.
  for (std::size_t left = in.array(); left > 0; --left) {
    partition.aborted.push_back({in.int64(), in.int64()});
    in.tags();
  }
  if (version >= kRacksSince) partition.preferred_replica = in.int32();
  partition.batches = in.bytes();
  in.tags();
  return partition;
}

}  // namespace

void write_fetch_request(Writer& out, Version version, const FetchRequest& request) {
  out.int32(kConsumer);
  out.int32(request.wait_ms);
  out.int32(request.min_bytes);
  out.int32(request.max_bytes);
  out.int8(kReadCommitted);
  out.int32(request.session_id);
  out.int32(request.session_epoch);
  write_by_topic(
      out, request.partitions, [](const auto& each) -> const Partition& { return each.first; },
      [&](const auto& each) {
        out.int32(each.second.leader_epoch);
        out.int64(each.second.offset);
        // The last fetched epoch and the log's start are for replicas.
        if (version >= kLastEpochSince) out.int32(-1);
        out.int64(-1);
        out.int32(each.second.max_bytes);
        out.tags();
      });
  write_by_topic(
      out, request.forgotten, [](const Partition& each) -> const Partition& { return each; }, [](const Partition&) {});
  if (version >= kRacksSince) out.string(request.rack);
  out.tags();
}

FetchResponse read_fetch_response(Reader in, Version version) {
  FetchResponse response{in.int32(), in.int16(), in.int32()};
  for (std::size_t topics = in.array(); topics > 0; --topics) {
    const std::string_view topic = in.string();
    for (std::size_t left = in.array(); left > 0; --left) {
      response.partitions.push_back(read_partition(in, version, topic));
    }
    in.tags();
  }
  return response;
}

void write_epoch_end_request(Writer& out, const Partition& partition, std::int32_t leader_epoch, std::int32_t epoch) {
  out.int32(kConsumer);
  out.array(1);
  out.string(partition.topic);
  out.array(1);
  out.int32(partition.index);
  out.int32(leader_epoch);
  out.int32(epoch);
  out.tags();  // The partition's, the topic's and the request's.
  out.tags();
  out.tags();
}

EpochEnd read_epoch_end_response(Reader in) {
  in.int32();  // The throttle time.
  if (in.array() != 1) throw Malformed("it is not about one topic");
  in.string();
  if (in.array() != 1) throw Malformed("it is not about one partition");
  EpochEnd end{.error = in.int16()};
  in.int32();
  end.epoch = in.int32();
  end.offset = in.int64();
  return end;
}

}  // namespace millrace::kafka::wire
