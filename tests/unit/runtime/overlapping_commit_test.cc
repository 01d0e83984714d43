// A stream thread that goes on while its commit is under way.
#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <string>
#include <vector>

#include "tests/unit/runtime/memory_app.h"
#include "worker/runtime/commit/write_room.h"

namespace millrace::runtime {
namespace {

using fakes::Delivery;
using fakes::Request;

constexpr Millis kSlowMs = 3000;

class OverlappingCommit : public MemoryApp {
 protected:
  using MemoryApp::MemoryApp;

  // Its first two records are committed. The third is in a commit whose `slow` request has been on its way for a
  // moment. Each later one takes as long.
  Host& committing_host(Request slow = Request::kEndTxn) {
    feed(2);
    Host& host = add_host();
    assign(host);
    EXPECT_TRUE(commits(2));
    time.run_for(1000);
    host.on_request = [this, slow](Request request) {
      requests.push_back(request);
      return Delivery{.request_ms = request == slow ? kSlowMs : 0};
    };
    feed(1);
    time.run_for(300);
    EXPECT_EQ(committed(), 2);
    return host;
  }

  // How far it has read, committed or not.
  [[nodiscard]] std::int64_t position_on(const Host& host) const {
    return host.worker->registry().task(task())->counters.inputs.at(0).position;
  }

  [[nodiscard]] TaskStatus status_on(const Host& host) const { return host.worker->registry().task(task())->status; }

  // Returns a moment after that offset has been committed.
  void await_offset(std::int64_t offset) {
    ASSERT_TRUE(time.run_until([&] { return committed() >= offset; }, kPatienceMs));
    ASSERT_EQ(committed(), offset);
    time.run_for(10);
  }

