#include "common/kafka/producer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "common/kafka/broker_monitor.h"

namespace millrace::kafka {
namespace {

constexpr int kAbortTimeoutMs = 1000;
// librdkafka retries a failed initialisation after 500 ms; calling again restarts it at once.
constexpr int kInitAttemptMs = 25;
// The broker stores a request's offsets as one batch, which may not pass 1 MiB.
constexpr std::size_t kOffsetsPerRequestBytes = std::size_t{256} << 10U;
constexpr std::size_t kOffsetOverheadBytes = 64;

// librdkafka tells null from empty by the pointer, and an empty view may have none.
const char* data_of(NullableBytes bytes) {
  if (!bytes) return nullptr;
  return bytes->empty() ? "" : bytes->data();
}

std::size_t size_of(NullableBytes bytes) { return bytes ? bytes->size() : 0; }

Owned<rd_kafka_headers_t, rd_kafka_headers_destroy> to_headers(std::span<const HeaderView> headers) {
  if (headers.empty()) return nullptr;
  Owned<rd_kafka_headers_t, rd_kafka_headers_destroy> list(rd_kafka_headers_new(headers.size()));
  for (const HeaderView& header : headers) {
    rd_kafka_header_add(list.get(), data_of(header.name), std::ssize(header.name), data_of(header.value),
                        static_cast<ssize_t>(size_of(header.value)));
  }
  return list;
}

// On one of librdkafka's threads. A partition's records are acknowledged in order.
rd_kafka_resp_err_t note_end_offset(rd_kafka_t* /*handle*/, rd_kafka_message_t* message, void* doubts) {
  if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) return RD_KAFKA_RESP_ERR_NO_ERROR;
  if (message->offset < 0) {
    static_cast<Doubts*>(doubts)->record_without_offset = true;
  } else if (message->_private != nullptr) {
    const std::atomic_ref end_offset(*static_cast<std::int64_t*>(message->_private));
    if (message->offset >= end_offset.load(std::memory_order_relaxed)) {
      end_offset.store(message->offset + 1, std::memory_order_relaxed);
    }
  }
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

// A bit for each of AddPartitionsToTxn, AddOffsetsToTxn, EndTxn and TxnOffsetCommit, of which librdkafka has one each
// in flight at most. A late Produce is known by its sequence numbers.
unsigned request_bit(std::int16_t api_key) {
  return api_key == 24 || api_key == 25 || api_key == 26 || api_key == 28 ? 1U << static_cast<unsigned>(api_key) : 0;
}

rd_kafka_resp_err_t note_request(rd_kafka_t*, int, const char*, std::int32_t, std::int16_t api_key, std::int16_t,
                                 std::int32_t, std::size_t, void* opaque) {
  auto& doubts = *static_cast<Doubts*>(opaque);
  const unsigned bit = request_bit(api_key);
  if ((doubts.awaited_requests.fetch_or(bit) & bit) != 0) doubts.request_sent_again = true;
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

// Called twice for most answers. `failure` is the connection's: an answer that holds an error is an answer all the
// same.
rd_kafka_resp_err_t note_answer(rd_kafka_t*, int, const char*, std::int32_t, std::int16_t api_key, std::int16_t,
                                std::int32_t, std::size_t, std::int64_t, rd_kafka_resp_err_t failure, void* doubts) {
  if (failure == RD_KAFKA_RESP_ERR_NO_ERROR) static_cast<Doubts*>(doubts)->awaited_requests &= ~request_bit(api_key);
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

// librdkafka takes a timestamp of 0 to mean now, and has no call to set one. So such a record is given 1, which is
// corrected as it is queued, on the sender's thread. This is how librdkafka's record begins; a test checks that.
struct QueuedRecord {
  rd_kafka_message_t message;
  std::array<void*, 2> links;
  int flags;
  rd_kafka_timestamp_type_t timestamp_type;
  std::int64_t timestamp;
};
thread_local bool sending_timestamp_zero = false;  // NOLINT(*-avoid-non-const-global-variables)

rd_kafka_resp_err_t restore_timestamp_zero(rd_kafka_t* /*handle*/, rd_kafka_message_t* message, void* /*unused*/) {
  if (!sending_timestamp_zero) return RD_KAFKA_RESP_ERR_NO_ERROR;
  auto* record = static_cast<QueuedRecord*>(static_cast<void*>(message));  // NOLINT(bugprone-casting-through-void)
  if (record->timestamp_type == RD_KAFKA_TIMESTAMP_CREATE_TIME && record->timestamp == 1) record->timestamp = 0;
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

rd_kafka_resp_err_t intercept(rd_kafka_t* handle, const rd_kafka_conf_t*, void* doubts, char*, std::size_t) {
  rd_kafka_interceptor_add_on_request_sent(handle, "millrace", note_request, doubts);
  rd_kafka_interceptor_add_on_response_received(handle, "millrace", note_answer, doubts);
  rd_kafka_interceptor_add_on_send(handle, "millrace", restore_timestamp_zero, nullptr);
  return rd_kafka_interceptor_add_on_acknowledgement(handle, "millrace", note_end_offset, doubts);
}

// Passing every delivered record back to the sender's thread would cost a tenth of a worker's time.
Config reporting_only_failures(Config config) {
  config["delivery.report.only.error"] = "true";
  return config;
}

}  // namespace

Producer::Producer(const Config& config, Millis timeout_ms)
    : client_(RD_KAFKA_PRODUCER, reporting_only_failures(config),
              [this](rd_kafka_conf_t* conf) {
                rd_kafka_conf_set_throttle_cb(conf, on_throttled);
                rd_kafka_conf_set_dr_msg_cb(conf, on_failure);
                rd_kafka_conf_interceptor_add_on_new(conf, "millrace", intercept, &doubts_);
              }),
      timeout_ms_(timeout_ms),
      transactional_(config.contains("transactional.id")) {}

Producer::~Producer() {
  if (in_transaction_) const ErrorHandle ignored(rd_kafka_abort_transaction(client_.handle(), kAbortTimeoutMs));
}

void Producer::init_transactions(std::span<Producer* const> producers) {
  const Millis started = steady_clock_ms();
  std::vector<Producer*> waiting(producers.begin(), producers.end());
  while (!waiting.empty()) {
    std::erase_if(waiting, [&](Producer* producer) {
      ErrorHandle error(rd_kafka_init_transactions(producer->client_.handle(), kInitAttemptMs));
      const bool again =
          error && rd_kafka_error_is_retriable(error.get()) != 0 && steady_clock_ms() - started < producer->timeout_ms_;
      if (!again) producer->check_transaction(error.release(), "initialise a transactional id");
      return !again;
    });
  }
}

void Producer::init_transactions() { init_transactions(std::array{this}); }

void Producer::begin() {
  if (in_transaction_ || !transactional_) return;
  if ((doubts_.request_sent_again || doubts_.awaited_requests != 0) && heeds_unanswered_) {
    throw Error(kRequestUnanswered, "begin a transaction",
                "a request of the last one had to be sent again, and its first copy must not reach this one");
  }
  check_transaction(rd_kafka_begin_transaction(client_.handle()), "begin a transaction");
  in_transaction_ = true;
}

void Producer::send(const Outgoing& record) {
  begin();
  auto* const topic = static_cast<rd_kafka_topic_t*>(record.topic);
  auto headers = to_headers(record.headers);
  sending_timestamp_zero = record.timestamp == 0;
  const Millis timestamp = record.timestamp < 0 ? 0 : std::max<Millis>(record.timestamp, 1);
  std::optional<Millis> deadline;
  for (;;) {
    const rd_kafka_resp_err_t code = rd_kafka_producev(
        client_.handle(), RD_KAFKA_VTYPE_RKT, topic, RD_KAFKA_VTYPE_PARTITION, record.partition, RD_KAFKA_VTYPE_KEY,
        data_of(record.key), size_of(record.key), RD_KAFKA_VTYPE_VALUE, data_of(record.value), size_of(record.value),
        RD_KAFKA_VTYPE_MSGFLAGS, RD_KAFKA_MSG_F_COPY, RD_KAFKA_VTYPE_TIMESTAMP, timestamp, RD_KAFKA_VTYPE_OPAQUE,
        record.end_offset, RD_KAFKA_VTYPE_HEADERS, headers.get(), RD_KAFKA_VTYPE_END);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) break;
    if (!deadline) deadline = steady_clock_ms() + timeout_ms_;
    // Flushing, unlike polling, ends the lingering of batches that can grow no more.
    std::ignore = rd_kafka_flush(client_.handle(), code == RD_KAFKA_RESP_ERR__QUEUE_FULL ? 1 : 0);
    check_deliveries();
    if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL || steady_clock_ms() > *deadline) {
      throw Error(code, fmt::format("write to topic {}", rd_kafka_topic_name(topic)));
    }
  }
  std::ignore = headers.release();  // The record has taken them.
}

void Producer::poll() {
  rd_kafka_poll(client_.handle(), 0);
  check_deliveries();
}

// No report wakes librdkafka's flush, which would look again only every 10 ms.
void Producer::flush() {
  const Millis started = steady_clock_ms();
  rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__TIMED_OUT;
  for (Millis now = started;
       code == RD_KAFKA_RESP_ERR__TIMED_OUT && now <= std::max(started, client_.throttled_until) + timeout_ms_;
       now = steady_clock_ms()) {
    code = rd_kafka_flush(client_.handle(), static_cast<int>(1 + ((now - started) / 8)));
    check_deliveries();
  }
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) throw client_.error(code, "deliver records");
  // librdkafka takes a failed batch for written once the next one is. But a broker that does not know the producer yet
  // takes any sequence number, so the first may be missing.
  if (doubts_.record_without_offset) {
    throw Error(kRequestUnanswered, "deliver records", "the broker never confirmed some of them");
  }
}

void Producer::send_offsets(const std::string& group, const CommittedOffsets& offsets) {
  begin();
  const Owned<rd_kafka_consumer_group_metadata_t, rd_kafka_consumer_group_metadata_destroy> metadata(
      rd_kafka_consumer_group_metadata_new(group.c_str()));
  const BrokerMonitor::CoordinatorWait waiting(client_);
  for (auto next = offsets.begin(); next != offsets.end();) {
    const PartitionList list(rd_kafka_topic_partition_list_new(1));
    for (std::size_t bytes = 0; next != offsets.end() && bytes < kOffsetsPerRequestBytes; ++next) {
      const auto& [partition, committed] = *next;
      auto* entry = rd_kafka_topic_partition_list_add(list.get(), partition.topic.c_str(), partition.index);
      entry->offset = committed.offset;
      entry->metadata = strdup(committed.metadata.c_str());  // The list frees it.
      entry->metadata_size = std::strlen(committed.metadata.c_str());
      bytes += kOffsetOverheadBytes + group.size() + partition.topic.size() + committed.metadata.size();
    }
    check_transaction(rd_kafka_send_offsets_to_transaction(client_.handle(), list.get(), metadata.get(),
                                                           static_cast<int>(timeout_ms_)),
                      "add offsets to a transaction");
  }
}

void Producer::commit() {
  flush();
  check_transaction(rd_kafka_commit_transaction(client_.handle(), static_cast<int>(timeout_ms_)),
                    "commit a transaction");
  in_transaction_ = false;
}

void Producer::check_deliveries() const {
  if (!client_.first_failure) return;
  const ErrorCode code = client_.first_failure->code();
  // Records are dropped after the producer or its transaction has failed, and only that failure says why.
  if (code == RD_KAFKA_RESP_ERR__PURGE_QUEUE || code == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT) {
    std::array<char, 512> text{};
    const rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(client_.handle(), text.data(), text.size());
    if (fatal != RD_KAFKA_RESP_ERR_NO_ERROR) throw Error(fatal, "write records", text.data());
    // Within a transaction this changes nothing, and returns that transaction's error.
    const ErrorHandle cause(in_transaction_ ? rd_kafka_begin_transaction(client_.handle()) : nullptr);
    if (cause && rd_kafka_error_txn_requires_abort(cause.get()) != 0) {
      throw Error(rd_kafka_error_code(cause.get()), "write records", rd_kafka_error_string(cause.get()));
    }
  }
  throw Error(*client_.first_failure);
}

void Producer::check_transaction(rd_kafka_error_t* result, std::string_view doing) {
  const ErrorHandle error(result);
  if (!error) return;
  // A refused record fails its transaction, and says more about why.
  poll();
  throw client_.error(rd_kafka_error_code(result), doing, rd_kafka_error_string(result));
}

void Producer::on_throttled(rd_kafka_t* /*handle*/, const char* /*broker*/, std::int32_t /*id*/, int delay_ms,
                            void* client) {
  if (delay_ms <= 0) return;
  auto& self = *static_cast<Deliveries*>(static_cast<Client*>(client));
  self.throttled_until = std::max(self.throttled_until, steady_clock_ms() + delay_ms);
  if (self.on_throttle) self.on_throttle();
}

void Producer::on_failure(rd_kafka_t* /*handle*/, const rd_kafka_message_t* message, void* client) {
  if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) return;
  auto& failure = static_cast<Deliveries*>(static_cast<Client*>(client))->first_failure;
  // The other records of a refused batch say only that they are not to blame.
  if (failure && (failure->code() != RD_KAFKA_RESP_ERR__INVALID_DIFFERENT_RECORD || message->err == failure->code())) {
    return;
  }
  // rd_kafka_message_errstr is for consumers: here it would give the record's value.
  const char* said = rd_kafka_message_produce_errstr(message);
  failure.emplace(message->err,
                  fmt::format("write to topic {} partition {}", rd_kafka_topic_name(message->rkt), message->partition),
                  said != nullptr ? said : "");
}

}  // namespace millrace::kafka
