// A standby's copy, turn by turn.
#include "worker/runtime/restore/task_copy.h"

#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <string>

#include "tests/fakes/memory_clients.h"
#include "tests/unit/runtime/memory_app.h"

namespace millrace::runtime {
namespace {

// It never reaches the end of its changelog, and so becomes warm while a replay thread has a write in hand.
class ChasingCopy : public MemoryApp {
 protected:
  // Key k is counted once, and then again in a later commit.
  ChasingCopy() {
    assign(add_host());
    feed(1);
    EXPECT_TRUE(commits(1));
    feed(1);
    EXPECT_TRUE(commits(2));
    options.application_id = fakes::kApplicationId;
  }

  // Starts with an empty disk.
  void chase() {
    copy.emplace(tools, task(), report, nullptr);
    write_rows(Warmth::kNearLag);
    standby.most_fetched = 100;
    memory.fetched = 0;  // So that a turn takes one batch.
    while (!copy->warmth().near_end()) turn(0);
    write_rows(Warmth::kNearLag);
    ASSERT_FALSE(copy->warmth().warm());
    turn(Warmth::kLongestChaseMs);
    ASSERT_TRUE(copy->warmth().warm());
  }

  void write_rows(std::int64_t count) {
    while (count-- > 0) broker.append(kChangelog, {std::to_string(count), std::string(8, '\0'), 1000});
  }

  void turn(Millis now) {
    time.run_for(1);
    copy->advance(0, false, now);
    copy->publish(TaskCopy::Role::kStandby, now);
  }

  Host standby;
  LocalState state{standby.disk.mount(), time};
  fakes::MemoryClients clients{broker, time, standby};
  Published<AppTopics> catalog{topics};
  assignment::InstanceId instance = "standby";
  Context context{*topology, options, memory, topics, catalog, instance, clients, clients, time, time};
  std::unique_ptr<kafka::Source> source = clients.make_source({});
  Wakeup wakeup;
  ReplayThreads threads{time, wakeup, 1};
  RestoreTools tools{context, state, nullptr, *source, wakeup, threads};
  std::shared_ptr<Published<TaskReport>> report = std::make_shared<Published<TaskReport>>();
  std::optional<TaskCopy> copy;
};

TEST_F(ChasingCopy, IsOfferedForAMoveAndForSnapshots) {
  ASSERT_NO_FATAL_FAILURE(chase());
  EXPECT_TRUE(report->get()->copy.warm);
  EXPECT_TRUE(report->get()->status.running);
}

TEST_F(ChasingCopy, IsNotIfItBeganAfterTheChangelogWasCut) {
  broker.delete_records_before({{kChangelog, 1}});
  ASSERT_NO_FATAL_FAILURE(chase());
  EXPECT_FALSE(report->get()->copy.warm);
  EXPECT_FALSE(report->get()->status.running);
}

}  // namespace
}  // namespace millrace::runtime
