#include <gmock/gmock.h>

#include <memory>
#include <utility>

#include "worker/runtime/status/store_route.h"
#include "worker/runtime/status/worker_status.h"

namespace millrace::runtime {
namespace {

// The instance "me" owns flow_0 under epoch 7, and stands by for flow_1.
class PublishedStatus : public testing::Test {
 protected:
  PublishedStatus() {
    assignment::ControlState control;
    control.assignment.workers = {{"me", {.endpoint = "me:1"}}, {"other", {.endpoint = "other:1"}}};
    control.assignment.tasks[{"flow", 0}] = {.owner = "me", .epoch = 7, .standbys = {"other"}};
    control.assignment.tasks[{"flow", 1}] = {.owner = "other", .epoch = 7, .standbys = {"me"}};
    registry->member.set({.control = std::make_shared<assignment::ControlState>(control), .leader = true});
    registry->restorer.set({.tasks = {{{"flow", 0}, active}, {{"flow", 1}, standby}}});
    registry->confirmed_until.set(1000);
    active->set(
        {.status = {.id = "flow_0", .active = true, .lag = 5}, .epoch = 7, .has_role = true, .readers = {nullptr}});
    standby->set({.status = {.id = "flow_1", .lag = 100}, .has_role = true, .readers = {nullptr}});
  }

  void commit_on(std::size_t thread, const char* subtopology) {
    registry->stream_threads[thread].update([&](StreamThreadReport& report) {
      report.statistics.commits.observe(0.5);
      report.statistics.add_latency(subtopology, 1000);
    });
  }

  std::shared_ptr<Published<TaskReport>> active = std::make_shared<Published<TaskReport>>();
  std::shared_ptr<Published<TaskReport>> standby = std::make_shared<Published<TaskReport>>();
  std::shared_ptr<StatusRegistry> registry =
      std::make_shared<StatusRegistry>("me", assignment::TopologyFingerprint{"v", {{"flow", {2, true}}}}, 2);
  WorkerReport worker{.state = WorkerState::kRunning, .registry = registry};
};

TEST(Published, AReaderKeepsTheValueThatItGot) {
  Published<int> number(1);
  const auto first = number.get();
  EXPECT_EQ(number.get(), first);
  number.update([](int& value) { ++value; });
  EXPECT_EQ(std::pair(*first, *number.get()), std::pair(1, 2));
}

TEST_F(PublishedStatus, LagIsOfActiveTasksAndUnknownWhileOneRestores) {
  const WorkerStatus status = to_status(worker, 0);
  EXPECT_EQ(status.lag, 5);
  EXPECT_EQ(status.total_tasks, 2);
  EXPECT_EQ(status.tasks.size(), 2U);

  active->update([](TaskReport& report) { report.status.lag.reset(); });
  standby->update([](TaskReport& report) { report.has_role = false; });
  EXPECT_EQ(to_status(worker, 0).lag, std::nullopt);
  EXPECT_EQ(to_status(worker, 0).tasks.size(), 1U);
}

TEST_F(PublishedStatus, MeasurementsAndThrottlingGoOutOfDate) {
  registry->metrics_sampler.set(Measurements{.at = 1000});
  registry->stream_threads[1].set({.statistics = {.throttled_at = 1000}});
  EXPECT_TRUE(to_status(worker, 4999).measured);
  EXPECT_FALSE(to_status(worker, 5000).measured);
  EXPECT_TRUE(to_status(worker, 30'999).throttled);
  EXPECT_FALSE(to_status(worker, 31'000).throttled);
}

TEST_F(PublishedStatus, AStuckWorkerIsWaitingAndShowsNoTasks) {
  registry->member.update([](MemberReport& report) { report.stuck = true; });
  const WorkerStatus status = to_status(worker, 0);
  EXPECT_EQ(status.state, WorkerState::kWaiting);
  EXPECT_EQ(status.problem.value_or(WorkerProblem()).reason, "Stuck");
  EXPECT_FALSE(status.leader);
  EXPECT_TRUE(status.tasks.empty());
}

TEST_F(PublishedStatus, AProblemStandsUntilTheNextInstanceHasHeardFromTheBroker) {
  worker.problem = {"Fenced", ""};
  EXPECT_EQ(to_status(worker, 0).problem, worker.problem);
  registry->topic_monitor.set({.checked = true});
  EXPECT_EQ(to_status(worker, 0).problem, std::nullopt);
  const WorkerProblem away{"BrokerUnreachable", ""};
  registry->topic_monitor.set({.checked = true, .problem = away});
  EXPECT_EQ(to_status(worker, 0).problem, away);
  worker.state = WorkerState::kFailed;
  EXPECT_EQ(to_status(worker, 0).problem, worker.problem);
}

TEST_F(PublishedStatus, StatisticsAddUpOverThreadsAndOutlastARejoin) {
  commit_on(0, "flow");
  commit_on(1, "flow");
  commit_on(1, "other");
  const WorkerReport waiting = between_instances(between_instances(worker, {"Fenced", ""}), {"TopicMissing", ""});
  for (const WorkerReport& report : {worker, waiting}) {
    EXPECT_EQ(to_status(report, 0).commits, 3U);
    EXPECT_EQ(total_statistics(report).commits.sum(), 1.5);
    EXPECT_EQ(total_statistics(report).latencies.at("flow").sum(), 2);
  }
  EXPECT_EQ(to_status(waiting, 0).rejoins, 1U);
  EXPECT_TRUE(to_status(waiting, 0).tasks.empty());
}

TEST_F(PublishedStatus, OnlyAConfirmedOwnerThatRunsTheTaskAnswersForIt) {
  const auto epoch_at = [&](Millis now) { return route_to(*registry, {"flow", 0}, 0, now).epoch; };
  EXPECT_EQ(epoch_at(999), 7);
  EXPECT_EQ(epoch_at(1000), 0);
  active->update([](TaskReport& report) { report.epoch = 6; });
  EXPECT_EQ(epoch_at(0), 0);
  active->update([](TaskReport& report) { report.epoch = 7; });
  registry->member.set({});
  EXPECT_EQ(epoch_at(0), 0);
}

TEST_F(PublishedStatus, ARouteNamesTheOtherWorkers) {
  EXPECT_THAT(route_to(*registry, {"flow", 0}, 0, 0).standby_endpoints, testing::ElementsAre("other:1"));
  const StoreRoute route = route_to(*registry, {"flow", 1}, 0, 0);
  EXPECT_EQ(route.epoch, 0);
  EXPECT_EQ(route.local_lag, 100);
  EXPECT_EQ(route.owner_endpoint, "other:1");
  EXPECT_TRUE(route.standby_endpoints.empty());
}

}  // namespace
}  // namespace millrace::runtime
