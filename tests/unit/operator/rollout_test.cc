// How changes reach an app's two workers.
#include "operator/decide/rollout/jobs.h"
#include "operator/decide/rollout/rollback.h"
#include "tests/unit/operator/reconcile_fixture.h"

namespace millrace::op {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

class Rollout : public Reconcile {
 protected:
  // Up to where the highest pod has been deleted.
  void begin_change() {
    step();
    step();
    drain();
    ASSERT_THAT(step(), Contains("delete Pod app-1"));
  }

  // Both pods go, and come back with the current template.
  void replace_pods() {
    seen_.pods.clear();
    step();
    start_pod(0);
    start_pod(1);
  }

  void roll_back() {
    begin_change();
    stop_container(start_pod(1), kCrashed);
    step();
    seen_.now += kFaultMs;
    for (int i = 0; i < 3; ++i) step();
    start_pod(1);
    step();
    step();
    ASSERT_EQ(ready(), "RolledBack");
  }

  std::string running_version() { return annotation(at(set(), "spec.template"), kVersion); }
  int replicas() { return static_cast<int>(*integer_at(set(), "spec.replicas")); }
  std::string job_arguments() { return to_text(at(at(seen_.jobs.at(0), "spec.template.spec.containers")[0], "args")); }
  void end_job(const char* outcome) {
    seen_.jobs.at(0)["status"]["conditions"][0] = {
        {"type", outcome}, {"status", "True"}, {"lastTransitionTime", format_time(seen_.now)}};
  }

