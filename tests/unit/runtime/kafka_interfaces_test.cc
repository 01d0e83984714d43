// What the data path relies on: of librdkafka's source, and of the broker in memory.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/kafka/client.h"
#include "common/kafka/cluster.h"
#include "tests/fakes/memory_broker.h"

namespace millrace::kafka {
namespace {

using testing::ElementsAre;

constexpr Millis kPatienceMs = 30'000;

TEST(LibrdkafkaSink, ARefusalDoesNotQuoteTheRecord) {
  constexpr std::int16_t kProduce = 0;
  const Client host(RD_KAFKA_PRODUCER, {{"test.mock.num.brokers", "1"}});
  rd_kafka_mock_cluster_t* cluster = rd_kafka_handle_mock_cluster(host.handle());
  rd_kafka_mock_topic_create(cluster, "topic", 1, 1);
  rd_kafka_mock_push_request_errors(cluster, kProduce, 1, RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED);
  const Config connection{{"bootstrap.servers", rd_kafka_mock_cluster_bootstraps(cluster)}};
  const auto sink = librdkafka_clients().make_sink(connection, kPatienceMs);
  sink->look_up("topic", kPatienceMs);
  const auto write = [&] {
    sink->send({sink->topic("topic"), 0, "key", "confidential", 10});
    sink->flush();
  };
  EXPECT_THAT(write, testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr("authorization failed"),
                                                                  testing::Not(testing::HasSubstr("confidential")))));
}

TEST(LibrdkafkaSource, GivesEachPartitionsRecordsInBatchesOfItsOwnUpToItsEnd) {
  const Client host(RD_KAFKA_PRODUCER, {{"test.mock.num.brokers", "1"}});
  rd_kafka_mock_cluster_t* cluster = rd_kafka_handle_mock_cluster(host.handle());
  rd_kafka_mock_topic_create(cluster, "topic", 2, 1);
  const Config connection{{"bootstrap.servers", rd_kafka_mock_cluster_bootstraps(cluster)}};
  const auto sink = librdkafka_clients().make_sink(connection, kPatienceMs);
  sink->look_up("topic", kPatienceMs);
  const std::array headers{HeaderView{"name", "text"}};
  for (const int partition : {0, 1}) {
    sink->send({sink->topic("topic"), partition, "a", "1", 10});
    sink->send({sink->topic("topic"), partition, std::nullopt, "2", 20, headers});
    sink->send({sink->topic("topic"), partition, "c", std::nullopt, 30});
  }
  sink->flush();

  Config config = connection;
  config["enable.partition.eof"] = "true";
  Wakeup wakeup;
  const auto source = librdkafka_clients().make_source(config);
  source->look_up("topic", kPatienceMs);
  source->limit({.wait_ms = 1, .allowed_bytes = SIZE_MAX});
  const auto queue = source->make_queue(wakeup);
  const std::array fetchers{queue->fetch({"topic", 0}, 0), queue->fetch({"topic", 1}, 1)};
  std::map<const Fetcher*, std::vector<std::string>> read;
  std::vector<HeaderView> found;
  int ends = 0;
  for (const Millis deadline = steady_clock_ms() + kPatienceMs; ends < 2 && steady_clock_ms() < deadline;) {
    if (!queue->has_more()) wakeup.wait(deadline - steady_clock_ms());
    RecordBatches batches;
    queue->take(SIZE_MAX, batches);
    for (const auto& batch : batches) {
      for (const Record& record : batch->records()) {
        batch->read_headers(record, found);
        read[batch->fetcher()].push_back(fmt::format("{} {}={} at {}, {}", record.offset, record.key.value_or("null"),
                                                     record.value.value_or("null"), record.timestamp, found.size()));
      }
      if (batch->reaches_end()) read[batch->fetcher()].push_back(fmt::format("end {}", batch->next_offset()));
      ends += batch->reaches_end() ? 1 : 0;
    }
  }
  EXPECT_THAT(read[fetchers[0].get()],
              ElementsAre("0 a=1 at 10, 0", "1 null=2 at 20, 1", "2 c=null at 30, 0", "end 3"));
  EXPECT_THAT(read[fetchers[1].get()], ElementsAre("1 null=2 at 20, 1", "2 c=null at 30, 0", "end 3"));
  EXPECT_EQ(fetchers[1]->position(), 3);
}

