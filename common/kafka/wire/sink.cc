#include "common/kafka/wire/sink.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "common/kafka/diagnosis.h"
#include "common/kafka/wire/accumulator.h"
#include "common/kafka/wire/client.h"
#include "common/kafka/wire/codec.h"
#include "common/kafka/wire/delivery.h"
#include "common/kafka/wire/produce_errors.h"
#include "common/kafka/wire/settings.h"

namespace millrace::kafka::wire {
namespace {

constexpr std::chrono::milliseconds kAbortTimeout{1000};
// Nobody can read a transaction's records before its commit, which sends them.
constexpr Millis kTransactionLingerMs = 150;
// What a batch and its one record may take beside the record's own bytes. The broker judges the rest.
constexpr std::size_t kFramingBytes = 128;

std::size_t size_setting(const Config& config, const std::string& name, std::int32_t otherwise) {
  const std::int64_t size = number_setting(config, name, otherwise);
  return static_cast<std::size_t>(std::clamp<std::int64_t>(size, 1, std::numeric_limits<std::int32_t>::max()));
}

Codec codec_setting(const Config& config) {
  if (const std::optional<Codec> codec = codec_named(text_setting(config, "compression.type", "none"))) return *codec;
  throw std::invalid_argument("compression.type names no codec; correct it in spec.kafka.config");
}

struct Settings {
  Settings(const Config& config, Millis timeout_ms)
      : delivery{text_setting(config, "transactional.id"), number_setting(config, "transaction.timeout.ms", 60'000),
                 timeout_ms},
        queue_bytes(size_setting(config, "queue.buffering.max.kbytes", 8192) << 10U),
        linger_ms(number_setting(config, "linger.ms", 5)),
        codec(codec_setting(config)),
        level(static_cast<int>(number_setting(config, "compression.level", -1))),
        // Half of the queue fills while the other half is sent.
        batches{.batch_bytes = std::min(size_setting(config, "batch.size", 1'000'000), queue_bytes / 4),
                .record_bytes = size_setting(config, "message.max.bytes", 1'000'000) + kFramingBytes,
                .batch_records = static_cast<std::int32_t>(size_setting(config, "batch.num.messages", 1'000'000)),
                .open_bytes = queue_bytes / 2} {}

  DeliverySettings delivery;
  std::size_t queue_bytes;
  Millis linger_ms;
  Codec codec;
  int level;
  BatchLimits batches;
};

class BatchSink final : public Sink {
 public:
  BatchSink(const Config& config, Millis timeout_ms)
      : settings_(config, timeout_ms),
        accumulator_(settings_.batches),
        compressor_(settings_.codec, settings_.level),
        delivery_(settings_.delivery),
        client_(config, "produce",
                {.on_metadata = [this] { step(); },
                 .on_failure =
                     [this](const Error& error) {
                       delivery_.fail(error);
                       step();
                     }}) {}

  ~BatchSink() override {
    Lock lock(mutex_);
    client_.post([this] {
      delivery_.close();
      step();
    });
    changed_.wait_for(lock, kAbortTimeout, [this] { return is_closed_; });
  }

  BatchSink(const BatchSink&) = delete;
  BatchSink& operator=(const BatchSink&) = delete;

  void look_up(const std::string& topic, Millis timeout_ms) override { client_.look_up(topic, timeout_ms); }

  TopicHandle topic(const std::string& name) override {
    client_.post([this, name] { client_.track(name); });
    const Lock lock(mutex_);
    return accumulator_.topic(name);
  }

  void on_throttle(std::function<void()> notify) override { on_throttle_ = std::move(notify); }

  void ignore_unanswered_requests() override {
    client_.post([this] { delivery_.ignore_unanswered_requests(); });
  }

  void init_transactions() override {
    client_.post([this] { client_.refresh_metadata(); });
    reach(Delivery::Goal::kInitialise);
  }

  [[nodiscard]] bool in_transaction() const override { return in_transaction_; }

  void send(const Outgoing& record) override {
    const Millis timestamp = record.timestamp < 0 ? wall_clock_ms() : record.timestamp;
    Lock lock(mutex_);
    // With nothing closed, no answer could make room. The accumulator keeps itself to half of the queue.
    const auto has_room = [this] {
      return closed_bytes_ == 0 || closed_bytes_ + accumulator_.bytes() < settings_.queue_bytes;
    };
    if (failure_ || was_throttled_ || !has_room()) await(lock, [&] { return has_room() && !failure_; });
    if (!in_transaction_) begin();
    accumulator_.append(record, timestamp, closed_);
    if (!closed_.empty()) hand_over();
    if (!is_lingering_ && !accumulator_.empty()) start_lingering();
  }

