#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "tests/fakes/memory_clients.h"

namespace millrace::fakes {
namespace {

using kafka::ErrorCode;
using kafka::Partition;

constexpr Millis kRetryBackoffMs = 10;

// Its requests go one at a time, and on the clock's timers, as they would on a thread of the sink's own.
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
    if (can_abort_ && !network_.is_down()) broker_.end_transaction(producer_, false);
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
    if (committing_) network_.on_record_behind_commit();
    Batch& batch = unsent_[{*static_cast<const std::string*>(record.topic), record.partition}];
    StoredRecord& stored = batch.records.emplace_back(
        StoredRecord{std::optional<std::string>(record.key), std::optional<std::string>(record.value),
                     record.timestamp < 0 ? time_.wall_ms() : record.timestamp});
    for (const HeaderView& header : record.headers) stored.headers.emplace_back(header.name, header.value);
    batch.end_offsets.push_back(record.end_offset);
  }

  void poll() override {
    check();
    if (!committing_ && !unsent_.empty() && network_.ends_linger()) send_records();
    wait_if_blocking();
  }

  void flush() override {
    require_no_commit();
    send_records();
    await_commit();
  }

  void send_offsets(const std::string& /*group*/, const kafka::CommittedOffsets& offsets) override {
    require_no_commit();
    begin();
    poll();
    add(Request::kAddOffsetsToTxn, {kOffsetsPartition});
    enqueue({Request::kTxnOffsetCommit,
             [&broker = broker_, producer = producer_, offsets] { return broker.commit_offsets(producer, offsets); }});
    wait_if_blocking();
  }

  void begin_commit(Wakeup& ended) override {
    require_no_commit();
    send_records();
    if (!transactional_id_.empty()) {
      enqueue({Request::kEndTxn,
               [&broker = broker_, producer = producer_] { return broker.end_transaction(producer, true); }});
    }
    added_.clear();
    in_transaction_ = false;
    committing_ = !calls_.empty();
    ended_ = &ended;
    wait_if_blocking();
  }

  [[nodiscard]] bool is_committing() override {
    check();
    return committing_;
  }

  void await_commit() override {
    while (!calls_.empty()) time_.run_for(1);
    check();
  }

 private:
  struct Batch {
    std::vector<StoredRecord> records;
    std::vector<std::int64_t*> end_offsets;
  };
  struct Call {
    Request request = Request::kProduce;
    std::function<ErrorCode()> arrive;  // It may be called after this sink has gone.
    std::function<void()> on_answer;
  };

  void check() const {
    if (failure_) throw kafka::Error(*failure_);
  }

  void require_no_commit() const {
    check();
    if (committing_) throw std::logic_error("a commit is under way");
  }

  void wait_if_blocking() {
    if (!network_.commits_in_background()) await_commit();
  }

  void require_all_answered() const {
    if (!had_unanswered_ || !heeds_unanswered_) return;
    throw kafka::Error(kafka::kRequestUnanswered, "begin a transaction", "a request of the last one was sent again");
  }

  void begin() {
    check();
    if (in_transaction_ || transactional_id_.empty()) return;
    if (!committing_) require_all_answered();
    in_transaction_ = true;
  }

  void send_records() {
    std::set<Partition> partitions;
    for (const auto& [partition, batch] : unsent_) partitions.insert(partition);
    add(Request::kAddPartitionsToTxn, std::move(partitions));
    for (auto& [partition, batch] : std::exchange(unsent_, {})) produce(partition, std::move(batch));
  }

  void add(Request request, std::set<Partition> partitions) {
    std::erase_if(partitions, [this](const Partition& partition) { return added_.contains(partition); });
    if (partitions.empty() || transactional_id_.empty()) return;
    if (added_.empty()) require_all_answered();
    enqueue(
        {request,
         [&broker = broker_, producer = producer_, partitions] { return broker.add_partitions(producer, partitions); },
         [this] { can_abort_ = true; }});
    added_.merge(partitions);
  }

