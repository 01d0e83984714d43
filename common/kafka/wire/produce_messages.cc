#include "common/kafka/wire/produce_messages.h"

#include <algorithm>
#include <iterator>
#include <string_view>
#include <utility>

namespace millrace::kafka::wire {
namespace {

constexpr std::int16_t kAllReplicas = -1;
constexpr std::size_t kMaxCauseBytes = 1000;
constexpr std::size_t kMaxTopicBytes = 249;

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

// Writes the array of topics, each with its array of partitions, that most requests have.
void write_by_topic(Writer& out, const auto& items, auto topic_of, auto write_item) {
  const auto next_topic = [&](auto from) {
    return std::find_if(from, items.end(), [&](const auto& item) { return topic_of(item) != topic_of(*from); });
  };
  std::size_t topics = 0;
  for (auto at = items.begin(); at != items.end(); at = next_topic(at)) ++topics;
  out.array(topics);
  for (auto at = items.begin(); at != items.end();) {
    const auto end = next_topic(at);
    out.string(topic_of(*at));
    out.array(static_cast<std::size_t>(std::distance(at, end)));
    for (; at != end; ++at) write_item(*at);
    out.tags();
  }
}

void read_by_topic(Reader& in, Answer& answer, auto read_rest) {
  for (std::size_t topics = in.array(); topics > 0; --topics) {
    const std::string_view topic = in.string();
    if (topic.size() > kMaxTopicBytes) throw Malformed("a topic's name is too long");
    for (std::size_t partitions = in.array(); partitions > 0; --partitions) {
      PartitionAnswer& part = answer.partitions.emplace_back();
      part.partition = {std::string(topic), in.int32()};
      part.error = in.int16();
      read_rest(part);
      in.tags();
    }
    in.tags();
  }
}

class RequestWriter {
 public:
  RequestWriter(Writer& out, Version version, const Sender& sender) : out_(out), version_(version), sender_(sender) {}

  void operator()(const FindCoordinator& request) { write_find_coordinator_request(out_, request.kind, request.key); }

  void operator()(const InitProducerId& request) {
    transactional_id();
    out_.int32(static_cast<std::int32_t>(request.transaction_timeout_ms));
    if (version_ >= 3) producer({});  // It never resumes an earlier epoch.
    out_.tags();
  }

  void operator()(const Produce& request) {
    transactional_id();
    out_.int16(kAllReplicas);
    out_.int32(static_cast<std::int32_t>(request.timeout_ms));
    write_by_topic(
        out_, request.parts, [](const Produce::Part& part) { return std::string_view(part.partition.topic); },
        [this](const Produce::Part& part) {
          out_.int32(part.partition.index);
          out_.array(part.batch->size());
          out_.share(part.batch->view(), part.batch);
          out_.tags();
        });
    out_.tags();
  }

  void operator()(const AddPartitionsToTxn& request) {
    transactional_id();
    producer(sender_.producer);
    write_by_topic(
        out_, request.partitions, [](const Partition& partition) { return std::string_view(partition.topic); },
        [this](const Partition& partition) { out_.int32(partition.index); });
    out_.tags();
  }

  void operator()(const AddOffsetsToTxn& request) {
    transactional_id();
    producer(sender_.producer);
    out_.string(request.group);
    out_.tags();
  }

  void operator()(const TxnOffsetCommit& request) {
    transactional_id();
    out_.string(request.group);
    producer(sender_.producer);
    if (version_ >= 3) {  // No generation, member or instance of the group.
      out_.int32(-1);
      out_.string("");
      out_.string(std::nullopt);
    }
    write_by_topic(
        out_, request.offsets, [](const auto& entry) { return std::string_view(entry.first.topic); },
        [this](const auto& entry) {
          out_.int32(entry.first.index);
          out_.int64(entry.second.offset);
          out_.int32(-1);  // No leader epoch.
          out_.string(entry.second.metadata);
          out_.tags();
        });
    out_.tags();
  }

  void operator()(const EndTxn& request) {
    transactional_id();
    producer(sender_.producer);
    out_.boolean(request.commits);
    out_.tags();
  }

 private:
  void transactional_id() {
    out_.string(sender_.transactional_id.empty() ? NullableBytes() : sender_.transactional_id);
  }

  void producer(ProducerId producer) {
    out_.int64(producer.id);
    out_.int16(producer.epoch);
  }

  Writer& out_;
  Version version_;
  const Sender& sender_;
};

void read_produced(Reader& in, Version version, PartitionAnswer& part) {
  part.base_offset = in.int64();
  in.int64();  // The time of appending.
  in.int64();  // The log's start.
  if (version < 8) return;
  const auto note = [&part](std::string_view cause) {
    if (part.cause.empty()) part.cause = cause.substr(0, kMaxCauseBytes);
  };
  for (std::size_t records = in.array(); records > 0; --records) {
    in.int32();
    note(in.string());
    in.tags();
  }
  note(in.string());
}

}  // namespace

Api api_of(const Message& message, TransactionProtocol protocol) {
  const auto by_protocol = [protocol](Api first, Version second) {
    if (protocol == TransactionProtocol::kSecond) first.oldest = first.newest = second;
    return first;
  };
  return std::visit(Overloaded{
                        [](const FindCoordinator&) { return kFindCoordinatorApi; },
                        [](const InitProducerId&) { return Api{"InitProducerId", 22, 1, 4, 2}; },
                        [&](const Produce&) { return by_protocol({"Produce", 0, 7, 10, 9}, 12); },
                        [](const AddPartitionsToTxn&) { return Api{"AddPartitionsToTxn", 24, 1, 3, 3}; },
                        [](const AddOffsetsToTxn&) { return Api{"AddOffsetsToTxn", 25, 1, 3, 3}; },
                        [&](const TxnOffsetCommit&) { return by_protocol({"TxnOffsetCommit", 28, 2, 3, 3}, 5); },
                        [&](const EndTxn&) { return by_protocol({"EndTxn", 26, 1, 3, 3}, 5); },
                    },
                    message);
}

void write_request(Writer& out, Version version, const Sender& sender, const Message& message) {
  std::visit(RequestWriter(out, version, sender), message);
}

Answer read_answer(Reader in, Version version, const Message& message) {
  Answer answer;
  if (std::holds_alternative<FindCoordinator>(message)) {
    Coordinator found = read_find_coordinator_response(in);
    return {.error = found.error, .cause = std::move(found.cause), .coordinator = found.node};
  }
  if (std::holds_alternative<Produce>(message)) {
    read_by_topic(in, answer, [&](PartitionAnswer& part) { read_produced(in, version, part); });
    answer.throttle_ms = in.int32();
    return answer;
  }
  answer.throttle_ms = in.int32();
  if (std::holds_alternative<AddPartitionsToTxn>(message) || std::holds_alternative<TxnOffsetCommit>(message)) {
    read_by_topic(in, answer, [](PartitionAnswer& /*part*/) {});
    return answer;
  }
  answer.error = in.int16();
  if (std::holds_alternative<InitProducerId>(message) || (std::holds_alternative<EndTxn>(message) && version >= 5)) {
    answer.producer.id = in.int64();
    answer.producer.epoch = in.int16();
    if (answer.error == kNoError && (answer.producer.id < 0 || answer.producer.epoch < 0)) {
      throw Malformed("it has no producer id");
    }
  }
  return answer;
}

}  // namespace millrace::kafka::wire
