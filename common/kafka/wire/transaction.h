#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "common/base/clock.h"
#include "common/kafka/types.h"
#include "common/kafka/wire/metadata.h"
#include "common/kafka/wire/outbox.h"
#include "common/kafka/wire/produce_messages.h"

namespace millrace::kafka::wire {

// A producer's dealings with coordinators: its id, and each transaction's partitions, offsets and end. It does no I/O
// and reads no clock. After it has thrown Error, only `abort` is of use.
class Transaction {
 public:
  // With an empty id there are no transactions, and it only gets a producer id.
  Transaction(std::string transactional_id, Millis transaction_timeout_ms, Millis timeout_ms);

  [[nodiscard]] const Sender& sender() const { return sender_; }
  [[nodiscard]] bool is_transactional() const { return !sender_.transactional_id.empty(); }

  void initialise() { wants_id_ = true; }
  [[nodiscard]] bool has_id() const { return sender_.producer.id >= 0; }

  // kRequestUnanswered, between transactions, if a request of the last could act on the next.
  [[nodiscard]] std::optional<Error> refusal_to_begin() const;
  // Before each batch or offset. Throws that refusal.
  void begin();
  void ignore_unanswered_requests() { heeds_unanswered_ = false; }
  [[nodiscard]] bool is_open() const { return open_; }

  void add_offsets(const std::string& group, const CommittedOffsets& offsets);

  // It ends once the outbox is empty and the offsets are written. Then `is_open` says no.
  void commit() { ending_ = EndTxn{.commits = true}; }

  // Gives up all else. No call may be in flight. Does nothing if a commit may have reached the coordinator.
  void abort();
  [[nodiscard]] bool is_ending() const { return ending_.has_value(); }

  // Appends the requests that can go now, to follow those of `outbox`. Each must get `on_answer`.
  void take_calls(const Outbox& outbox, const Metadata& metadata, Millis now, std::vector<Call>& out);
  void on_answer(const Call& call, const Answer& answer, Outbox& outbox, Millis now);

  // As the outbox's.
  void check_deadline(Millis not_before, Millis now) const;
  [[nodiscard]] std::optional<Millis> next_retry(Millis now) const;

 private:
  using CoordinatorKey = std::pair<CoordinatorKind, std::string>;

  // The attempts at one kind of request, of which one is in flight at most.
  struct Attempts {
    std::optional<Millis> since;  // Empty while none is needed.
    bool in_flight = false;
    int failures = 0;
    Millis retry_at = 0;
    std::string problem;
  };

  [[nodiscard]] CoordinatorKey coordinator_for(const Message& message) const;
  [[nodiscard]] NodeId known_coordinator(const CoordinatorKey& key) const;
  void attempt(Message message, const Metadata& metadata, Millis now, std::vector<Call>& out);
  void on_success(const Message& message, const Answer& answer, Outbox& outbox);

  Sender sender_;
  Millis transaction_timeout_ms_;
  Millis timeout_ms_;
  std::map<CoordinatorKey, NodeId> coordinators_;
  std::array<Attempts, std::variant_size_v<Message>> attempts_;
  bool wants_id_ = false;
  std::size_t brokers_ = 0;  // When it asked for its id.
  bool heeds_unanswered_ = true;
  bool unanswered_ = false;  // A request may yet arrive, and the broker would take it for a new one.

  // Of the open transaction.
  bool open_ = false;
  bool commit_sent_ = false;
  std::set<std::string> groups_;
  std::deque<TxnOffsetCommit> offsets_;
  std::optional<EndTxn> ending_;
};

}  // namespace millrace::kafka::wire