  void produce(const Partition& partition, Batch batch) {
    const auto end = std::make_shared<std::int64_t>();
    enqueue({Request::kProduce,
             [&broker = broker_, producer = producer_, partition, sequence = ++sequence_,
              records = std::move(batch.records),
              end] { return broker.produce(producer, partition, sequence, records, *end); },
             [end, end_offsets = std::move(batch.end_offsets)] {
               std::int64_t offset = *end - std::ssize(end_offsets);
               for (std::int64_t* end_offset : end_offsets) {
                 ++offset;
                 if (end_offset != nullptr) *end_offset = std::max(*end_offset, offset);
               }
             }});
  }

  void enqueue(Call call) {
    check();
    calls_.push_back(std::move(call));
    if (calls_.size() == 1) send_next();
  }

  // Should the sink have gone by then, `otherwise` is called in its place.
  void after(Millis delay_ms, const std::function<void()>& action, const std::function<void()>& otherwise = [] {}) {
    if (delay_ms == 0) return action();
    time_.after(delay_ms,
                [alive = std::weak_ptr(alive_), action, otherwise] { alive.expired() ? otherwise() : action(); });
  }

  void send_next() {
    if (calls_.empty()) return end_commit();
    if (network_.is_down()) return fail(kafka::kTimedOut);
    deadline_ = time_.now() + timeout_ms_;
    // A sink cannot abort once it has asked to commit.
    if (calls_.front().request == Request::kEndTxn) can_abort_ = false;
    const Delivery delivery = network_.deliver(calls_.front().request);
    after(delivery.request_ms, [this, delivery] { reach_broker(delivery); }, calls_.front().arrive);
  }

  void reach_broker(const Delivery& delivery) {
    using Kind = Delivery::Kind;
    const Call& call = calls_.front();
    if (--requests_before_late_copy_ == 0) late_copy_();
    if (delivery.kind == Kind::kOvertaken || delivery.kind == Kind::kArrivesLate) hold_back(call.arrive, delivery);
    if (delivery.kind == Kind::kRepeated || delivery.kind == Kind::kUnanswered) call.arrive();
    if (delivery.kind == Kind::kUnanswered || delivery.kind == Kind::kArrivesLate) return fail(kafka::kTimedOut);
    // A late Produce is known by its sequence number.
    if (delivery.kind != Kind::kAnswered && call.request != Request::kProduce) had_unanswered_ = true;
    attempt(delivery.answer_ms);
  }

  void attempt(Millis answer_ms) {
    const ErrorCode code = calls_.front().arrive();
    if (code != kConcurrentTransactions) return after(answer_ms, [this, code] { take_answer(code); });
    after(kRetryBackoffMs, [this, answer_ms] {
      network_.is_down() || time_.now() > deadline_ ? fail(kafka::kTimedOut) : attempt(answer_ms);
    });
  }

  void take_answer(ErrorCode code) {
    if (network_.is_down()) return fail(kafka::kTimedOut);
    if (code != 0) return fail(code);
    if (calls_.front().on_answer) calls_.front().on_answer();
    calls_.pop_front();
    send_next();
  }

  void end_commit() {
    if (std::exchange(committing_, false)) ended_->signal();
  }

  void hold_back(const std::function<ErrorCode()>& arrive, const Delivery& delivery) {
    late_copy_ = [arrive, arrived = std::make_shared<bool>(false)] {
      if (!std::exchange(*arrived, true)) arrive();
    };
    requests_before_late_copy_ = delivery.late_requests;
    time_.after(delivery.late_ms, late_copy_);
  }

  void fail(ErrorCode code) {
    failure_.emplace(code, std::string("complete ") + to_string(calls_.front().request));
    calls_.clear();
    end_commit();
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
  std::deque<Call> calls_;  // The first is on its way.
  Millis deadline_ = 0;     // For its answer.
  Wakeup* ended_ = nullptr;
  std::optional<kafka::Error> failure_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::function<void()> late_copy_;
  std::int64_t requests_before_late_copy_ = 0;
  bool in_transaction_ = false;
  bool committing_ = false;
  bool can_abort_ = false;
  bool had_unanswered_ = false;
  bool heeds_unanswered_ = true;
};

}  // namespace

std::unique_ptr<kafka::Sink> make_memory_sink(MemoryBroker& broker, VirtualTime& time, Network& network,
                                              const kafka::Config& config, Millis timeout_ms) {
  return std::make_unique<MemorySink>(broker, time, network, config, timeout_ms);
}

}  // namespace millrace::fakes
