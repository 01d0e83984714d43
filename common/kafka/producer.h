#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "common/kafka/client.h"
#include "common/kafka/sink.h"

namespace millrace::kafka {

// What librdkafka would pass over, though it leaves the broker's view of a producer in doubt.
struct Doubts {
  std::atomic<unsigned> awaited_requests = 0;    // Of transactions: a bit for each kind.
  std::atomic<bool> request_sent_again = false;  // With its first copy unanswered.
  std::atomic<bool> record_without_offset = false;
};

// The sink on librdkafka.
class Producer final : public Sink {
 public:
  Producer(const Config& config, Millis timeout_ms);
  ~Producer() override;
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;

  [[nodiscard]] Client& client() { return client_; }

  // As the other `init_transactions`, for several at once. The requests overlap.
  static void init_transactions(std::span<Producer* const> producers);

  void look_up(const std::string& topic, Millis timeout_ms) override { client_.look_up(topic, timeout_ms); }
  [[nodiscard]] TopicHandle topic(const std::string& name) override { return client_.topic(name); }
  void on_throttle(std::function<void()> notify) override { client_.on_throttle = std::move(notify); }
  void ignore_unanswered_requests() override { heeds_unanswered_ = false; }
  void init_transactions() override;
  [[nodiscard]] bool in_transaction() const override { return in_transaction_; }
  void send(const Outgoing& record) override;
  void poll() override;
  void flush() override;
  void send_offsets(const std::string& group, const CommittedOffsets& offsets) override;
  // librdkafka takes no record while it commits, so the commit ends within the call.
  void begin_commit(Wakeup& /*ended*/) override { transactional_ ? commit() : flush(); }
  [[nodiscard]] bool is_committing() override { return false; }
  void await_commit() override {}

  // Flushes, commits and waits. If this throws, the transaction may or may not have committed.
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
