// The stream thread, the commit and the restorer, on the Kafka in memory.
#include <gmock/gmock.h>

#include <utility>

#include "tests/unit/runtime/memory_app.h"
#include "worker/runtime/status/store_route.h"

namespace millrace::runtime {
namespace {

using fakes::Delivery;
using fakes::Request;
using testing::ElementsAre;
using testing::HasSubstr;

class StreamThreadTest : public MemoryApp {};

TEST_F(StreamThreadTest, CommitsItsStartBeforeAnyStateAndThenNothingWhileIdle) {
  assign(add_host());
  ASSERT_TRUE(commits(0));
  EXPECT_EQ(broker.log(kChangelog).high_watermark(), 0);

  feed(3);
  ASSERT_TRUE(commits(3));
  const Millis changed_at = broker.changed_at();
  time.run_for(60'000);
  EXPECT_EQ(broker.changed_at(), changed_at);
  // The broker would forget the offsets in the end.
  time.run_for(1'800'000);
  EXPECT_GT(broker.changed_at(), changed_at);
}

TEST_F(StreamThreadTest, CommitsPastAbortedRecordsAndMarkers) {
  const fakes::ProducerId producer = *broker.init_producer("other", kPatienceMs);
  std::int64_t end = 0;
  feed(1);
  broker.add_partitions(producer, {kInput});
  broker.produce(producer, kInput, 0, {{"k", "1", 1000}}, end);
  Host& host = add_host();
  assign(host);
  ASSERT_TRUE(time.run_until([&] { return committed() == 1; }, kPatienceMs));
  broker.end_transaction(producer, false);
  EXPECT_TRUE(commits(3));
  EXPECT_EQ(count_on(host), 1);
}

TEST_F(StreamThreadTest, AFullWriteBufferBringsTheCommitForward) {
  options.commit_interval_ms = 3'600'000;
  memory.write_buffers = 1000;
  assign(add_host());
  ASSERT_TRUE(commits(0));
  for (int key = 0; key < 100; ++key) broker.append(kInput, {std::to_string(key), "1", 1000});
  EXPECT_TRUE(time.run_until([&] { return committed() > 50; }, 1000));
}

TEST_F(StreamThreadTest, ARevokedTaskCommitsAtOnceAndLeavesACheckpoint) {
  options.commit_interval_ms = 3'600'000;
  Host& host = add_host();
  assign(host);
  ASSERT_TRUE(commits(0));
  feed(5);
  time.run_for(100);
  ASSERT_EQ(committed(), 0);

  assignment.tasks.at(task()).revoked = true;
  host.worker->follow(assignment);
  ASSERT_TRUE(commits(5));
  time.run_for(10);
  EXPECT_EQ(checkpoints.at(task()).offsets.at("in"), 5);
  EXPECT_TRUE(host.worker->member().released().contains(task()));
}

TEST_F(StreamThreadTest, InputThatIsMovedToDiskComesOnceAndInOrder) {
  memory.fetched = 10'000;
  feed(2000);
  Host& host = add_host();
  host.most_fetched = 70;
  assign(host);
  ASSERT_TRUE(commits(2000));
  int next = 0;
  for (const fakes::StoredRecord* copy : broker.committed_records(kCopies))
    ASSERT_EQ(copy->value, std::to_string(next++));
  EXPECT_EQ(next, 2000);
}

class ManyTasks : public MemoryApp {
 protected:
  static constexpr int kPartitions = 12;
  ManyTasks() : MemoryApp(kCounts, kPartitions) {}
};

TEST_F(ManyTasks, ThoseThatShareAQueueEachGetTheirOwnRecords) {
  Host& host = add_host();
  host.most_fetched = 3;
  for (int partition = 0; partition < kPartitions; ++partition) {
    feed(10 + partition, partition);
    assign(host, partition);
  }
  for (int partition = 0; partition < kPartitions; ++partition) EXPECT_TRUE(commits(10 + partition, partition));
  for (int partition = 0; partition < kPartitions; ++partition) EXPECT_EQ(count_on(host, partition), 10 + partition);
}

class CommitTest : public MemoryApp {
 protected:
  // It has committed two records.
  Host& running_host() {
    options.faults.after = [this](CommitStep step) {
      if (after) after(step);
    };
    feed(2);
    Host& host = add_host();
    assign(host);
    EXPECT_TRUE(commits(2));
    return host;
  }

  void lose_next_marker(const kafka::Partition& lost) {
    broker.hooks.marker_delay = [lost, done = false](const kafka::Partition& partition, const auto& /*contents*/,
                                                     bool /*commit*/) mutable {
      return partition != lost || std::exchange(done, true) ? std::optional<Millis>(0) : std::nullopt;
    };
  }

  // Feeds a record, and lets the host die in its commit.
  void die_after(CommitStep last, Host& host) {
    after = [last](CommitStep step) {
      if (step == last) throw TryAgain("Killed", "");
    };
    feed(1);
    ASSERT_EQ(failure_of(host), "Killed");
    after = nullptr;
  }

  std::function<void(CommitStep)> after;
};

TEST_F(CommitTest, QueriesSeeACommitOnlyOnceTheBrokerHasIt) {
  Host& host = running_host();
  std::vector<std::int64_t> seen;
  after = [&](CommitStep /*step*/) { seen.push_back(count_on(host)); };
  feed(1);
  ASSERT_TRUE(commits(3));
  EXPECT_THAT(seen, ElementsAre(2, 2, 2, 2, 3));
}

TEST_F(CommitTest, ACrashAtAnyStepCountsEachRecordOnce) {
  Host& host = running_host();
  for (const CommitStep step : {CommitStep::kFlushed, CommitStep::kChangelogsWritten, CommitStep::kOffsetsSent,
                                CommitStep::kCommitted, CommitStep::kApplied}) {
    die_after(step, host);
    restart(host);
    feed(1);
    ASSERT_TRUE(commits(fed));
    EXPECT_EQ(count_on(host), fed);
    EXPECT_EQ(copies(), static_cast<std::size_t>(fed));
  }
}

TEST_F(CommitTest, AFencedWorkerCommitsAndAppliesNothingMore) {
  Host& zombie = running_host();
  fence(zombie.worker->transactional_ids().front());
  feed(1);
  EXPECT_EQ(failure_of(zombie), "Fenced");
  EXPECT_EQ(committed(), 2);
  EXPECT_EQ(count_on(zombie), 2);
}

TEST_F(CommitTest, AnUnansweredRequestEndsTheInstanceAfterItsCommit) {
  Host& host = running_host();
  host.on_request = [](Request request) {
    return request == Request::kEndTxn ? Delivery{.kind = Delivery::Kind::kOvertaken, .late_ms = 500} : Delivery();
  };
  feed(1);
  ASSERT_TRUE(commits(3));
  feed(1);
  EXPECT_EQ(failure_of(host), "RequestUnanswered");
  EXPECT_EQ(committed(), 3);
}

TEST_F(CommitTest, OffsetsThatLostTheirMarkerAreRepairedFromTheChangelog) {
  Host& host = running_host();
  lose_next_marker(fakes::kOffsetsPartition);
  feed(1);
  ASSERT_TRUE(time.run_until([&] { return copies() == 3; }, kPatienceMs));
  die_after(CommitStep::kOffsetsSent, host);
  restart(host);
  ASSERT_EQ(committed(), 2);
  ASSERT_TRUE(commits(4));
  EXPECT_EQ(count_on(host), 4);
  EXPECT_EQ(copies(), 4U);
  EXPECT_THAT(restore_on(host).note, HasSubstr("whose marker the broker has lost"));
}

TEST_F(CommitTest, AChangelogThatLostItsMarkerStopsTheAppThoughTheLocalCopyHasTheCommit) {
  Host& host = running_host();
  lose_next_marker(kChangelog);
  feed(1);
  ASSERT_TRUE(time.run_until([&] { return committed() == 3; }, kPatienceMs));
  restart(host);
  broker.abort_hanging(kChangelog, broker.log(kChangelog).open.begin()->first);
  EXPECT_EQ(failure_of(host), "StateBehindOffsets");
}

class RestorerTest : public CommitTest {};

TEST_F(RestorerTest, ARestartReplaysOnlyWhatItsDiskLacks) {
  Host& host = running_host();
  restart(host);
  feed(1);
  ASSERT_TRUE(commits(3));
  EXPECT_EQ(restore_on(host).source, "local");
  EXPECT_EQ(restore_on(host).restored_records, 0);

  host.disk.lose();
  restart(host);
  feed(1);
  ASSERT_TRUE(commits(4));
  EXPECT_EQ(restore_on(host).source, "changelog");
  EXPECT_EQ(restore_on(host).restored_records, 2);
  EXPECT_EQ(count_on(host), 4);
}

TEST_F(RestorerTest, AStandbyFollowsCommitsAndNotOpenTransactions) {
  Host& owner = running_host();
  Host& standby = add_host();
  assignment.tasks.at(task()).standbys = {standby.worker->id()};
  standby.worker->follow(assignment);
  feed(1);
  EXPECT_TRUE(time.run_until([&] { return count_on(standby) == 3; }, kPatienceMs));

  owner.on_request = [](Request request) {
    return Delivery{.kind = Delivery::Kind::kAnswered, .request_ms = request == Request::kEndTxn ? 3000 : 0};
  };
  std::int64_t seen = 0;
  time.after(2000, [&] { seen = count_on(standby); });
  feed(1);
  EXPECT_TRUE(time.run_until([&] { return count_on(standby) == 4; }, kPatienceMs));
  EXPECT_EQ(seen, 3);
}

TEST_F(RestorerTest, ANewOwnerWaitsForEachMarkerOfTheLastCommit) {
  Host& host = running_host();
  for (const kafka::Partition& slow : {kChangelog, fakes::kOffsetsPartition}) {
    broker.hooks.marker_delay = [slow](const kafka::Partition& partition, const auto& /*contents*/, bool /*commit*/) {
      return std::optional<Millis>(partition == slow ? 2000 : 0);
    };
    die_after(CommitStep::kCommitted, host);
    broker.hooks.marker_delay = nullptr;
    kill(host);
    assign(start(host));
    time.run_for(1000);
    EXPECT_EQ(host.worker->member().restoring().size(), 1U) << slow.topic;
    feed(1);
    ASSERT_TRUE(commits(fed));
    EXPECT_EQ(count_on(host), fed);
  }
}

TEST_F(RestorerTest, ATransactionThatHangsInTheChangelogIsNamed) {
  Host& host = running_host();
  lose_next_marker(kChangelog);
  die_after(CommitStep::kApplied, host);
  host.disk.lose();
  restart(host);
  time.run_for(10'000);
  EXPECT_THAT(restore_on(host).note, HasSubstr("open in topic app-counts-changelog partition 0"));
}

TEST_F(RestorerTest, ItGoesOnOnceTheBrokerAnswersAgain) {
  Host& host = running_host();
  host.on_request = [&, until = time.now() + 3000](Request /*request*/) {
    return Delivery{time.now() < until ? Delivery::Kind::kUnanswered : Delivery::Kind::kAnswered};
  };
  restart(host);
  feed(1);
  ASSERT_TRUE(commits(3));
  EXPECT_EQ(count_on(host), 3);
}

TEST_F(RestorerTest, AZombieDoesNotTakeTheNextOwnersPurgeForAGap) {
  Host& zombie = running_host();
  // It is paused after it has read the group's offsets.
  zombie.on_request = [&, last = Request::kMetadata](Request request) mutable {
    if (std::exchange(last, request) == Request::kOffsetFetch) {
      feed(3);
      broker.set_offset(kInput, 5);
      broker.delete_records_before({{kInput, 5}});
    }
    return Delivery();
  };
  restart(zombie);
  EXPECT_NE(failure_of(zombie), "InputGap");
}

TEST_F(RestorerTest, ACutChangelogStopsOnlyAWorkerWithoutAWholeCopy) {
  Host& host = running_host();
  feed(1);
  ASSERT_TRUE(commits(3));
  broker.delete_records_before({{kChangelog, 1}});
  restart(host);
  feed(1);
  ASSERT_TRUE(commits(4));
  EXPECT_THAT(restore_on(host).note, HasSubstr("has been cut"));

  host.disk.lose();
  restart(host);
  EXPECT_EQ(failure_of(host), "ChangelogCut");
}

TEST_F(RestorerTest, InputThatWasDeletedUnreadStopsTheAppUntilItsOffsetIsSet) {
  Host& host = running_host();
  kill(host);
  feed(3);
  broker.delete_records_before({{kInput, 4}});
  assign(start(host));
  EXPECT_EQ(failure_of(host), "InputGap");

  broker.set_offset(kInput, 4);
  restart(host);
  ASSERT_TRUE(commits(5));
  EXPECT_EQ(count_on(host), 3);
}

class GlobalTable : public MemoryApp {
 protected:
  GlobalTable()
      : MemoryApp(
            "[{name: t, globalTable: {topic: rows}}, "
            "{name: f, stream: {topic: in}, steps: [{join: {with: t, value: right}}, {to: {topic: copies}}]}]") {}
};

TEST_F(GlobalTable, AnswersNoQueriesOnceNothingFollowsItsTopic) {
  Host& host = add_host();
  const auto registry = host.worker->shared_registry();
  ASSERT_TRUE(time.run_until([&] { return route_to_global(*registry, 0).local != nullptr; }, kPatienceMs));
  host.worker.reset();
  EXPECT_EQ(route_to_global(*registry, 0).local, nullptr);
}

}  // namespace
}  // namespace millrace::runtime
