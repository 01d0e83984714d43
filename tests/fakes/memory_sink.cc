#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tests/fakes/memory_clients.h"

namespace millrace::fakes {
namespace {

using kafka::ErrorCode;
using kafka::Partition;

constexpr Millis kRetryBackoffMs = 10;

class MemorySink final : public kafka::Sink {
 public:
  MemorySink(MemoryBroker& broker, VirtualTime& time, Network& network, const kafka::Config& config, Millis timeout_ms)
      : broker_(broker), time_(time), network_(network), timeout_ms_(timeout_ms) {
    if (!config.contains("transactional.id")) {
      producer_.id = broker_.new_plain_producer();
      return;
    }
    transactional_id_ = config.at("transactional.id");
    transaction_timeout_ms_ = std::stoll(config.at("transaction.timeout.ms"));
  }
  ~MemorySink() override {
    if (!added_.empty() && !ending_ && !network_.is_down()) broker_.end_transaction(producer_, false);
  }
  MemorySink(const MemorySink&) = delete;
  MemorySink& operator=(const MemorySink&) = delete;

  void look_up(const std::string& /*topic*/, Millis /*timeout_ms*/) override {}
  kafka::TopicHandle topic(const std::string& name) override { return &(topics_[name] = name); }
  void on_throttle(std::function<void()> /*notify*/) override {}
  void ignore_unanswered_requests() override { heeds_unanswered_ = false; }
  [[nodiscard]] bool in_transaction() const override { return in_transaction_; }

  void init_transactions() override {
    std::optional<ProducerId> given;
    while (!(given = broker_.init_producer(transactional_id_, transaction_timeout_ms_))) time_.run_for(kRetryBackoffMs);
    producer_ = *given;
  }

  void send(const kafka::Outgoing& record) override {
    begin();
    Batch& batch = unsent_[{*static_cast<const std::string*>(record.topic), record.partition}];
    StoredRecord& stored = batch.records.emplace_back(
        StoredRecord{std::optional<std::string>(record.key), std::optional<std::string>(record.value),
                     record.timestamp < 0 ? time_.wall_ms() : record.timestamp});
    for (const HeaderView& header : record.headers) stored.headers.emplace_back(header.name, header.value);
    batch.end_offsets.push_back(record.end_offset);
  }

  void poll() override {
    if (!unsent_.empty() && network_.ends_linger()) flush();
  }

  void flush() override {
    std::set<Partition> partitions;
    for (const auto& [partition, batch] : unsent_) partitions.insert(partition);
    add(Request::kAddPartitionsToTxn, std::move(partitions));
    for (auto& [partition, batch] : std::exchange(unsent_, {})) produce(partition, batch);
  }

  void send_offsets(const std::string& /*group*/, const kafka::CommittedOffsets& offsets) override {
    begin();
    poll();
    add(Request::kAddOffsetsToTxn, {kOffsetsPartition});
    call(Request::kTxnOffsetCommit,
         [&broker = broker_, producer = producer_, offsets] { return broker.commit_offsets(producer, offsets); });
  }

  [[nodiscard]] bool is_committing() override { return false; }
  void await_commit() override {}

  void begin_commit(Wakeup& /*ended*/) override {
    flush();
    if (transactional_id_.empty()) return;
    // librdkafka cannot abort once it has asked to commit.
    ending_ = true;
    call(Request::kEndTxn,
         [&broker = broker_, producer = producer_] { return broker.end_transaction(producer, true); });
    added_.clear();
    ending_ = in_transaction_ = false;
  }

 private:
  struct Batch {
    std::vector<StoredRecord> records;
    std::vector<std::int64_t*> end_offsets;
  };

  void begin() {
    if (in_transaction_ || transactional_id_.empty()) return;
    if (had_unanswered_ && heeds_unanswered_) {
      throw kafka::Error(kafka::kRequestUnanswered, "begin a transaction", "a request of the last one was sent again");
    }
    in_transaction_ = true;
  }