  void poll() override {
    Lock lock(mutex_);
    await(lock, [this] { return !failure_; });
  }

  void flush() override { reach(Delivery::Goal::kFlush); }

  // A transaction's offsets come last, so its records need wait no longer.
  void send_offsets(const std::string& group, const CommittedOffsets& offsets) override {
    Lock lock(mutex_);
    await(lock, [this] { return !failure_; });
    if (!in_transaction_) begin();
    close_batches(Delivery::Offsets{group, offsets});
  }

  void begin_commit(Wakeup& ended) override {
    Lock lock(mutex_);
    await(lock, [this] { return !failure_; });
    ++goals_set_;
    close_batches(Delivery::Goal::kCommit);
    commit_ended_ = &ended;
    in_transaction_ = has_closed_any_ = false;
  }

  bool is_committing() override {
    Lock lock(mutex_);
    await(lock, [this] { return !failure_ || has_reached_goal(); });
    return !has_reached_goal();
  }

  void await_commit() override {
    Lock lock(mutex_);
    await(lock, [this] { return has_reached_goal(); });
  }

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Handed = std::variant<ClosedBatch, Delivery::Order>;

  [[nodiscard]] bool is_transactional() const { return !settings_.delivery.transactional_id.empty(); }

  // These need the mutex.

  [[nodiscard]] bool has_reached_goal() const { return goals_reached_ == goals_set_; }

  void begin() {
    if (refusal_to_begin_) throw Error(*refusal_to_begin_);
    in_transaction_ = is_transactional();
  }

  // Throws the sink's failure unless `is_done`. The delivery's deadlines bound the wait.
  template <typename Condition>
  void await(Lock& lock, const Condition& is_done) {
    for (;;) {
      if (std::exchange(was_throttled_, false) && on_throttle_) {
        lock.unlock();
        on_throttle_();
        lock.lock();
      }
      if (is_done()) return;
      if (failure_) throw Error(*failure_);
      changed_.wait(lock);
    }
  }

  void close_batches(std::optional<Delivery::Order> then = std::nullopt) {
    accumulator_.close_all(closed_);
    is_lingering_ = false;
    hand_over(std::move(then));
  }

  void hand_over(std::optional<Delivery::Order> then = std::nullopt) {
    if (handed_.empty()) client_.post([this] { take_handed(); });
    for (ClosedBatch& batch : closed_) {
      closed_bytes_ += batch.builder.capacity();
      handed_.emplace_back(std::move(batch));
      has_closed_any_ = true;
    }
    closed_.clear();
    if (then) handed_.emplace_back(std::move(*then));
  }

  // On several brokers it takes round trips for partitions to join a transaction, so its first records go early.
  void start_lingering() {
    is_lingering_ = true;
    client_.post([this, turn = ++linger_turn_, is_first = !has_closed_any_] {
      const bool is_brief = !is_transactional() || (is_first && client_.metadata().brokers.size() > 1);
      client_.after(std::max(settings_.linger_ms, is_brief ? 0 : kTransactionLingerMs), [this, turn] {
        const Lock lock(mutex_);
        if (is_lingering_ && linger_turn_ == turn) close_batches();
      });
    });
  }

  void reach(Delivery::Goal goal) {
    Lock lock(mutex_);
    ++goals_set_;
    close_batches(goal);
    await(lock, [this] { return has_reached_goal(); });
  }

  // These run on the client's thread.

  void take_handed() {
    std::vector<Handed> handed;
    {
      const Lock lock(mutex_);
      handed.swap(handed_);
    }
    std::size_t before = 0;
    std::size_t after = 0;
    for (Handed& each : handed) {
      auto* closed = std::get_if<ClosedBatch>(&each);
      if (closed == nullptr) {
        delivery_.add(std::get<Delivery::Order>(std::move(each)));
        continue;
      }
      BatchBuilder builder = std::move(closed->builder);
      before += builder.capacity();
      const std::int32_t records = builder.count();
      ByteBuffer bytes = builder.finish(compressor_, scratch_);
      after += bytes.capacity();
      delivery_.add(OutgoingBatch{std::move(closed->partition), std::move(bytes), records, std::move(closed->ends)});
    }
    if (scratch_.capacity() > 4 * settings_.batches.batch_bytes) scratch_ = {};  // One large record has passed.
    step(before - after);
  }