  void delete_with_cleanup() {
    edit("/deletionPolicy", "Delete");
    step();
    ASSERT_EQ(at(seen_.app, "metadata.finalizers").size(), 1U);
    step();
    seen_.app["metadata"]["deletionTimestamp"] = format_time(seen_.now);
  }
  bool is_let_go() { return at(seen_.app, "metadata.finalizers").empty(); }
};

TEST_F(Rollout, ReplacesOnePodAtATimeAndEachOnlyOnceItHasDrained) {
  edit(kFilter, "value.n > 1");
  EXPECT_THAT(step(), ElementsAre(StartsWith("write ConfigMap"), "write StatefulSet app"));
  set()["metadata"]["generation"] = 2;
  EXPECT_THAT(step(), IsEmpty());
  EXPECT_THAT(actions_.orders->drain, IsEmpty());
  set()["status"]["observedGeneration"] = 2;
  EXPECT_THAT(step(), IsEmpty());
  drain();
  EXPECT_THAT(step(), ElementsAre("delete Pod app-1"));
  EXPECT_THAT(step(), IsEmpty());
  Json& replacement = start_pod(1, false);
  EXPECT_THAT(step(), IsEmpty());
  EXPECT_THAT(actions_.orders->drain, IsEmpty());
  EXPECT_EQ(ready(), "Updating");
  replacement["status"]["conditions"][0]["status"] = "True";
  EXPECT_THAT(step(), IsEmpty());
  drain();
  EXPECT_THAT(step(), ElementsAre("delete Pod app-0"));
  start_pod(0);
  step();
  EXPECT_EQ(ready(), "Running");
}

TEST_F(Rollout, GivesALoneWorkerASecondPodToHandOverTo) {
  edit("/replicas", 1);
  step();
  seen_.pods.pop_back();
  edit(kFilter, "true");
  step();
  EXPECT_EQ(replicas(), 2);
  start_pod(1);
  step();
  drain();
  EXPECT_THAT(step(), Contains("delete Pod app-0"));
  start_pod(0);
  step();
  EXPECT_EQ(replicas(), 2);
  drain();
  step();
  EXPECT_EQ(replicas(), 1);
}

TEST_F(Rollout, WaitsForARolloutSlot) {
  const std::string before = running_version();
  seen_.has_rollout_slot = false;
  edit(kFilter, "true");
  step();
  EXPECT_EQ(actions_.rollout_demand, RolloutDemand::kWaiting);
  EXPECT_EQ(running_version(), before);
}

TEST_F(Rollout, StopsEveryPodBeforeStartingOtherTasks) {
  edit(kStore, "other");
  step();
  seen_.pods.pop_back();
  step();
  EXPECT_EQ(replicas(), 0);
  EXPECT_EQ(ready(), "Restarting");
  seen_.pods.pop_back();
  step();
  EXPECT_EQ(replicas(), 2);
}

TEST_F(Rollout, TakesASnapshotBeforeARestartOrASuspensionUnlessThatFails) {
  edit("/snapshots", {{"url", "s3://state"}});
  for (const bool suspend : {false, true}) {
    replace_pods();
    seen_.snapshot_report = SnapshotReport{.tasks = 4};
    step();
    suspend ? edit("/suspend", true) : edit(kStore, "other");
    step();
    step();
    EXPECT_EQ(replicas(), 2);
    auto& request = seen_.snapshot_report->requests[actions_.desired_snapshots->ahead];
    request.done = !suspend;
    request.error = suspend ? "access denied" : "";
    step();
    EXPECT_EQ(replicas(), 0);
  }
}

TEST_F(Rollout, ReplacesAllAtOnceWhenANewImageSaysThatItHasOtherTasks) {
  edit("/image", "mine:1");
  step();
  replace_pods();
  step();
  edit("/image", "mine:2");
  begin_change();
  const std::string uid = text_at(start_pod(1, false), "metadata.uid");
  seen_.reports[uid] = WorkerReport{.problem = Fault{"OtherTasksRunning", "app-0 runs other tasks"}};
  EXPECT_THAT(step(), Contains("delete Pod app-0"));
}

TEST_F(Rollout, DoesNotWaitForBrokenPodsToReplaceThem) {
  for (Json& pod : seen_.pods) stop_container(pod, kCrashed);
  edit(kFilter, "true");
  step();
  EXPECT_THAT(step(), ElementsAre("delete Pod app-0", "delete Pod app-1"));
}

TEST_F(Rollout, GoesBackFromAVersionThatCannotStartAndTriesAgainOnlyWhenAsked) {
  const std::string stable = running_version();
  edit(kFilter, "true");
  begin_change();
  stop_container(start_pod(1), kCrashed);
  EXPECT_THAT(step(), IsEmpty());
  seen_.now += kFaultMs;
  step();
  step();
  EXPECT_EQ(running_version(), stable);
  EXPECT_THAT(step(), ElementsAre("delete Pod app-1"));
  start_pod(1);
  step();
  step();
  EXPECT_EQ(running_version(), stable);
  EXPECT_EQ(ready(), "RolledBack");
  EXPECT_THAT(ready("message"), HasSubstr("offset 7"));

  seen_.app["metadata"]["annotations"][kRetry] = "1";
  step();
  EXPECT_NE(running_version(), stable);
}

TEST_F(Rollout, ANewOperatorDoesNotRetryWhatWasRolledBack) {
  edit(kFilter, "true");
  roll_back();
  seen_.default_image = "millrace:2";
  seen_.kept_template = at(set(), "spec.template");
  EXPECT_THAT(step(), IsEmpty());
  EXPECT_EQ(ready(), "RolledBack");
}

TEST_F(Rollout, ChecksStoresAgainAfterARetryThatFailed) {
  edit(kFilter, "true");
  roll_back();
  seen_.app["metadata"]["annotations"][kRetry] = "1";
  roll_back();
  edit("/topology/0/steps/0", {{"window", {{"tumbling", "1m"}, {"grace", "0s"}}}});
  step();
  EXPECT_EQ(ready(), "IncompatibleState");
}

TEST_F(Rollout, TimeSpentWaitingForANodeDoesNotCountAgainstAnImagePull) {
  edit(kFilter, "true");
  begin_change();
  Json& pod = start_pod(1, false);
  pod["status"]["conditions"][1] = {{"type", "PodScheduled"}, {"status", "False"}};
  step();
  seen_.now += 2 * kFaultMs;
  pod["status"]["conditions"].erase(1);
  stop_container(pod, R"({"state": {"waiting": {"reason": "ErrImagePull"}}})");
  step();
  step();
  EXPECT_EQ(ready(), "ImageUnavailable");
  seen_.now += kFaultMs;
  step();
  step();
  EXPECT_EQ(ready(), "RolledBack");
}

TEST_F(Rollout, TakesASnapshotBeforeOthersScaleItOutOrToZero) {
  edit("/snapshots", {{"url", "s3://state"}});
  replace_pods();
  seen_.snapshot_report = SnapshotReport{.tasks = 4};
  step();
  for (const int count : {3, 0}) {
    const int before = replicas();
    edit("/replicas", count);
    step();
    step();
    EXPECT_EQ(replicas(), before);
    seen_.snapshot_report->requests[actions_.desired_snapshots->ahead].done = true;
    step();
    EXPECT_EQ(replicas(), count);
    step();
  }
}

TEST_F(Rollout, RefusesAChangeThatWouldMisreadTheStateUnlessItIsReprocessed) {
  edit("/topology/0/steps/0", {{"window", {{"tumbling", "1m"}, {"grace", "0s"}}}});
  EXPECT_THAT(step(), IsEmpty());
  EXPECT_EQ(ready(), "IncompatibleState");
  EXPECT_THAT(ready("message"), HasSubstr("counts"));

  edit("/reprocess", {{"id", "first"}, {"from", "2026-03-01T00:00:00Z"}});
  step();
  EXPECT_EQ(replicas(), 0);
  step();
  EXPECT_TRUE(seen_.jobs.empty()) << "workers still run";
  seen_.pods.clear();
  step();
  EXPECT_THAT(job_arguments(), HasSubstr(R"("--id=first","--from","2026-03-01T00:00:00)"));
  end_job("Complete");
  step();
  EXPECT_EQ(replicas(), 0) << "until it is on record";
  step();
  step();
  EXPECT_EQ(replicas(), 2);
  EXPECT_TRUE(seen_.jobs.empty());
}

TEST_F(Rollout, KeepsWorkersStoppedAfterAResetThatFailed) {
  edit("/reprocess/id", "first");
  step();
  seen_.pods.clear();
  step();
  end_job("Failed");
  step();
  EXPECT_EQ(ready(), "ReprocessFailed");
  EXPECT_EQ(replicas(), 0);
}

TEST_F(Rollout, RunsNoCleanupUnlessTheManifestAsks) {
  seen_.app["metadata"]["deletionTimestamp"] = format_time(seen_.now);
  EXPECT_THAT(step(), IsEmpty());
  EXPECT_TRUE(is_let_go());
}

TEST_F(Rollout, CleansUpOnceTheWorkersAreGone) {
  delete_with_cleanup();
  EXPECT_THAT(step(), ElementsAre("delete StatefulSet app"));
  EXPECT_THAT(step(), IsEmpty());
  seen_.pods.clear();
  step();
  EXPECT_THAT(job_arguments(), StartsWith(R"(["cleanup")"));
  EXPECT_FALSE(is_let_go());
  end_job("Complete");
  step();
  EXPECT_TRUE(is_let_go());
}

TEST_F(Rollout, LetsAnAppGoWhoseCleanupNeverEnds) {
  delete_with_cleanup();
  step();
  EXPECT_FALSE(is_let_go());
  seen_.now += actions_.recheck_ms.value();
  step();
  EXPECT_TRUE(is_let_go());
  EXPECT_EQ(text_at(actions_.events.at(0), "reason"), "CleanupFailed");
}

TEST_F(Rollout, NeverCleansUpInTheNameOfAnAppThatWasRefused) {
  delete_with_cleanup();
  seen_.admission = {.refusal = Fault{"ApplicationIdTaken", ""}, .claim = Claim{.application_id = "shop.app"}};
  seen_.pods.clear();
  EXPECT_THAT(step(), Not(Contains(StartsWith("write Job"))));
  EXPECT_TRUE(is_let_go());
}

}  // namespace
}  // namespace millrace::op