class MemoryBrokerTest : public testing::Test {
 protected:
  static constexpr Millis kTimeoutMs = 1000;

  MemoryBrokerTest() { broker.create_topic("topic", 1); }

  ErrorCode write(const std::string& value) {
    std::int64_t end = 0;
    if (const ErrorCode code = broker.add_partitions(producer, {partition, fakes::kOffsetsPartition})) return code;
    broker.produce(producer, partition, ++sequence, {{"k", value}}, end);
    return broker.commit_offsets(producer, {{partition, {sequence}}});
  }

  void end(bool commit) {
    EXPECT_EQ(broker.end_transaction(producer, commit), 0);
    time.run_for(1);
  }

  std::string visible() {
    std::string values;
    for (const fakes::StoredRecord* record : broker.committed_records(partition)) values += *record->value;
    return values;
  }

  std::int64_t offset(Boundary boundary) { return broker.list_offsets({partition}, boundary).at(partition); }

  fakes::VirtualTime time{1};
  fakes::MemoryBroker broker{time};
  const Partition partition{"topic", 0};
  fakes::ProducerId producer = *broker.init_producer("id", kTimeoutMs);
  std::int64_t sequence = 0;
};

TEST_F(MemoryBrokerTest, AnOpenTransactionHoldsBackLaterRecordsAndStableOffsets) {
  write("a");
  broker.append(partition, {"k", "b"});
  EXPECT_EQ(offset(Boundary::kStableEnd), 0);
  EXPECT_EQ(offset(Boundary::kHighWatermark), 2);
  EXPECT_THROW(broker.committed_offsets("", {partition}), Error);
  EXPECT_TRUE(broker.committed_offsets("", {partition}, false).empty());
  end(true);
  EXPECT_EQ(visible(), "ab");
  EXPECT_EQ(offset(Boundary::kStableEnd), 3);
  EXPECT_EQ(broker.committed_offsets("", {partition}).at(partition).offset, 1);
}

TEST_F(MemoryBrokerTest, ABatchThatComesAgainIsAppendedOnce) {
  write("a");
  std::int64_t end_offset = 0;
  EXPECT_EQ(broker.produce(producer, partition, sequence, {{"k", "a"}}, end_offset), 0);
  EXPECT_EQ(end_offset, 1);
  end(true);
  EXPECT_EQ(visible(), "a");
  EXPECT_EQ(broker.produce(producer, partition, sequence + 1, {{"k", "b"}}, end_offset), kInvalidTransactionState);
}

TEST_F(MemoryBrokerTest, ANewEpochAbortsAndFences) {
  write("a");
  EXPECT_FALSE(broker.init_producer("id", kTimeoutMs));
  EXPECT_EQ(broker.end_transaction(producer, true), kFenced);
  time.run_for(1);
  EXPECT_TRUE(broker.init_producer("id", kTimeoutMs));
  EXPECT_EQ(visible(), "");
  EXPECT_TRUE(broker.committed_offsets("", {partition}).empty());
}

TEST_F(MemoryBrokerTest, ATimeOutAbortsAndFences) {
  write("a");
  time.run_for(kTimeoutMs + 1);
  EXPECT_EQ(offset(Boundary::kStableEnd), 2);
  EXPECT_EQ(visible(), "");
  EXPECT_EQ(write("b"), kFenced);
}

TEST_F(MemoryBrokerTest, ATransactionWithoutItsMarkerEndsAsTheNextOneDoes) {
  for (const bool commit : {false, true}) {
    broker.hooks.marker_delay = [](auto&&...) { return std::nullopt; };
    write("a");
    end(true);
    EXPECT_LT(offset(Boundary::kStableEnd), offset(Boundary::kHighWatermark));
    broker.hooks.marker_delay = nullptr;
    write("b");
    end(commit);
    EXPECT_EQ(visible(), commit ? "ab" : "");
  }
}

}  // namespace
}  // namespace millrace::kafka
