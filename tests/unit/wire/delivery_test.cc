#include "common/kafka/wire/delivery.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "common/kafka/wire/batch_builder.h"
#include "common/kafka/wire/codec.h"
#include "common/kafka/wire/produce_errors.h"
#include "tests/unit/wire/model_cluster.h"

namespace millrace::kafka::wire {
namespace {

using enum TransactionProtocol;
using Goal = Delivery::Goal;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr Millis kTimeoutMs = 10'000;

// A delivery and the cluster that it writes to. Requests wait in `sent` until the test serves them.
struct Scene {
  explicit Scene(TransactionProtocol protocol, int brokers = 1, const std::string& id = "id")
      : cluster(protocol, brokers), delivery({id, kTimeoutMs, kTimeoutMs}) {
    if (id.empty()) return;
    delivery.add(Goal::kInitialise);
    run();
  }

  void write(int partition, const std::string& value, std::int64_t* end = nullptr) {
    BatchBuilder builder;
    EXPECT_TRUE(builder.append(std::nullopt, value, 1, {}, value.size() + 100));
    Compressor none(Codec::kNone);
    ByteBuffer scratch;
    OutgoingBatch batch{{"t", partition}, builder.finish(none, scratch), 1};
    if (end != nullptr) batch.ends.push_back({end, 1});
    delivery.add(std::move(batch));
  }

  void commit(std::int64_t offset) {
    delivery.add(Delivery::Offsets{"group", {{{"in", 0}, {offset}}}});
    delivery.add(Goal::kCommit);
  }

  void step() {
    for (Call& call : delivery.step(cluster.metadata, now)) sent.emplace_back(std::move(call), delivery.sender());
  }

  Answer serve(const std::pair<Call, Sender>& request) {
    return cluster.serve(request.first.node, request.second, request.first.message);
  }

  // In place of the cluster's, for the oldest request.
  std::pair<Call, Sender> answer(const Answer& answer) {
    auto request = std::move(sent.front());
    sent.pop_front();
    delivery.on_answer(request.first, answer, now);
    step();
    return request;
  }

  // Serves what is on its way, and names it.
  std::string round_trip() {
    step();
    std::string names;
    for (std::size_t left = sent.size(); left > 0; --left) {
      names += (names.empty() ? "" : " ") + std::string(api_of(sent.front().first.message, kFirst).name);
      answer(serve(sent.front()));
    }
    return names;
  }

  std::vector<std::string> run() {
    std::vector<std::string> trips;
    for (int idle = 0; idle < 2; now += 250) {
      trips.push_back(round_trip());
      idle = trips.back().empty() ? idle + 1 : 0;
    }
    std::erase(trips, "");
    return trips;
  }

  template <typename Kind>
  void run_until() {
    for (step(); !std::holds_alternative<Kind>(sent.at(0).first.message);) answer(serve(sent.front()));
  }

  // So that the coordinators are known, and the brokers know the producer.
  void warm_up() {
    for (int i = 0; i < ModelCluster::kPartitions; ++i) write(i, "first");
    commit(1);
    run();
  }

  [[nodiscard]] ErrorCode failure() const { return delivery.failure() ? delivery.failure()->code() : kNoError; }

