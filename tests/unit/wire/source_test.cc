#include "common/kafka/wire/source.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tests/unit/wire/scripted_broker.h"

namespace millrace::kafka::wire {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using State = ScriptedCluster::State;
using Values = std::vector<std::string>;

constexpr Millis kPatienceMs = 30'000;
constexpr std::size_t kMiB = std::size_t{1} << 20U;
constexpr std::size_t kBudget = 4 * kMiB;
constexpr std::size_t kPartitions = 48;

class BuiltInSource : public testing::Test {
 protected:
  // A partition with a queue of its own, as a task has it.
  struct Input {
    std::unique_ptr<FetchQueue> queue;
    std::unique_ptr<Fetcher> fetcher;
    Values values;  // The first bytes of each.
    bool at_end = false;
    bool waits = false;
  };

  void connect(Config config = {}) {
    config.insert({{"bootstrap.servers", cluster.bootstrap()}, {kFetchBudgetSetting, std::to_string(kBudget >> 10U)}});
    source = make_source(config);
    source->look_up("t", kPatienceMs);
  }

  Input& open(std::size_t partition, std::int64_t offset = 0) {
    if (!source) connect();
    Input& input = inputs.emplace_back(Input{source->make_queue(wakeup)});
    input.fetcher = input.queue->fetch({"t", static_cast<int>(partition)}, offset);
    return input;
  }

  // It sleeps as a stream thread does, but a lost signal is not made good by a time-out.
  void read_until(const std::function<bool()>& done) {
    for (const Millis deadline = steady_clock_ms() + kPatienceMs; !done();) {
      ASSERT_LT(steady_clock_ms(), deadline);
      RecordBatches batches;
      std::size_t bytes = 0;
      for (Input& input : inputs) {
        const std::size_t first = batches.size();
        if (!input.waits && input.queue->has_more()) input.queue->take(256, batches);
        for (const auto& batch : std::span(batches).subspan(first)) {
          for (const Record& record : batch->records()) input.values.emplace_back(record.value->substr(0, 8));
          bytes += batch->records().size() * input.queue->record_bytes();
          input.at_end = batch->reaches_end();
        }
        bytes += input.queue->weigh().waiting_bytes;
      }
      peak_bytes = std::max(peak_bytes, bytes);
      const bool worked = !batches.empty();
      batches.clear();
      source->usage();
      if (!worked && !done()) wakeup.wait(deadline - steady_clock_ms());
    }
  }

  void read(Input& input, std::size_t records) {
    read_until([&] { return input.values.size() >= records && input.at_end; });
  }

  Error read_until_failure() {
    try {
      read_until([] { return false; });
    } catch (const Error& error) {
      return error;
    }
    return {kNoError, "fail"};
  }

  static Values numbered(std::size_t first, std::size_t count, std::size_t bytes) {
    Values values;
    for (std::size_t n = first; n < first + count; ++n) values.push_back(std::to_string(n).append(bytes, ' '));
    for (std::string& value : values) value.resize(bytes);
    return values;
  }

