#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "common/kafka/client.h"

namespace millrace::kafka {

struct Outgoing {
  rd_kafka_topic_t* topic = nullptr;  // Of the producer that sends it.
  int partition = 0;
  NullableBytes key;
  NullableBytes value;
  Millis timestamp = -1;  // Negative for now.
  std::span<const HeaderView> headers;
  // If set, it is raised past the record's offset once the broker has it. Read it only after a flush or commit.
  std::int64_t* end_offset = nullptr;
};

// Thrown in place of beginning a transaction, once a request of an earlier one has had no answer. That request may yet
// arrive, and the broker could not tell it from one of the next transaction (KIP-890).
inline constexpr rd_kafka_resp_err_t kRequestUnanswered = RD_KAFKA_RESP_ERR__OUTDATED;

// What librdkafka would pass over, though it leaves the broker's view of a producer in doubt.
struct Doubts {
  std::atomic<unsigned> awaited_requests = 0;    // Of transactions: a bit for each kind.
  std::atomic<bool> request_sent_again = false;  // With its first copy unanswered.
  std::atomic<bool> record_without_offset = false;
};

// A producer for one thread; transactional if its settings have a `transactional.id`. Calls block for at most
// `timeout_ms`, and a flush also for as long as a quota holds it up. After one has thrown Error the producer is fit
// only to be destroyed: recovering would initialise its transactional id again, and so could undo a fence.
class Producer {
 public:
  Producer(const Config& config, Millis timeout_ms);
  ~Producer();  // Tries briefly to abort an open transaction, so that readers need not wait for its time-out.
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;

  [[nodiscard]] Client& client() { return client_; }
  [[nodiscard]] bool in_transaction() const { return in_transaction_; }

  // `notify` is called from within this producer's calls, when a quota has delayed it.
  void on_throttle(std::function<void()> notify) { client_.on_throttle = std::move(notify); }

  // For tests that show the harm of a late request.
  void ignore_unanswered_requests() { heeds_unanswered_ = false; }

  // Fences every earlier producer with these ids, and settles their transactions. The requests overlap.
  static void init_transactions(std::span<Producer* const> producers);

  // Copies the record. Begins a transaction if none is open, and waits while the queue is full.
  void send(const Outgoing& record);

  // Throws if the broker has refused a record. A producer that is never flushed must call this now and then.
  void poll();

  // Returns once the broker has every record.
  void flush();

  // With no generation, so that the group's rebalances do not abort the transaction.
  void send_offsets(const std::string& group, const CommittedOffsets& offsets);

  // If this throws, the transaction may or may not have committed.
  void commit();

 private:
  void begin();
  void check_deliveries() const;
  void check_transaction(rd_kafka_error_t* result, std::string_view doing);
  static void on_failure(rd_kafka_t* handle, const rd_kafka_message_t* message, void* client);
  static void on_throttled(rd_kafka_t* handle, const char* broker, std::int32_t id, int delay_ms, void* client);

  // Callbacks are given the client, so what they note is kept there.
  struct Deliveries : Client {
    using Client::Client;
    std::optional<Error> first_failure;
    std::function<void()> on_throttle;
    Millis throttled_until = 0;  // On the steady clock.
  };

  Doubts doubts_;  // Before the client, whose threads write to it.
  Deliveries client_;
  Millis timeout_ms_;
  bool transactional_;
  bool in_transaction_ = false;
  bool heeds_unanswered_ = true;
};

}  // namespace millrace::kafka