  void add(Request request, std::set<Partition> partitions) {
    std::erase_if(partitions, [this](const Partition& partition) { return added_.contains(partition); });
    if (partitions.empty() || transactional_id_.empty()) return;
    call(request,
         [&broker = broker_, producer = producer_, partitions] { return broker.add_partitions(producer, partitions); });
    added_.merge(partitions);
  }

  void produce(const Partition& partition, Batch& batch) {
    const auto end = std::make_shared<std::int64_t>();
    call(Request::kProduce, [&broker = broker_, producer = producer_, partition, sequence = ++sequence_,
                             records = std::move(batch.records),
                             end] { return broker.produce(producer, partition, sequence, records, *end); });
    std::int64_t offset = *end - std::ssize(batch.end_offsets);
    for (std::int64_t* end_offset : batch.end_offsets) {
      ++offset;
      if (end_offset != nullptr) *end_offset = std::max(*end_offset, offset);
    }
  }

  // `arrive` may be called after this sink has gone.
  void call(Request request, const std::function<ErrorCode()>& arrive) {
    using Kind = Delivery::Kind;
    const Millis deadline = time_.now() + timeout_ms_;
    if (network_.is_down()) fail(kafka::kTimedOut, request);
    const Delivery delivery = network_.deliver(request);
    time_.run_for(delivery.request_ms);
    if (--requests_before_late_copy_ == 0) late_copy_();
    if (delivery.kind == Kind::kOvertaken || delivery.kind == Kind::kArrivesLate) hold_back(arrive, delivery);
    if (delivery.kind == Kind::kRepeated || delivery.kind == Kind::kUnanswered) arrive();
    if (delivery.kind == Kind::kUnanswered || delivery.kind == Kind::kArrivesLate) fail(kafka::kTimedOut, request);
    // A late Produce is known by its sequence number.
    if (delivery.kind != Kind::kAnswered && request != Request::kProduce) had_unanswered_ = true;
    ErrorCode code = arrive();
    for (; code == kConcurrentTransactions; code = arrive()) {
      time_.run_for(kRetryBackoffMs);
      if (network_.is_down() || time_.now() > deadline) fail(kafka::kTimedOut, request);
    }
    time_.run_for(delivery.answer_ms);
    if (network_.is_down()) fail(kafka::kTimedOut, request);
    if (code != 0) fail(code, request);
  }

  void hold_back(const std::function<ErrorCode()>& arrive, const Delivery& delivery) {
    late_copy_ = [arrive, arrived = std::make_shared<bool>(false)] {
      if (!std::exchange(*arrived, true)) arrive();
    };
    requests_before_late_copy_ = delivery.late_requests;
    time_.after(delivery.late_ms, late_copy_);
  }

  [[noreturn]] static void fail(ErrorCode code, Request request) {
    throw kafka::Error(code, std::string("complete ") + to_string(request));
  }

  MemoryBroker& broker_;
  VirtualTime& time_;
  Network& network_;
  Millis timeout_ms_;
  std::string transactional_id_;
  Millis transaction_timeout_ms_ = 0;
  ProducerId producer_;
  std::map<std::string, std::string> topics_;
  std::map<Partition, Batch> unsent_;
  std::set<Partition> added_;  // To the open transaction.
  std::int64_t sequence_ = 0;
  std::function<void()> late_copy_;
  std::int64_t requests_before_late_copy_ = 0;
  bool in_transaction_ = false;
  bool ending_ = false;
  bool had_unanswered_ = false;
  bool heeds_unanswered_ = true;
};

}  // namespace

std::unique_ptr<kafka::Sink> make_memory_sink(MemoryBroker& broker, VirtualTime& time, Network& network,
                                              const kafka::Config& config, Millis timeout_ms) {
  return std::make_unique<MemorySink>(broker, time, network, config, timeout_ms);
}

}  // namespace millrace::fakes