  void step(std::size_t saved_bytes = 0) {
    const Millis now = steady_clock_ms();
    for (Call& call : delivery_.step(client_.metadata(), now)) start(std::make_shared<const Call>(std::move(call)));
    if (delivery_.take_wish_for_metadata()) client_.refresh_metadata();
    if (const std::optional<Millis> next = delivery_.next_step(now); next && (!timer_at_ || *next < *timer_at_)) {
      timer_at_ = next;
      client_.after(*next - now, [this, next] {
        if (timer_at_ != next) return;
        timer_at_.reset();
        step();
      });
    }
    publish(saved_bytes + delivery_.take_freed_bytes());
  }

  void publish(std::size_t freed_bytes) {
    const Lock lock(mutex_);
    closed_bytes_ -= freed_bytes;
    goals_reached_ = delivery_.goals_reached();
    refusal_to_begin_ = delivery_.refusal_to_begin();
    is_closed_ = delivery_.is_closed();
    if (!failure_) failure_ = explained(delivery_.failure());
    if (commit_ended_ != nullptr && (has_reached_goal() || failure_)) std::exchange(commit_ended_, nullptr)->signal();
    changed_.notify_one();
  }

  // A time-out may come of connections that are refused, which only the client knows.
  [[nodiscard]] std::optional<Error> explained(const std::optional<Error>& failure) const {
    if (!failure || (failure->code() != kTimedOut && failure->code() != kRecordsTimedOut)) return failure;
    const Error refused = client_.error(kTimedOut, "write records");
    return is_refused_connection(refused.what()) ? refused : failure;
  }

  void start(const std::shared_ptr<const Call>& call) {
    const Millis timeout_ms = settings_.delivery.timeout_ms;
    if (const auto* find = std::get_if<FindCoordinator>(&call->message)) {
      return client_.find_coordinator(find->kind, find->key, timeout_ms, [this, call](const Coordinator& found) {
        finish(*call, {.error = found.error, .cause = found.cause, .coordinator = found.node});
      });
    }
    const Sender& sender = delivery_.sender();
    const auto write = [call, sender](Writer& out, Version version) {
      write_request(out, version, sender, call->message);
    };
    client_.send({call->node}, {api_of(call->message, sender.protocol), write, timeout_ms},
                 [this, call](const Reply& reply) { finish(*call, answer_in(reply, call->message)); });
  }

  [[nodiscard]] static Answer answer_in(const Reply& reply, const Message& message) {
    if (reply.error != kNoError) return {.error = reply.error, .cause = reply.cause, .may_arrive = reply.sent};
    Answer answer = read_answer(reply.reader(), reply.version, message);
    if (reply.transaction_version >= 2) answer.offered = TransactionProtocol::kSecond;
    return answer;
  }

  void finish(const Call& call, const Answer& answer) {
    if (answer.throttle_ms > 0) {
      client_.note_throttle({call.node}, answer.throttle_ms);
      const Lock lock(mutex_);
      was_throttled_ = true;
    }
    delivery_.on_answer(call, answer, steady_clock_ms());
    step();
  }

  const Settings settings_;

  // For the caller's thread.
  std::function<void()> on_throttle_;
  bool in_transaction_ = false;

  // Guards this group. The client's thread takes it only for whole batches and answers, so a record rarely waits.
  std::mutex mutex_;
  std::condition_variable changed_;
  Accumulator accumulator_;
  std::vector<ClosedBatch> closed_;
  std::vector<Handed> handed_;
  std::size_t closed_bytes_ = 0;  // The memory of all batches from their closing until the broker has them.
  bool is_lingering_ = false;
  std::uint64_t linger_turn_ = 0;
  bool has_closed_any_ = false;  // In the open transaction.
  std::uint64_t goals_set_ = 0;
  std::uint64_t goals_reached_ = 0;
  Wakeup* commit_ended_ = nullptr;
  bool was_throttled_ = false;
  bool is_closed_ = false;
  std::optional<Error> refusal_to_begin_;
  std::optional<Error> failure_;

  // For the client's thread.
  Compressor compressor_;
  ByteBuffer scratch_;
  Delivery delivery_;
  std::optional<Millis> timer_at_;

  Client client_;
};

}  // namespace

std::unique_ptr<Sink> make_sink(const Config& config, Millis timeout_ms) {
  return std::make_unique<BatchSink>(config, timeout_ms);
}

}  // namespace millrace::kafka::wire