  std::vector<Request> requests;
};

TEST_F(OverlappingCommit, RecordsAreProcessedMeanwhileAndBelongToTheNextTransaction) {
  Host& host = committing_host();
  feed(4);
  ASSERT_TRUE(time.run_until([&] { return position_on(host) == 7; }, kSlowMs / 2));
  EXPECT_EQ(committed(), 2);
  EXPECT_EQ(count_on(host), 2);

  await_offset(3);
  EXPECT_EQ(copies(), 3U);
  EXPECT_EQ(count_on(host), 3);
  await_offset(7);
  EXPECT_EQ(copies(), 7U);
  EXPECT_EQ(count_on(host), 7);
}

TEST_F(OverlappingCommit, TheStatusIsThatOfTheCommitThatHasEnded) {
  Host& host = committing_host();
  await_offset(3);
  feed(1);
  time.run_for(300);
  feed(4);
  await_offset(4);
  EXPECT_EQ(status_on(host).processed_records, 4U);
}

TEST_F(OverlappingCommit, AFailedCommitLosesBothTransactions) {
  Host& host = committing_host();
  feed(4);
  ASSERT_TRUE(time.run_until([&] { return position_on(host) == 7; }, kSlowMs / 2));
  fence(host.worker->transactional_ids().front());
  EXPECT_EQ(failure_of(host), "Fenced");
  EXPECT_EQ(count_on(host), 2);
  EXPECT_EQ(copies(), 2U);

  host.on_request = nullptr;
  restart(host);
  ASSERT_TRUE(commits(7));
  EXPECT_EQ(count_on(host), 7);
  EXPECT_EQ(copies(), 7U);
}

TEST_F(OverlappingCommit, BothTransactionsShareTheWriteBuffers) {
  memory.write_buffers = 40'000;
  options.commit_interval_ms = 3'600'000;
  Host& host = add_host();
  assign(host);
  ASSERT_TRUE(commits(0));
  host.on_request = [](Request request) { return Delivery{.request_ms = request == Request::kEndTxn ? kSlowMs : 0}; };
  for (int key = 0; key < 2000; ++key) broker.append(kInput, {std::to_string(1000 + key), "1", 1000});
  time.run_for(kSlowMs / 2);
  const std::int64_t sealed = broker.log(kChangelog).high_watermark();
  ASSERT_GT(sealed, 10);
  // It has a third as much again, and then waits.
  EXPECT_NEAR(static_cast<double>(host.records_behind_commits), static_cast<double>(sealed) / 3, 3);
}

TEST(OpenBufferLimit, LeavesRoomToGoOnAndNeverPassesTheWhole) {
  EXPECT_EQ(open_buffer_limit(100, 0), 75U);
  EXPECT_EQ(open_buffer_limit(100, 20), 75U);
  EXPECT_EQ(open_buffer_limit(100, 76), 24U);
  EXPECT_EQ(open_buffer_limit(100, 130), 0U);
}

TEST_F(OverlappingCommit, ARevokedTaskIsReleasedOnlyOnceAllThatItProcessedIsCommitted) {
  Host& host = committing_host();
  feed(4);
  assignment.tasks.at(task()).revoked = true;
  host.worker->follow(assignment);
  await_offset(3);
  feed(1);
  time.run_for(kSlowMs / 2);
  EXPECT_FALSE(host.worker->member().released().contains(task()));

  await_offset(7);
  EXPECT_TRUE(host.worker->member().released().contains(task()));
  EXPECT_EQ(checkpoints.at(task()).offsets.at("in"), 7);
  time.run_for(2 * kSlowMs);
  EXPECT_EQ(copies(), 7U);
}

TEST_F(OverlappingCommit, ASavepointsCutWaitsForBothTransactions) {
  Host& host = committing_host();
  feed(4);
  ASSERT_TRUE(time.run_until([&] { return position_on(host) == 7; }, kSlowMs / 2));
  std::future<std::vector<TaskCut>> cuts = host.worker->threads().front().hold();
  ASSERT_TRUE(
      time.run_until([&] { return cuts.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }, kPatienceMs));
  EXPECT_EQ(cuts.get().at(0).offsets.at("in"), 7);
  EXPECT_EQ(committed(), 7);
  EXPECT_EQ(count_on(host), 7);
}

TEST_F(OverlappingCommit, AtLeastOnceSendsOffsetsOnlyOnceTheBrokerHasTheirResults) {
  options.exactly_once = false;
  Host& host = committing_host(Request::kProduce);
  feed(4);
  ASSERT_TRUE(time.run_until([&] { return position_on(host) == 7; }, kSlowMs / 2));
  EXPECT_EQ(std::ranges::count(requests, Request::kTxnOffsetCommit), 0);
  await_offset(3);
  EXPECT_GE(copies(), 3U);
}

TEST_F(OverlappingCommit, ATaskThatTakesOverCommitsWhatWasWaitingAtOnce) {
  options.commit_interval_ms = 3'600'000;
  Host& host = add_host();
  assign(host);
  ASSERT_TRUE(commits(0));
  kill(host);
  fence(unfenced);
  feed(5);
  start(host);
  time.run_for(100);
  assign(host);
  ASSERT_TRUE(commits(5));
  feed(1);
  time.run_for(kPatienceMs);
  EXPECT_EQ(committed(), 5);
}

class WithoutChangelog : public OverlappingCommit {
 protected:
  WithoutChangelog()
      : OverlappingCommit(
            "[{name: f, stream: {topic: in}, steps: [{count: {store: {name: counts, changelog: false}}}]}]") {}
};

TEST_F(WithoutChangelog, AStoreGetsTheCommitThatWasUnderWayWhenItsWorkerRejoined) {
  Host& host = committing_host();
  feed(4);
  ASSERT_TRUE(time.run_until([&] { return position_on(host) == 7; }, kSlowMs / 2));
  const std::string transactional_id = host.worker->transactional_ids().front();
  host.worker.reset();
  time.run_for(kSlowMs);
  ASSERT_EQ(committed(), 3);

  host.on_request = nullptr;
  fence(transactional_id);
  assign(rejoin(host));
  ASSERT_TRUE(commits(7));
  EXPECT_EQ(count_on(host), 7);
}

class ManyOverlappingTasks : public OverlappingCommit {
 protected:
  static constexpr int kPartitions = 40;
  ManyOverlappingTasks() : OverlappingCommit(kCounts, kPartitions) {}
};

TEST_F(ManyOverlappingTasks, OneThatLeavesHoldsUpNoneOfThoseThatShareItsQueue) {
  Host& host = add_host();
  host.most_fetched = 100;
  for (int partition = 0; partition < kPartitions; ++partition) {
    assign(host, partition);
    ASSERT_TRUE(commits(0, partition));
  }
  host.on_request = [](Request request) { return Delivery{.request_ms = request == Request::kEndTxn ? kSlowMs : 0}; };
  feed(1, kPartitions - 1);
  assignment.tasks.at(task(kPartitions - 1)).revoked = true;
  time.run_for(300);
  host.worker->follow(assignment);
  feed(1, kPartitions - 1);
  time.run_for(kSlowMs);
  for (int partition = kPartitions - 1; partition >= kPartitions - 4; --partition) feed(600, partition);
  const int before = host.records_behind_commits;
  time.run_for(kSlowMs / 2);
  EXPECT_EQ(host.records_behind_commits - before, 3 * 600);
  for (int partition = kPartitions - 4; partition < kPartitions - 1; ++partition) {
    EXPECT_TRUE(commits(600, partition));
    EXPECT_EQ(count_on(host, partition), 600);
  }
}

}  // namespace
}  // namespace millrace::runtime