  ModelCluster cluster;
  Delivery delivery;
  std::deque<std::pair<Call, Sender>> sent;
  Millis now = 0;
};

const Answer kLost{.error = kTransport, .may_arrive = true};

Answer refusal(ErrorCode error, const std::string& cause = "") {
  return {.partitions = {{{"t", 0}, error, -1, cause}}};
}

TEST(Delivery, ACommitTakesAsFewRoundTripsAsItsProtocolAllows) {
  const auto trips = [](TransactionProtocol protocol, int brokers) {
    Scene scene(protocol, brokers);
    scene.warm_up();
    for (int i = 0; i < 4; ++i) scene.write(i, "v");
    scene.commit(2);
    return scene.run();
  };
  EXPECT_THAT(trips(kSecond, 1), ElementsAre("Produce TxnOffsetCommit", "EndTxn"));
  EXPECT_THAT(trips(kFirst, 1), ElementsAre("AddPartitionsToTxn AddOffsetsToTxn", "Produce TxnOffsetCommit", "EndTxn"));
  // Brokers take turns to add their partitions.
  EXPECT_THAT(trips(kSecond, 2), ElementsAre("Produce", "Produce", "TxnOffsetCommit", "EndTxn"));
  EXPECT_EQ(trips(kSecond, 4), trips(kFirst, 4));
}

TEST(Delivery, AnEmptyCommitAsksNothing) {
  Scene scene(kSecond);
  scene.delivery.add(Delivery::Offsets{"group"});
  scene.delivery.add(Goal::kCommit);
  EXPECT_THAT(scene.run(), IsEmpty());
  EXPECT_EQ(scene.delivery.goals_reached(), 2U);
  EXPECT_FALSE(scene.delivery.next_step(scene.now));
}

TEST(Delivery, TheNextTransactionWaitsForTheCommitAndDiesWithIt) {
  Scene scene(kSecond);
  scene.write(0, "a");
  scene.commit(1);
  scene.write(0, "b");
  scene.run_until<EndTxn>();
  EXPECT_EQ(scene.sent.size(), 1U);
  scene.answer({.error = kProducerFenced});
  EXPECT_EQ(scene.failure(), kFenced);
  scene.delivery.close();
  EXPECT_THAT(scene.run(), IsEmpty());
  EXPECT_THAT(scene.cluster.logs[0].pending, ElementsAre("a"));
}

TEST(Delivery, OnlyOneBatchIsInFlightUntilTheBrokerKnowsTheProducerAndThenFive) {
  Scene scene(kSecond);
  for (int i = 0; i < 9; ++i) scene.write(0, "v");
  EXPECT_EQ(scene.round_trip(), "Produce");
  EXPECT_EQ(scene.sent.size(), 5U);
}

TEST(Delivery, ARequestKeepsToItsLimit) {
  Scene scene(kSecond);
  for (int i = 0; i < 4; ++i) scene.write(i, std::string(Outbox::kMaxRequestBytes * 2 / 5, 'v'));
  EXPECT_EQ(scene.round_trip(), "Produce Produce");
}

TEST(Delivery, AnUnansweredRequestEndsAProducerOfTheFirstProtocolAfterThatCommit) {
  for (const TransactionProtocol protocol : {kFirst, kSecond}) {
    Scene scene(protocol);
    scene.commit(1);
    scene.write(0, "next");
    scene.run_until<EndTxn>();
    scene.answer(kLost);
    scene.run();
    EXPECT_EQ(scene.delivery.goals_reached(), 2U);
    EXPECT_EQ(scene.failure(), protocol == kFirst ? kRequestUnanswered : kNoError);
  }
}

TEST(Delivery, ARequestThatWasNeverSentLeavesNoDoubt) {
  Scene scene(kFirst);
  scene.commit(1);
  scene.write(0, "next");
  scene.run_until<EndTxn>();
  scene.answer({.error = kTransport});
  scene.run();
  EXPECT_EQ(scene.failure(), kNoError);
}

TEST(Delivery, ARefusedRecordNamesItsPlaceAndCauseAndItsTransactionIsAborted) {
  Scene scene(kFirst);
  scene.write(0, "v");
  scene.run_until<Produce>();
  scene.answer(refusal(87, "Compacted topic cannot accept message without key"));
  ASSERT_EQ(scene.failure(), 87);
  EXPECT_THAT(scene.delivery.failure()->what(), HasSubstr("topic t partition 0: Compacted topic cannot"));
  scene.delivery.close();
  EXPECT_THAT(scene.run(), ElementsAre("EndTxn"));
  EXPECT_FALSE(scene.cluster.has_open_transaction());
  EXPECT_TRUE(scene.delivery.is_closed());
}

TEST(Delivery, UnderTheFirstProtocolNoAbortOvertakesAWrite) {
  Scene scene(kFirst);
  scene.write(0, "v");
  scene.run_until<Produce>();
  scene.delivery.close();
  scene.step();
  EXPECT_EQ(scene.sent.size(), 1U);
  scene.answer(kLost);
  EXPECT_THAT(scene.run(), IsEmpty());
  EXPECT_TRUE(scene.delivery.is_closed());
}

TEST(Delivery, ADuplicateCountsAsWrittenUnlessItsOffsetIsWanted) {
  for (const bool wanted : {false, true}) {
    Scene scene(kSecond);
    std::int64_t end = 0;
    scene.write(0, "v", wanted ? &end : nullptr);
    scene.delivery.add(Goal::kFlush);
    scene.step();
    scene.answer(refusal(kDuplicateSequence));
    EXPECT_EQ(scene.delivery.goals_reached(), wanted ? 1U : 2U);
    EXPECT_EQ(scene.failure(), wanted ? kRequestUnanswered : kNoError);
  }
}

TEST(Delivery, ABatchThatWasOvertakenIsNeverTakenForWritten) {
  Scene scene(kFirst, 1, "");
  scene.warm_up();
  scene.write(0, "a");
  scene.write(0, "b");
  scene.delivery.add(Goal::kFlush);
  scene.step();
  scene.cluster.logs[0] = {};  // The broker has forgotten the producer.
  scene.answer(refusal(kNotEnoughReplicas));
  scene.run();
  EXPECT_EQ(scene.failure(), kOutOfOrderSequence);
}

TEST(Delivery, ATimeOutNamesTheLastProblemAndAQuotaPutsItOff) {
  Scene scene(kSecond);
  scene.write(0, "v");
  scene.step();
  Answer throttled = refusal(kNotEnoughReplicas, "too few replicas");
  throttled.throttle_ms = 5000;
  scene.answer(throttled);
  scene.now += kTimeoutMs + 5000;
  scene.step();
  EXPECT_EQ(scene.failure(), kNoError);
  ++scene.now;
  scene.step();
  ASSERT_EQ(scene.failure(), kRecordsTimedOut);
  EXPECT_THAT(scene.delivery.failure()->what(), HasSubstr("too few replicas"));
}

TEST(Delivery, ADeniedTopicIsNamedThoughOthersWereNotAttempted) {
  Scene scene(kFirst);
  scene.write(0, "v");
  scene.step();
  scene.answer({.partitions = {{{"a", 0}, kOperationNotAttempted}, {{"t", 0}, kTopicDenied}}});
  ASSERT_EQ(scene.failure(), kTopicDenied);
  EXPECT_THAT(scene.delivery.failure()->what(), HasSubstr("topic t"));
}

TEST(Delivery, ManyOffsetsGoInSeveralRequests) {
  Scene scene(kSecond);
  Delivery::Offsets many{"group"};
  for (int i = 0; i < 200; ++i) many.offsets[{"in", i}] = {i, std::string(4000, 'm')};
  scene.delivery.add(std::move(many));
  scene.delivery.add(Goal::kCommit);
  EXPECT_EQ(std::ranges::count(scene.run(), "TxnOffsetCommit"), 4);
  EXPECT_EQ(scene.cluster.offsets.size(), 200U);
}

// Moves leaders and coordinators, refuses requests, and breaks connections whose requests then arrive at any time.
class Storm {
 public:
  Storm(Scene& scene, unsigned seed) : scene_(scene), random_(seed) {}

