#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "common/kafka/cluster.h"
#include "tests/fakes/memory_broker.h"
#include "tests/fakes/virtual_time.h"

namespace millrace::fakes {

enum class Request : std::uint8_t {
  kAddPartitionsToTxn,
  kProduce,
  kAddOffsetsToTxn,
  kTxnOffsetCommit,
  kEndTxn,
  kMetadata,
  kListOffsets,
  kOffsetFetch,
  kDeleteRecords,
};

const char* to_string(Request request);

// What becomes of one request.
struct Delivery {
  enum class Kind : std::uint8_t {
    kAnswered,
    kRepeated,     // It takes effect, the answer is lost, and the client sends it again.
    kOvertaken,    // The client sends it again, and the first copy arrives `late_ms` afterwards.
    kUnanswered,   // It takes effect, and the client gives up.
    kArrivesLate,  // The client gives up, and it arrives `late_ms` afterwards.
  };
  Kind kind = Kind::kAnswered;
  Millis request_ms = 0;  // On the way there.
  Millis answer_ms = 0;
  Millis late_ms = 0;
  // If not 0, an overtaken copy arrives just before the sink's nth request from now, should that come sooner.
  int late_requests = 0;
};

// What lies between one worker and the broker. As it is, it has no delay and no fault.
class Network {
 public:
  virtual ~Network() = default;
  // Asked as each request is sent. For a query it may block, or throw kafka::Error. A query has no effect, so for one
  // of those the kinds only decide whether an answer comes.
  virtual Delivery deliver(Request /*request*/) { return {}; }
  // Whether the worker is dead, or cut off for good: it sends nothing more, and gets no answers.
  [[nodiscard]] virtual bool is_down() const { return false; }
  // Asked for each fetch that has something to bring.
  virtual Millis fetch_delay(const kafka::Partition& /*partition*/) { return 0; }
  // The most offsets that one fetch covers.
  virtual std::int64_t fetch_size() { return 1000; }
  // Whether a sink sends what it holds when it is polled, and does not wait for the flush.
  virtual bool ends_linger() { return false; }
  // Whether a sink's commits go on while its thread does. If not they block, as librdkafka's do.
  [[nodiscard]] virtual bool commits_in_background() const { return true; }
  // A sink has been given a record while its last commit was under way.
  virtual void on_record_behind_commit() {}
};

// One worker's clients of a MemoryBroker. They keep the contracts of the interfaces as librdkafka's versions do. All
// three arguments must outlive it, and it must outlive what it makes.
class MemoryClients final : public kafka::Clients, public kafka::ClusterQueries {
 public:
  MemoryClients(MemoryBroker& broker, VirtualTime& time, Network& network)
      : broker_(broker), time_(time), network_(network) {}

  std::unique_ptr<kafka::Source> make_source(const kafka::Config& config) override;
  std::unique_ptr<kafka::Sink> make_sink(const kafka::Config& config, Millis timeout_ms) override;

  std::map<std::string, kafka::TopicIdentity> describe_topics(const std::set<std::string>& names) override;
  std::set<std::string> topic_names() override;
  std::map<std::string, kafka::TopicConfig> topic_configs(const std::set<std::string>& /*names*/) override {
    return {};
  }
  kafka::Offsets list_offsets(const std::set<kafka::Partition>& partitions, kafka::Boundary boundary) override;
  kafka::CommittedOffsets committed_offsets(const std::string& group, const std::set<kafka::Partition>& partitions,
                                            bool stable = true) override;
  void delete_records_before(const kafka::Offsets& offsets) override;

 private:
  void query(Request request, const std::function<void()>& ask);

  MemoryBroker& broker_;
  VirtualTime& time_;
  Network& network_;
};

// These are MemoryClients' two halves.
std::unique_ptr<kafka::Source> make_memory_source(MemoryBroker& broker, VirtualTime& time, Network& network);
std::unique_ptr<kafka::Sink> make_memory_sink(MemoryBroker& broker, VirtualTime& time, Network& network,
                                              const kafka::Config& config, Millis timeout_ms);

}  // namespace millrace::fakes