  ScriptedCluster cluster{2, kPartitions};
  Wakeup wakeup;
  std::unique_ptr<Source> source;
  std::list<Input> inputs;
  std::size_t peak_bytes = 0;
};

TEST_F(BuiltInSource, BeginsWithinABatchAndFollowsTheLog) {
  cluster.append(0, {"a", "b", "c"});
  Input& input = open(0, 1);
  EXPECT_LT(input.fetcher->position(), 0);
  read(input, 2);
  cluster.append(0, {std::string(100, 'd')}, Codec::kLz4);
  read(input, 3);
  EXPECT_THAT(input.values, ElementsAre("b", "c", "dddddddd"));
  EXPECT_EQ(input.fetcher->position(), 4);
  EXPECT_EQ(input.fetcher->high_watermark(), 4);
}

TEST_F(BuiltInSource, TheLongPollOfIdlePartitionsHoldsUpNoBacklogAndNoLatecomer) {
  read(open(0), 0);
  ASSERT_TRUE(cluster.await([](const State& state) { return state.polls_held == 1; }));
  for (std::size_t n = 0; n < 100; ++n) cluster.append(1, numbered(50 * n, 50, 1000));
  Input& busy = open(1);
  read(busy, 5000);
  EXPECT_EQ(busy.values, numbered(0, 5000, 8));
  cluster.append(1, {"late"});
  read(busy, 5001);
}

TEST_F(BuiltInSource, FetchesAheadOfItsReaderButOnlyWithinItsBudget) {
  for (std::size_t n = 0; n < 400; ++n) cluster.append(0, numbered(20 * n, 20, 1000));
  Input& stuck = open(0);
  stuck.waits = true;
  ASSERT_TRUE(cluster.await([](const State& state) { return state.served_bytes.contains(0); }));
  for (std::size_t n = 0; n < 400; ++n) cluster.append(1, numbered(20 * n, 20, 1000));
  read(open(1), 8000);
  EXPECT_GT(stuck.queue->weigh().waiting_bytes, kBudget / 16);
  stuck.waits = false;
  read(stuck, 8000);
  EXPECT_LE(peak_bytes, kBudget);
}

TEST_F(BuiltInSource, MemoryDoesNotDependOnHowWellBatchesCompress) {
  cluster.append(0, numbered(0, 400, 100'000), Codec::kGzip);
  for (std::size_t partition = 1; partition < kPartitions; ++partition) {
    cluster.append(partition, numbered(0, 1000, 1000), Codec::kLz4);
  }
  for (std::size_t partition = 0; partition < kPartitions; ++partition) open(partition);
  read_until([&] { return std::ranges::all_of(inputs, &Input::at_end); });
  for (const Input& input : inputs) EXPECT_EQ(input.values, numbered(0, &input == &inputs.front() ? 400 : 1000, 8));
  EXPECT_LE(peak_bytes, kBudget);
}

TEST_F(BuiltInSource, ABurstAfterATrickleIsUnpackedInTurns) {
  for (std::size_t partition = 0; partition < kPartitions; ++partition) {
    cluster.append(partition, {"small"});
    read(open(partition), 1);
  }
  for (std::size_t partition = 0; partition < kPartitions; ++partition) {
    cluster.append(partition, numbered(0, 1000, 1000), Codec::kZstd);
  }
  for (Input& input : inputs) input.waits = true;
  const auto is_fetched = [](const Input& input) { return input.queue->weigh().waiting_bytes > 0; };
  read_until([&] { return std::ranges::all_of(inputs, is_fetched); });
  for (Input& input : inputs) input.waits = false;
  read_until([&] { return std::ranges::all_of(inputs, [](const Input& each) { return each.values.size() == 1001; }); });
  EXPECT_LE(peak_bytes, 2 * kBudget);  // zstd's windows grow once they are open.
}

TEST_F(BuiltInSource, AReaderThatWaitsForOnePartitionGetsItThoughOthersFillTheBudget) {
  for (std::size_t partition = 0; partition < 8; ++partition) {
    cluster.append(partition, numbered(0, 1, kMiB));
    Input& input = open(partition);
    input.waits = true;
    // Nothing but the reader's hunger gets it fetched.
    Input& wanted = open(8 + partition);
    cluster.append(8 + partition, {"row"});
    read_until([&] { return wanted.values.size() == 1 && input.queue->weigh().waiting_bytes >= kMiB; });
  }
}

TEST_F(BuiltInSource, AReaderThatHoldsItsRecordsAndAsksForNoMoreIsLeftToSleep) {
  cluster.append(0, numbered(0, 1, kBudget / 2));
  cluster.append(1, {"next"});
  const std::array both{&open(0), &open(1)};
  for (Input* input : both) input->waits = true;
  read_until([&] { return both[0]->queue->has_more() && both[1]->queue->has_more(); });
  RecordBatches held;
  both[0]->queue->take(1, held);
  EXPECT_FALSE(both[1]->queue->has_more());
  source->usage();
  wakeup.take_signal();
  source->usage();
  EXPECT_FALSE(wakeup.take_signal());
  both[1]->waits = false;
  read(*both[1], 1);
}

TEST_F(BuiltInSource, ANewFetcherGetsNothingOfTheLastOnes) {
  cluster.append(0, {"a", "b"});
  Input& input = open(0);
  input.waits = true;
  read_until([&] { return input.queue->has_more(); });
  input.fetcher.reset();
  EXPECT_EQ(input.queue->weigh().waiting_bytes, 0);
  input.fetcher = input.queue->fetch({"t", 0}, 1);
  input.waits = false;
  read(input, 1);
  EXPECT_THAT(input.values, ElementsAre("b"));
}

TEST_F(BuiltInSource, FollowsANewLeaderThatHasAllThatWasRead) {
  cluster.append(0, {"a", "b"});
  Input& input = open(0);
  read(input, 2);
  cluster.change([](State& state) { state.logs[0] = {state.logs[0].batches, 2, 1, 1, 2}; });
  cluster.append(0, {"c"});
  read(input, 3);
  EXPECT_THAT(input.values, ElementsAre("a", "b", "c"));
}

TEST_F(BuiltInSource, ALogThatWasTruncatedAndHasGrownAgainIsAnError) {
  cluster.append(0, {"a"});
  cluster.append(0, {"lost"});
  Input& input = open(0);
  read(input, 2);
  cluster.change([](State& state) { state.logs[0] = {{state.logs[0].batches[0]}, 1, 1, 1, 1}; });
  cluster.append(0, {"other", "more"});
  const Error error = read_until_failure();
  EXPECT_EQ(error.code(), kOffsetOutOfRange);
  EXPECT_THAT(error.what(), HasSubstr("topic t partition 0: log truncation detected at offset 2"));
  EXPECT_THAT(input.values, ElementsAre("a", "lost"));
}

TEST_F(BuiltInSource, AnOffsetOutOfRangeIsAnErrorButNoTruncation) {
  open(0, 5);
  const Error error = read_until_failure();
  EXPECT_EQ(error.code(), kOffsetOutOfRange);
  EXPECT_THAT(error.what(), testing::Not(HasSubstr("truncation")));
}

TEST_F(BuiltInSource, GivesTheRecordsBeforeADamagedBatchAndThenNamesIt) {
  cluster.append(0, {"whole"});
  cluster.append(0, {"damaged"});
  cluster.change([](State& state) { state.logs[0].batches[1].back() ^= 1; });
  const Input& input = open(0);
  const Error error = read_until_failure();
  EXPECT_EQ(error.code(), kBadBatch);
  EXPECT_THAT(error.what(), HasSubstr("topic t partition 0"));
  EXPECT_THAT(input.values, ElementsAre("whole"));
}

TEST_F(BuiltInSource, ReadsFromTheFollowerThatTheLeaderNamesUntilThatFails) {
  cluster.change([](State& state) { state.logs[0].preferred_replica = 1; });
  cluster.append(0, {"a"});
  connect({{"client.rack", "north"}});
  Input& input = open(0);
  read(input, 1);
  cluster.change([](State& state) {
    EXPECT_EQ(state.served_bytes[0], 0);
    state.failing = 1;
  });
  cluster.append(0, {"b"});
  read(input, 2);
}

TEST_F(BuiltInSource, LeavesABrokerThatIsSilentAndNoLongerListed) {
  cluster.append(0, {"a"});
  Input& input = open(0);
  read(input, 1);
  cluster.change([](State& state) {
    state.silent = 0;
    state.logs[0] = {state.logs[0].batches, 1, 1, 1, 1};
  });
  cluster.append(0, {"b"});
  read(input, 2);
}

TEST_F(BuiltInSource, ATopicThatIsDeniedIsAnError) {
  cluster.change([](State& state) { state.topic_error = kTopicDenied; });
  open(0);
  EXPECT_EQ(read_until_failure().code(), kTopicDenied);
}

TEST_F(BuiltInSource, ABrokerThatIsTooOldIsNamedAtTheLookUp) {
  cluster.change([](State& state) { state.newest_fetch = 7; });
  EXPECT_THAT([&] { connect(); }, testing::Throws<Error>(testing::Property(&Error::code, kTooOld)));
}

TEST_F(BuiltInSource, TriesEachBootstrapServerAndEachAddressOfAName) {
  const std::string port = cluster.bootstrap().substr(cluster.bootstrap().find(':'));
  const Descriptor deaf(::socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ASSERT_EQ(::bind(deaf.number(), reinterpret_cast<sockaddr*>(&address), size), 0);
  ::getsockname(deaf.number(), reinterpret_cast<sockaddr*>(&address), &size);
  const std::string refusing = "127.0.0.1:" + std::to_string(ntohs(address.sin_port)) + ",";
  connect({{"bootstrap.servers", refusing + refusing + "localhost" + port}});
  read(open(0), 0);
}

}  // namespace
}  // namespace millrace::kafka::wire
