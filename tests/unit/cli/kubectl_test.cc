#include "worker/cli/kubectl/kubectl.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "worker/cli/commands/status_text.h"
#include "worker/cli/kubectl/resources.h"

namespace millrace::cli::kubectl {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Stage = RequestState::Stage;

App app_that_is(const std::string& reason, const char* changes = "{}") {
  Json app = Json::parse(R"({"metadata": {"name": "orders", "namespace": "shop", "generation": 2}, "spec": {},
    "status": {"observedGeneration": 2, "conditions": [{"type": "Valid"}, {"type": "Ready", "message": "why"}]}})");
  app["status"]["conditions"][1]["reason"] = reason;
  app.merge_patch(Json::parse(changes));
  return App(app);
}

Json pods() {
  return Json::parse(R"({"items": [
    {"metadata": {"name": "p0", "deletionTimestamp": "now"},
     "status": {"containerStatuses": [{"name": "worker", "ready": true, "state": {"running": {}}}]}},
    {"metadata": {"name": "p1"}, "status": {"containerStatuses": [
      {"name": "sidecar", "ready": true, "state": {"running": {}}},
      {"name": "worker", "ready": false, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}},
    {"metadata": {"name": "p2"}, "status": {"phase": "Pending"}},
    {"metadata": {"name": "p3"},
     "status": {"containerStatuses": [{"name": "worker", "ready": true, "state": {"running": {}}}]}}]})");
}

TEST(Plugin, AsksReadyPodsFirst) {
  EXPECT_THAT(running_workers(pods()), ElementsAre("p3", "p0"));
  EXPECT_THAT(running_workers(Json::object()), ElementsAre());
}

TEST(Plugin, ShowsTheOperatorsVerdictAndPodsThatShareNoTasks) {
  const std::string status = R"({"applicationId": "id", "workers": [{"name": "p3", "state": "running"}], "tasks": []})";
  const std::string text = status_text(with_cluster_view(status, app_that_is("WorkerFailed"), pods()));
  for (const char* words :
       {"shop/orders\n", "WorkerFailed: why\n", "p0: Terminating", "p1: CrashLoop", "p2: Pending"}) {
    EXPECT_THAT(text, HasSubstr(words));
  }
  EXPECT_THAT(text, testing::Not(HasSubstr("p3:")));
}

TEST(Plugin, ShowsDropsThatTheWorkersHaveForgotten) {
  const App app = app_that_is("Running", R"({"status": {"dropped": [
    {"flow": "f", "step": "count", "reason": "late", "records": 7},
    {"flow": "f", "step": "count", "reason": "null_key", "records": 1}]}})");
  const std::string status = R"({"applicationId": "id", "workers": [], "tasks": [],
    "dropped": [{"flow": "f", "step": "count", "reason": "null_key", "records": 2}]})";
  EXPECT_THAT(status_text(with_cluster_view(status, app, pods())),
              HasSubstr("STEP\n2        null_key  f     count\n7        late      f     count\n\n"));
  EXPECT_THAT(status_text(with_cluster_view("", app, pods())), HasSubstr("1        null_key  f     count\n"));
}

TEST(Plugin, SaysWhyAnAppHasNoWorkers) {
  const std::pair<App, const char*> cases[] = {
      {app_that_is("Asleep"), "orders is asleep, so it has no workers; its next record wakes it"},
      {app_that_is("Scaling", R"({"spec": {"suspend": true}})"), "set spec.suspend to false"},
      {app_that_is("ScaledToZero"), "raise spec.replicas"},
      {app_that_is("ImageUnavailable"), "no running worker; ImageUnavailable: why"},
      {app_that_is("Asleep", R"({"metadata": {"generation": 3}})"), "the operator has yet to see it"},
      {app_that_is("", R"({"status": null})"), "the operator has yet to see it"},
  };
  for (const auto& [app, words] : cases) EXPECT_THAT(why_no_workers(app), HasSubstr(words));
}

TEST(Plugin, AsksForASnapshotOnlyWhereOneCanCome) {
  const char* const with_store = R"({"spec": {"snapshots": {"url": "s3://b"}}})";
  EXPECT_EQ(why_no_snapshot(app_that_is("Running", with_store)), std::nullopt);
  EXPECT_EQ(why_no_snapshot(app_that_is("Running", R"({"status": {"tenancy": {"policy": "p"}}})")), std::nullopt);
  EXPECT_THAT(why_no_snapshot(app_that_is("Running")).value_or(""), HasSubstr("set its spec.snapshots"));
  EXPECT_THAT(why_no_snapshot(app_that_is("Asleep", with_store)).value_or(""), HasSubstr("asleep"));
}

TEST(Plugin, LeavesNoResetLyingInWait) {
  const char* const asked = R"({"spec": {"reprocess": {"id": "x"}}})";
  const char* const done = R"({"spec": {"reprocess": {"id": "x"}}, "status": {"rollout": {"reprocessed": ["x"]}}})";
  for (const App& app : {app_that_is("Running", done), app_that_is("IncompatibleState"), app_that_is("Suspended")}) {
    EXPECT_EQ(why_no_reset(app), std::nullopt);
  }
  const std::pair<App, const char*> cases[] = {
      {app_that_is("Reprocessing", asked), "yet to finish the reset x"},
      {app_that_is("InvalidManifest"), "InvalidManifest: why"},
      {app_that_is("ApplicationIdTaken"), "until the operator accepts"},
      {app_that_is("", R"({"status": null})"), "the operator has yet to see it"},
      {app_that_is("Deleting", R"({"metadata": {"deletionTimestamp": "now"}})"), "being deleted"},
  };
  for (const auto& [app, words] : cases) EXPECT_THAT(why_no_reset(app).value_or(""), HasSubstr(words));

  EXPECT_EQ(reset_state(app_that_is("Running", asked), "x").stage, Stage::kWaiting);
  EXPECT_EQ(reset_state(app_that_is("Starting", done), "x").stage, Stage::kDone);
  EXPECT_EQ(reset_state(app_that_is("ReprocessFailed", asked), "x").stage, Stage::kFailed);
  EXPECT_EQ(reset_state(app_that_is("Running", done), "y").stage, Stage::kFailed);
}

TEST(Plugin, FollowsASnapshotToItsEnd) {
  EXPECT_EQ(snapshot_state(Json::object()).stage, Stage::kWaiting);
  const std::pair<const char*, Stage> cases[] = {
      {"InProgress", Stage::kWaiting}, {"Failing", Stage::kFailed}, {"Completed", Stage::kDone}};
  for (const auto& [phase, stage] : cases) {
    Json snapshot;
    snapshot["status"]["phase"] = phase;
    EXPECT_EQ(snapshot_state(snapshot).stage, stage) << phase;
  }
}

TEST(Plugin, AddsARemedyToWhatKubectlSays) {
  const std::pair<const char*, const char*> cases[] = {
      {"error: the server doesn't have a resource type \"streamapps\"\n", "Millrace is not installed"},
      {"E0101 retrying\nerror: You must be logged in to the server (Unauthorized)\n",
       "kubectl failed: error: You must be logged in to the server (Unauthorized); check --context"},
      {"", "exit status 1"},
  };
  for (const auto& [said, words] : cases) {
    const auto fail = [said = said] { throw_failure(1, said); };
    EXPECT_THAT(fail, testing::ThrowsMessage<std::runtime_error>(HasSubstr(words)));
  }
}

}  // namespace
}  // namespace millrace::cli::kubectl
