#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/base/clock.h"
#include "common/kafka/types.h"
#include "common/kafka/wire/byte_buffer.h"
#include "common/kafka/wire/metadata.h"
#include "common/kafka/wire/produce_messages.h"

namespace millrace::kafka::wire {

// Where to note how far a partition reaches once the broker has a batch's first `records`.
struct EndOffset {
  std::int64_t* target = nullptr;
  std::int32_t records = 0;
};

struct OutgoingBatch {
  Partition partition;
  ByteBuffer bytes;  // Not stamped yet.
  std::int32_t records = 0;
  std::vector<EndOffset> ends;
};

// A request, and the broker that it is for.
struct Call {
  NodeId node = -1;  // Negative for FindCoordinator, which any broker answers.
  Message message;
};

// The batches that no broker has confirmed yet. It numbers them, groups them into requests, and repeats them until each
// is in its partition once and in order. It does no I/O and reads no clock. Once it has thrown Error it is of no use.
class Outbox {
 public:
  // A broker remembers a producer's last five batches of a partition, and only those can be repeated safely.
  static constexpr std::size_t kMaxInFlight = 5;
  // Unless one batch is larger.
  static constexpr std::size_t kMaxRequestBytes = std::size_t{1} << 20U;

  explicit Outbox(Millis timeout_ms) : timeout_ms_(timeout_ms) {}

  void add(OutgoingBatch batch, Millis now);

  // How many batches have been added, and how many of the first of them are all confirmed.
  [[nodiscard]] std::uint64_t added() const { return added_; }
  [[nodiscard]] std::uint64_t confirmed() const { return unconfirmed_.empty() ? added_ : *unconfirmed_.begin(); }
  // The memory of the batches that have been confirmed since the last call.
  [[nodiscard]] std::size_t take_freed_bytes() { return std::exchange(freed_bytes_, 0); }

  // The partitions that have batches and are not known to be in the transaction. Under the first protocol they wait for
  // `join`.
  [[nodiscard]] std::vector<Partition> outsiders() const;
  void join(std::span<const Partition> partitions);
  // Whether each of those has its first batch on the way to `node`, so that a later request to it comes after them all.
  [[nodiscard]] bool outsiders_are_sent_to(NodeId node) const;

  // Between transactions, when it is empty. A new epoch's sequences start at 0.
  void next_transaction(ProducerId before, ProducerId after);

  // Appends the requests that can go now. Each must get `on_answer`, and those to one broker in order.
  void take_calls(const Sender& sender, const Metadata& metadata, Millis now, std::vector<Call>& out);
  void on_answer(const Call& call, const Answer& answer, Millis now);

  // Throws if a batch has waited for the time-out, counted from `not_before` at the earliest.
  void check_deadline(Millis not_before, Millis now) const;

  // When `take_calls` has more without an answer.
  [[nodiscard]] std::optional<Millis> next_retry(Millis now) const;
  [[nodiscard]] bool take_wish_for_metadata() { return std::exchange(wants_metadata_, false); }

 private:
  enum class Stage : std::uint8_t { kNew, kInFlight, kFailed, kWritten };

  struct Entry {
    std::shared_ptr<ByteBuffer> bytes;
    std::int32_t records = 0;
    std::vector<EndOffset> ends;
    std::uint64_t number = 0;
    Millis since = 0;
    Stage stage = Stage::kNew;
  };

  struct Queue {
    std::deque<Entry> entries;  // The first is never kWritten.
    std::int32_t next_sequence = 0;
    bool joined = false;
    int in_flight = 0;
    NodeId node = -1;  // Of those in flight.
    std::optional<Millis> written_at;
    int failures = 0;
    Millis retry_at = 0;
    std::string problem;  // The last failure.
  };
  using Queues = std::map<Partition, Queue>;

  [[nodiscard]] NodeId find_leader(const Partition& partition, Queue& queue, const Metadata& metadata);
  [[nodiscard]] static Entry* next_to_send(Queue& queue, NodeId leader, Millis now);
  void settle(const Produce::Part& part, const PartitionAnswer& answer, Millis now);
  void confirm(Queue& queue, Entry& entry, const PartitionAnswer& answer, Millis now);

  Millis timeout_ms_;
  Queues queues_;
  std::map<NodeId, std::size_t> requests_in_flight_;
  std::set<std::uint64_t> unconfirmed_;
  std::uint64_t added_ = 0;
  std::size_t freed_bytes_ = 0;
  bool wants_metadata_ = false;
};

}  // namespace millrace::kafka::wire