  void blow() {
    scene_.now += pick(5);
    scene_.step();
    if (pick(40) == 0) scene_.cluster.metadata.topics["t"].partitions.at(pick(4)).leader = static_cast<NodeId>(pick(3));
    if (pick(60) == 0) scene_.cluster.coordinator = static_cast<NodeId>(pick(3));
    if (!late_.empty() && pick(10) == 0) {
      std::swap(late_.at(pick(late_.size())), late_.back());
      scene_.serve(late_.back());
      late_.pop_back();
    }
    if (scene_.sent.empty()) return;
    const NodeId node = scene_.sent.at(pick(scene_.sent.size())).first.node;
    if (pick(25) == 0) return reset(node);
    bring_forward(node);
    const bool is_write = std::holds_alternative<Produce>(scene_.sent.front().first.message);
    if (pick(12) == 0) {
      scene_.answer({.error = is_write ? kNotEnoughReplicas : kConcurrentTransactions});
    } else {
      const Answer answer = scene_.serve(scene_.sent.front());
      scene_.answer(is_write && pick(15) == 0 ? Answer{.error = kNotEnoughReplicasAfterAppend} : answer);
    }
  }

  unsigned pick(std::size_t choices) { return static_cast<unsigned>(random_() % choices); }

 private:
  void bring_forward(NodeId node) {
    const auto oldest = std::ranges::find(scene_.sent, node, [](const auto& each) { return each.first.node; });
    std::rotate(scene_.sent.begin(), oldest, oldest + 1);
  }

