// Each rule of the scaler, on an app whose workers do 10,000 records a second.
#include <gmock/gmock.h>

#include <algorithm>

#include "operator/decide/scaling/workload.h"
#include "operator/observe/reports.h"
#include "tests/unit/operator/simulated_app.h"

namespace millrace::op {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr Millis kMinute = 60'000;

std::string message_of(const SimulatedApp& sim, std::string_view reason) {
  const auto found =
      std::find_if(sim.events.begin(), sim.events.end(), [&](const Event& each) { return each.reason == reason; });
  return found == sim.events.end() ? "" : found->message;
}

TEST(Scaling, GoesToTheNeededSizeInOneStepAndGivesItsFigures) {
  SimulatedApp sim(120, 1);
  sim.run(3 * kMinute, 50'000);
  ASSERT_EQ(sim.changes.size(), 1U);
  EXPECT_EQ(sim.workers(), 8);
  EXPECT_EQ(sim.lag(), 0);
  EXPECT_THAT(message_of(sim, "ScaledOut"), AllOf(HasSubstr("from 1 worker to 8"), HasSubstr("50000 records arrive"),
                                                  HasSubstr("one worker can do 10000")));
}

TEST(Scaling, WritesNothingUnderASteadyLoad) {
  SimulatedApp sim(12, 3);
  sim.run(kMinute, 18'000);
  sim.status_writes = 0;
  sim.run(60 * kMinute, [](Millis at) { return 18'000.0 + static_cast<double>(at * 7919 % 1801); });
  EXPECT_EQ(sim.status_writes, 0);
  EXPECT_THAT(sim.changes, IsEmpty());
}

TEST(Scaling, HoldsTheCountWhileTheBrokerCannotBeAsked) {
  SimulatedApp sim(12, 4);
  sim.app.autoscaling->min_replicas = 0;
  sim.broker_away = true;
  sim.run(60 * kMinute, 0);
  EXPECT_EQ(sim.workers(), 4);
  EXPECT_EQ(sim.reason(), "Holding");
}

TEST(Scaling, AddsNobodyForOneHotPartition) {
  SimulatedApp sim(8, 2);
  sim.shares = {0.93, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01};
  sim.run(30 * kMinute, 20'000);
  EXPECT_THAT(sim.changes, IsEmpty());
  EXPECT_EQ(sim.reason(), "HotPartition");
  EXPECT_THAT(sim.actions.status.message, HasSubstr("task a_0 gets 1.9 times"));
}

TEST(Scaling, AddsNobodyForASlowSink) {
  SimulatedApp sim(8, 2);
  sim.broker_rate = 3000;
  sim.run(30 * kMinute, 9000);
  EXPECT_THAT(sim.changes, IsEmpty());
  EXPECT_EQ(sim.reason(), "SlowSink");
}

TEST(Scaling, NeverScalesInWhileCatchingUp) {
  SimulatedApp sim(8, 4);
  sim.app.autoscaling = {.max_replicas = 4, .catch_up_time_ms = 600 * kMinute, .scale_in_after_ms = 10'000};
  sim.run(5000, 8e6);
  while (sim.lag() > 0) {
    ASSERT_EQ(sim.workers(), 4);
    sim.run(5000, 100);
  }
  EXPECT_GT(sim.now() - SimulatedApp::kStart, 15 * kMinute);
  sim.run(kMinute, 100);
  EXPECT_EQ(sim.workers(), 1);
}

TEST(Scaling, ScalesInOnlyAfterAnUnbrokenQuietSpell) {
  SimulatedApp sim(12, 4);
  for (int round = 0; round < 5; ++round) {
    sim.run(4 * kMinute, 1000);
    sim.run(10'000, 26'000);
  }
  EXPECT_THAT(sim.changes, IsEmpty());
  sim.run(6 * kMinute, 1000);
  EXPECT_EQ(sim.workers(), 1);
}

TEST(Scaling, DrainsTheHighestOrdinalsBeforeTheyGoWhoeverSetsTheCount) {
  SimulatedApp sim(12, 4);
  sim.app.autoscaling.reset();
  sim.app.replicas = 2;
  sim.holds_tasks = true;
  sim.run(5 * kMinute, 1000);
  EXPECT_EQ(sim.workers(), 4);
  EXPECT_EQ(sim.actions.orders.drain, (std::set<std::string>{"app-2", "app-3"}));
  sim.holds_tasks = false;
  sim.run(5000, 1000);
  EXPECT_EQ(sim.workers(), 2);

  sim.app.replicas = 1;
  sim.holds_tasks = true;
  sim.run(11 * kMinute, 1000);
  EXPECT_EQ(sim.workers(), 1);
  EXPECT_THAT(message_of(sim, "DrainTimedOut"), HasSubstr("10m"));
}

TEST(Scaling, AsksForASnapshotBeforeAScaleOutButIsNotBlockedByIt) {
  SimulatedApp sim(12, 1);
  sim.snapshot_settled = false;
  sim.run(25'000, 20'000);
  EXPECT_TRUE(sim.actions.wants_snapshot);
  EXPECT_EQ(sim.workers(), 1);
  sim.run(kMinute, 20'000);
  EXPECT_GT(sim.workers(), 1);
}

TEST(Scaling, OnlyRecommendsWhenToldTo) {
  SimulatedApp sim(12, 1);
  sim.app.autoscaling->recommend_only = true;
  sim.run(20'000, 18'000);
  EXPECT_THAT(sim.changes, IsEmpty());
  EXPECT_EQ(sim.actions.status.recommended, 3);
  EXPECT_THAT(message_of(sim, "Recommended"), HasSubstr("from 1 worker to 3"));
}

TEST(Scaling, StaysWithinTheQuotaAndTheMaximumAndSaysSo) {
  SimulatedApp sim(12, 1);
  sim.app.autoscaling->max_replicas = 4;
  sim.worker_limit = 2;
  sim.run(5 * kMinute, 60'000);
  EXPECT_EQ(sim.workers(), 2);
  EXPECT_EQ(sim.reason(), "QuotaReached");
  sim.worker_limit.reset();
  sim.run(5 * kMinute, 60'000);
  EXPECT_EQ(sim.workers(), 4);
  EXPECT_EQ(sim.reason(), "AtMaximum");
}

TEST(Scaling, SleepsOnceNoTimerIsPendingAndWakesOnARecord) {
  SimulatedApp sim(4, 1);
  sim.app.autoscaling->min_replicas = 0;
  sim.timer_pending = true;
  sim.run(kMinute, 100);
  sim.run(30 * kMinute, 0);
  EXPECT_EQ(sim.workers(), 1);

  sim.timer_pending = false;
  sim.snapshot_settled = false;
  sim.run(kMinute, 0);
  EXPECT_TRUE(sim.actions.wants_snapshot);
  EXPECT_EQ(sim.workers(), 1);
  sim.snapshot_settled = true;
  sim.run(30 * kMinute, 0);
  EXPECT_EQ(sim.workers(), 0);
  EXPECT_EQ(sim.reason(), "Asleep");

  sim.broker_away = true;
  sim.run(kMinute, 0);
  EXPECT_EQ(sim.reason(), "InputsUnknown");
  sim.broker_away = false;
  sim.run(10'000, 1);
  EXPECT_EQ(sim.workers(), 1);
  EXPECT_EQ(sim.changes.size(), 2U);
}

TEST(Scaling, IsAwakeForAsLongAsTheOperatorHasNoConnectionToWatchItWith) {
  SimulatedApp sim(4, 1);
  sim.app.autoscaling->min_replicas = 0;
  for (const bool refused : {false, true, false}) {
    sim.watch_refused = refused;
    sim.run(10 * kMinute, 0);
    EXPECT_EQ(sim.workers(), refused ? 1 : 0);
    EXPECT_EQ(sim.reason(), refused ? "CannotSleep" : "Asleep");
  }
}

TEST(Scaling, KeepsAStandbyForAsLongAsTheRecoveryTargetNeedsOne) {
  SimulatedApp sim(4, 1);
  sim.app.recovery_target_ms = 30'000;
  sim.app.standby.max_replicas = 2;
  sim.restore_ms = 20'000;
  sim.run(kMinute, 100);
  EXPECT_EQ(sim.actions.orders.standbys, 0);

  sim.restore_ms = 25'000;
  sim.run(2 * kMinute, 100);
  EXPECT_EQ(sim.actions.orders.standbys, 1);
  EXPECT_EQ(sim.workers(), 2) << "a standby needs a worker of its own";
  sim.restore_ms = 12'500;
  sim.run(60 * kMinute, 100);
  EXPECT_EQ(sim.actions.orders.standbys, 1) << "it is the second worker that has halved the time";

  sim.restore_ms = 1000;
  sim.run(40 * kMinute, 100);
  EXPECT_EQ(sim.actions.orders.standbys, 0);
  EXPECT_EQ(sim.workers(), 1);
}

TEST(Scaling, SaysWhyTheRecoveryTargetCannotBeMet) {
  const struct {
    Millis target_ms;
    int standbys;
    int workers;
    const char* remedy;
  } cases[] = {{5000, 1, 4, "lower spec.sessionTimeout"},
               {30'000, 0, 4, "spec.standby.maxReplicas"},
               {30'000, 1, 1, "needs a second worker"}};
  for (const auto& each : cases) {
    SimulatedApp sim(4, 1);
    sim.app.recovery_target_ms = each.target_ms;
    sim.app.standby.max_replicas = each.standbys;
    sim.app.autoscaling->max_replicas = each.workers;
    sim.restore_ms = 60'000;
    sim.run(kMinute, 100);
    EXPECT_FALSE(sim.actions.status.standbys->target_met);
    EXPECT_THAT(message_of(sim, "RecoveryTargetMissed"), HasSubstr(each.remedy));
  }
}

TEST(Workload, ChargesATaskBehindARepartitionWithWhatIsStillToCome) {
  // The first task gets through half of its input, so the second sees only half of what it will.
  const WorkerLoad worker{
      .threads = 2,
      .tasks =
          {{.id = "a_0", .subtopology = "a", .arrival_rate = 1000, .rate = 500, .busy = 0.25},
           {.id = "b_0", .subtopology = "b", .arrival_rate = 500, .repartitioned_rate = 500, .rate = 500, .busy = 0.4}},
      .upstream = {{"b", {"a"}}}};
  const WorkerLoad* workers[] = {&worker};
  const Workload load = estimate_workload(workers, kMinute);
  EXPECT_NEAR(load.tasks.at(0).steady, 0.5, 1e-9);
  EXPECT_NEAR(load.tasks.at(1).steady, 0.8, 1e-9);
}

TEST(WorkerLoad, TrustsNothing) {
  for (const char* body : {"", "[]", "{}", "<html>"}) EXPECT_FALSE(parse_worker_load(body, 0)) << body;
  const WorkerLoad load = *parse_worker_load(R"({"state": "running", "tasks": [{"role": "active"}], "measured": {
      "threads": -4, "inputs": [{"topic": "in", "position": 1}, {"topic": "../x", "position": 1}],
      "tasks": [{"id": "a_0", "rate": 1e300, "busy": -1, "lag": "many"}, {"id": "a_1"}]}})",
                                             0);
  EXPECT_EQ(load.threads, 1);
  EXPECT_THAT(load.positions, IsEmpty());
  EXPECT_EQ(load.tasks, (std::vector<TaskLoad>{{.id = "a_0", .subtopology = "a", .rate = 1e12}}));
}

}  // namespace
}  // namespace millrace::op
