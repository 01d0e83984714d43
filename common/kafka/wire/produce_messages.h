#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "common/base/clock.h"
#include "common/kafka/types.h"
#include "common/kafka/wire/batch_builder.h"
#include "common/kafka/wire/byte_buffer.h"
#include "common/kafka/wire/metadata.h"
#include "common/kafka/wire/protocol.h"

// What a producer asks of the brokers, and what they answer, as values.
namespace millrace::kafka::wire {

// A broker tells by a request's version which one its sender speaks. In the second (KIP-890), a partition joins a
// transaction with its first write, and every transaction has an epoch of its own.
enum class TransactionProtocol : std::uint8_t { kFirst, kSecond };

// Who sends a request.
struct Sender {
  std::string transactional_id;  // Empty for a producer that is only idempotent.
  ProducerId producer;
  TransactionProtocol protocol = TransactionProtocol::kFirst;
};

struct FindCoordinator {
  CoordinatorKind kind = CoordinatorKind::kTransaction;
  std::string key;
};

struct InitProducerId {
  Millis transaction_timeout_ms = 0;
};

struct Produce {
  struct Part {
    Partition partition;
    std::shared_ptr<const ByteBuffer> batch;
  };
  std::vector<Part> parts;  // One for each partition at most, with those of a topic together.
  Millis timeout_ms = 0;
};

struct AddPartitionsToTxn {
  std::vector<Partition> partitions;  // With those of a topic together.
};

struct AddOffsetsToTxn {
  std::string group;
};

struct TxnOffsetCommit {
  std::string group;
  CommittedOffsets offsets;
};

struct EndTxn {
  bool commits = true;
};

using Message = std::variant<FindCoordinator, InitProducerId, Produce, AddPartitionsToTxn, AddOffsetsToTxn,
                             TxnOffsetCommit, EndTxn>;

struct PartitionAnswer {
  Partition partition;
  ErrorCode error = kNoError;
  std::int64_t base_offset = -1;
  std::string cause;  // The broker's words about the first record at fault, or else about the batch.
};

// Each kind of request fills in the fields that it has.
struct Answer {
  ErrorCode error = kNoError;  // Of the whole request. A negative one says why there was no response.
  std::string cause;
  bool may_arrive = false;  // There was no response, and the broker may have got the request or may yet get it.
  Millis throttle_ms = 0;
  std::vector<PartitionAnswer> partitions;
  NodeId coordinator = -1;
  ProducerId producer;
  TransactionProtocol offered = TransactionProtocol::kFirst;  // The newest that the cluster speaks.
};

// The versions that `message` may be sent in.
Api api_of(const Message& message, TransactionProtocol protocol);

void write_request(Writer& out, Version version, const Sender& sender, const Message& message);

// Throws Malformed.
Answer read_answer(Reader in, Version version, const Message& message);

}  // namespace millrace::kafka::wire
