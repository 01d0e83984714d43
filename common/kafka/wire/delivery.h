#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/base/clock.h"
#include "common/kafka/types.h"
#include "common/kafka/wire/metadata.h"
#include "common/kafka/wire/outbox.h"
#include "common/kafka/wire/produce_messages.h"
#include "common/kafka/wire/transaction.h"

namespace millrace::kafka::wire {

struct DeliverySettings {
  std::string transactional_id;  // Empty for none.
  Millis transaction_timeout_ms = 60'000;
  Millis timeout_ms = 30'000;  // For each batch and each request, with all its attempts.
};

// All that a sink decides once its batches are closed. Orders, answers and the time go in, and requests come out.
class Delivery {
 public:
  struct Offsets {
    std::string group;
    CommittedOffsets offsets;
  };
  // What a sink waits for. There is one at a time. Without a transactional id, a commit is a flush.
  enum class Goal : std::uint8_t { kInitialise, kFlush, kCommit };
  using Order = std::variant<OutgoingBatch, Offsets, Goal>;

  explicit Delivery(const DeliverySettings& settings);

  void ignore_unanswered_requests() { transaction_.ignore_unanswered_requests(); }

  // Orders are carried out in turn. Those that follow a transaction's commit wait until it has succeeded. A partition's
  // offset may be given only once in a transaction, since a late request could put the first value back.
  void add(Order order) { orders_.push_back(std::move(order)); }

  // Drops all work, also after a failure, and aborts the open transaction if that is safe.
  void close();
  [[nodiscard]] bool is_closed() const { return stage_ == Stage::kClosed; }

  // Call after every other call, after new metadata, and at `next_step`. Each request must get `on_answer`. Those to
  // one broker must go on one connection in this order: a broker that checks two requests of a transaction at once
  // fails one with NOT_ENOUGH_REPLICAS.
  [[nodiscard]] std::vector<Call> step(const Metadata& metadata, Millis now);
  void on_answer(const Call& call, const Answer& answer, Millis now);
  // Empty while there is no work.
  [[nodiscard]] std::optional<Millis> next_step(Millis now) const;

  // Only the first counts. From then on nothing is sent but an abort, and no goal is reached.
  void fail(const Error& error);
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }

  // The failure that the next transaction would meet.
  [[nodiscard]] std::optional<Error> refusal_to_begin() const { return transaction_.refusal_to_begin(); }

  [[nodiscard]] const Sender& sender() const { return transaction_.sender(); }
  [[nodiscard]] std::uint64_t goals_reached() const { return goals_reached_; }
  [[nodiscard]] std::size_t take_freed_bytes() { return outbox_.take_freed_bytes(); }
  [[nodiscard]] bool take_wish_for_metadata() { return outbox_.take_wish_for_metadata(); }

 private:
  enum class Stage : std::uint8_t { kWorking, kFailed, kDraining, kAborting, kClosed };

  void take_orders(Millis now);
  [[nodiscard]] bool is_reached(Goal goal) const;
  void work(const Metadata& metadata, Millis now, std::vector<Call>& calls);
  void wind_up(const Metadata& metadata, Millis now, std::vector<Call>& calls);

  Outbox outbox_;
  Transaction transaction_;
  std::deque<Order> orders_;
  std::optional<Goal> goal_;
  std::uint64_t batches_before_goal_ = 0;
  std::uint64_t goals_reached_ = 0;
  std::size_t calls_in_flight_ = 0;
  Millis throttled_until_ = 0;
  bool write_may_arrive_ = false;  // In the open transaction.
  Stage stage_ = Stage::kWorking;
  std::optional<Error> failure_;
};

}  // namespace millrace::kafka::wire