  void reset(NodeId node) {
    for (auto left = std::ranges::count(scene_.sent, node, [](const auto& each) { return each.first.node; }); left > 0;
         --left) {
      bring_forward(node);
      late_.push_back(scene_.answer(kLost));
    }
  }

  Scene& scene_;
  std::mt19937 random_;
  std::vector<std::pair<Call, Sender>> late_;
};

struct Weather {
  bool is_exact = true;
  bool finished = false;
};

// Whatever is committed must be the records of the first so many transactions, with the offset of the last of them.
Weather weather(TransactionProtocol protocol, const std::string& id, unsigned seed, bool heeds_unanswered = true) {
  constexpr int kTransactions = 5;
  Scene scene(protocol, 3, id);
  if (!heeds_unanswered) scene.delivery.ignore_unanswered_requests();
  Storm storm(scene, seed);
  std::vector<std::map<int, std::vector<std::string>>> after(1);
  std::array<std::int64_t, ModelCluster::kPartitions> ends{};
  for (int number = 1; number <= kTransactions; ++number) {
    after.push_back(after.back());
    for (unsigned left = 1 + storm.pick(15); left > 0; --left) {
      const unsigned partition = storm.pick(ends.size());
      auto& values = after.back()[static_cast<int>(partition)];
      values.push_back(std::to_string(values.size()));
      scene.write(static_cast<int>(partition), values.back(), &ends.at(partition));
    }
    if (!id.empty()) scene.commit(number);
  }
  if (id.empty()) scene.delivery.add(Goal::kCommit);

  Weather seen;
  const auto holds = [&](std::size_t commits) {
    return std::ranges::all_of(std::array{0, 1, 2, 3},
                               [&](int i) { return scene.cluster.logs[i].committed == after.at(commits)[i]; });
  };
  while (!seen.finished && !scene.delivery.failure()) {
    storm.blow();
    seen.finished = scene.delivery.goals_reached() == (id.empty() ? 1 : 1 + kTransactions);
    if (!id.empty() && !holds(static_cast<std::size_t>(scene.cluster.offsets[{"in", 0}]))) return {.is_exact = false};
  }
  if (!seen.finished) {
    if (heeds_unanswered) {
      EXPECT_EQ(scene.failure(), protocol == kFirst && !id.empty() ? kRequestUnanswered : kNoError) << seed;
    }
    return seen;
  }
  seen.is_exact = holds(kTransactions);
  for (int i = 0; i < ModelCluster::kPartitions; ++i) {
    EXPECT_EQ(ends.at(static_cast<std::size_t>(i)), scene.cluster.logs[i].end) << seed;
  }
  return seen;
}

TEST(Delivery, IsExactUnderRandomFaults) {
  int first_finished = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    const Weather first = weather(kFirst, "id", seed);
    first_finished += first.finished ? 1 : 0;
    EXPECT_TRUE(first.is_exact) << seed;
    EXPECT_TRUE(weather(kSecond, "id", seed).is_exact) << seed;
    EXPECT_TRUE(weather(kFirst, "", seed).is_exact) << seed;
  }
  EXPECT_GT(first_finished, 5);
}

TEST(Delivery, TheRandomFaultsDoHarmWithoutTheRuleOnUnansweredRequests) {
  unsigned seed = 0;
  while (seed < 500 && weather(kFirst, "id", seed, false).is_exact) ++seed;
  EXPECT_LT(seed, 500U);
}

}  // namespace
}  // namespace millrace::kafka::wire
