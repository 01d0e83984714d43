#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "common/kafka/cluster.h"
#include "common/kafka/consumer.h"
#include "common/kafka/fetch_gate.h"
#include "common/kafka/producer.h"

namespace millrace::kafka {
namespace {

class MessageFetcher;
using Fetchers = std::vector<MessageFetcher*>;

class MessageFetcher final : public Fetcher {
 public:
  MessageFetcher(Client& consumer, const Partition& partition, std::int64_t offset, Queue& queue, Fetchers& all)
      : reader_(consumer, partition, offset, queue), all_(all) {
    all_.push_back(this);
  }
  ~MessageFetcher() override { std::erase(all_, this); }
  MessageFetcher(const MessageFetcher&) = delete;
  MessageFetcher& operator=(const MessageFetcher&) = delete;

  [[nodiscard]] PartitionReader& reader() { return reader_; }
  [[nodiscard]] std::int64_t position() const override { return reader_.position(); }
  [[nodiscard]] std::int64_t high_watermark() const override { return reader_.high_watermark(); }

 private:
  PartitionReader reader_;
  Fetchers& all_;
};

// librdkafka has no batches to hand over, so this is a run of one partition's messages.
class MessageBatch final : public RecordBatch {
 public:
  // Takes the records that are new out of `run`, in which only the last message may be an end.
  MessageBatch(MessageFetcher& fetcher, std::span<Message> run) : RecordBatch(&fetcher) {
    next_offset_ = run.back().next_offset();
    reaches_end_ = run.back().is_end();
    if (reaches_end_) run = run.first(run.size() - 1);
    records_.reserve(run.size());
    for (Message& message : run) {
      if (!fetcher.reader().is_new(message)) continue;
      records_.push_back({message.key(), message.value(), message.timestamp(), message.offset(), message.release()});
    }
    if (!records_.empty()) next_offset_ = std::max(next_offset_, records_.back().offset + 1);
  }
  ~MessageBatch() override {
    for (const Record& record : records_) rd_kafka_message_destroy(message_of(record));
  }

  void read_headers(const Record& record, std::vector<HeaderView>& out) const override {
    kafka::read_headers(*message_of(record), out);
  }

 private:
  static rd_kafka_message_t* message_of(const Record& record) {
    return static_cast<rd_kafka_message_t*>(record.origin);
  }
};

class MessageQueue final : public FetchQueue {
 public:
  MessageQueue(Client& consumer, Wakeup& wakeup) : consumer_(consumer), queue_(consumer, wakeup) {}

  std::unique_ptr<Fetcher> fetch(const Partition& partition, std::int64_t offset) override {
    return std::make_unique<MessageFetcher>(consumer_, partition, offset, queue_, fetchers_);
  }

  void take(std::size_t most, RecordBatches& out) override {
    try {
      queue_.take(most, taken_);
    } catch (const Error&) {
      taken_.clear();
      throw;
    }
    for (auto first = taken_.begin(); first != taken_.end();) {
      const auto found = std::ranges::find_if(fetchers_, [&](auto* each) { return each->reader().read(*first); });
      auto last = first + 1;
      if (found != fetchers_.end()) {
        while (last != taken_.end() && !(last - 1)->is_end() && (*found)->reader().read(*last)) ++last;
        out.push_back(std::make_unique<MessageBatch>(**found, std::span(first, last)));
      }
      first = last;
    }
    taken_.clear();
  }

  [[nodiscard]] std::size_t length() const override { return queue_.length(); }
  [[nodiscard]] std::size_t record_bytes() const override { return queue_.message_bytes(); }
  Weight weigh() override { return {queue_.weigh(), queue_.received_bytes()}; }

 private:
  Client& consumer_;
  Queue queue_;
  Fetchers fetchers_;
  std::vector<Message> taken_;
};

class GatedConsumer final : public Source {
 public:
  explicit GatedConsumer(const Config& config)
      : client_(RD_KAFKA_CONSUMER, config, [this](rd_kafka_conf_t* conf) { gate_.intercept(conf); }) {
    gate_.attach(client_);
  }
  ~GatedConsumer() override { gate_.detach(); }
  GatedConsumer(const GatedConsumer&) = delete;
  GatedConsumer& operator=(const GatedConsumer&) = delete;

  void look_up(const std::string& topic, Millis timeout_ms) override { client_.look_up(topic, timeout_ms); }

  std::unique_ptr<FetchQueue> make_queue(Wakeup& wakeup) override {
    return std::make_unique<MessageQueue>(client_, wakeup);
  }

  FetchUsage usage() override { return gate_.read(); }

  void limit(const FetchLimits& limits) override {
    if (limits.wait_ms && limits.wait_ms != limits_.wait_ms) set_fetch_wait(client_, *limits.wait_ms);
    if (limits.fetch_bytes && limits.fetch_bytes != limits_.fetch_bytes) set_fetch_bytes(client_, *limits.fetch_bytes);
    gate_.allow(limits.allowed_bytes);
    limits_ = limits;
  }

 private:
  FetchGate gate_;
  Client client_;
  FetchLimits limits_;
};

class LibrdkafkaClients final : public Clients {
 public:
  std::unique_ptr<Source> make_source(const Config& config) override { return std::make_unique<GatedConsumer>(config); }

  std::unique_ptr<Sink> make_sink(const Config& config, Millis timeout_ms) override {
    Config tuned = config;
    // In larger batches, librdkafka's messages have left the processor's cache by the time that they are written out.
    tuned.try_emplace("batch.num.messages", "2000");
    return std::make_unique<Producer>(tuned, timeout_ms);
  }
};

}  // namespace

Clients& librdkafka_clients() {
  static LibrdkafkaClients only;
  return only;
}

}  // namespace millrace::kafka
