// How the operator takes savepoints, goes back to them and clones from them.
#include <string>

#include "operator/decide/snapshots/requests.h"
#include "operator/resources/loading_job.h"
#include "tests/unit/operator/reconcile_fixture.h"

namespace millrace::op {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Savepoints : public Reconcile {
 protected:
  Savepoints() {
    edit("/snapshots", {{"url", "s3://bucket/prefix"}});
    step();
    seen_.pods.clear();
    step();
    start_pod(0);
    start_pod(1);
    step();
  }

  static StreamSnapshot savepoint(const std::string& application_id = "") {
    const Json object = Json::parse(R"({"metadata": {"name": "saved", "uid": "s1"}, "spec": {"consistent": true}})");
    if (application_id.empty()) return {object};
    return {object, {"Completed", "", "streamsnapshot.saved.1", 1000, application_id}};
  }

  Json& job() { return seen_.jobs.at(0); }
  std::string job_arguments() { return to_text(at(at(job(), "spec.template.spec.containers")[0], "args")); }
  void complete_job() { job()["status"]["conditions"][0] = {{"type", "Complete"}, {"status", "True"}}; }
  std::string running_version() { return annotation(at(set(), "spec.template"), kVersion); }
};

TEST_F(Savepoints, IsAskedForEvenWithoutStateAndStaysCompletedWhateverBecomesOfTheApp) {
  seen_.snapshots = {savepoint()};
  seen_.snapshot_report.emplace();
  step();
  const std::string name = actions_.snapshots.at(0).status.request;
  EXPECT_THAT(actions_.desired_snapshots->consistent, ElementsAre(name));
  EXPECT_THAT(decide_requests(*actions_.desired_snapshots, {}).ask, ElementsAre(name));

  const auto status_after = [&](const SnapshotReport::Request& request) {
    seen_.snapshot_report->requests[name] = request;
    step();
    return actions_.snapshots.at(0).status;
  };
  EXPECT_EQ(status_after({.done = true}).phase, "Failing") << "older workers take an ordinary snapshot";
  EXPECT_EQ(status_after({.consistent = true, .progress = "making the cut"}).message, "making the cut");
  seen_.snapshots[0].status = status_after({.done = true, .consistent = true});
  EXPECT_EQ(seen_.snapshots[0].status.application_id, "shop.app");
  seen_.snapshot_report->requests.clear();
  step();
  EXPECT_THAT(actions_.snapshots, IsEmpty());
}

TEST_F(Savepoints, IsWithdrawnOnlyOnceTheNamespaceHasNoStreamSnapshotForIt) {
  seen_.snapshots = {savepoint()};
  step();
  const std::string name = actions_.snapshots.at(0).status.request;
  const SnapshotReport report{.tasks = 1, .requests = {{name, {.done = true, .consistent = true}}}};
  const auto withdrawn = [&] {
    step();
    return decide_requests(*actions_.desired_snapshots, report).withdraw;
  };
  seen_.namespace_snapshots = std::exchange(seen_.snapshots, {});  // It names the app's former StreamApp.
  EXPECT_THAT(withdrawn(), IsEmpty());
  seen_.snapshot_report = report;
  EXPECT_THAT(withdrawn(), IsEmpty());
  seen_.namespace_snapshots[0].object["metadata"]["uid"] = "restored";
  seen_.namespace_snapshots[0].status.request = name;
  EXPECT_THAT(withdrawn(), IsEmpty()) << "it was restored from a backup, with its status";
  seen_.namespace_snapshots.clear();
  EXPECT_THAT(withdrawn(), ElementsAre(name));
}

TEST_F(Savepoints, LeavesTheAppAloneUntilTheSavepointCanBeUsed) {
  const std::string before = running_version();
  edit(kFilter, "value.n > 1");
  edit("/reprocess", {{"id", "undo"}, {"fromSnapshot", "saved"}});
  StreamSnapshot ordinary = savepoint("shop.app");
  ordinary.object["spec"].erase("consistent");
  StreamSnapshot forged = savepoint("../other");
  const std::pair<std::vector<StreamSnapshot>, const char*> cases[] = {{{}, "no such StreamSnapshot"},
                                                                       {{savepoint()}, "not been completed"},
                                                                       {{ordinary}, "no savepoint"},
                                                                       {{forged}, "where it is stored"},
                                                                       {{savepoint("shop.other")}, "use cloneFrom"}};
  for (const auto& [snapshots, words] : cases) {
    seen_.namespace_snapshots = snapshots;
    EXPECT_THAT(step(), IsEmpty()) << words;
    EXPECT_EQ(ready(), "SavepointUnusable");
    EXPECT_THAT(ready("message"), HasSubstr(words));
    EXPECT_EQ(running_version(), before);
  }
}

TEST_F(Savepoints, RewindsInAJobThatShowsItsProgress) {
  seen_.namespace_snapshots = {savepoint("shop.app")};
  edit("/reprocess", {{"id", "undo"}, {"fromSnapshot", "saved"}});
  step();
  EXPECT_EQ(at(set(), "spec.replicas"), 0);
  seen_.pods.clear();
  step();
  EXPECT_THAT(job_arguments(), HasSubstr(R"("--id=undo","--from-snapshot=streamsnapshot.saved.1")"));
  Json pod = at(job(), "spec.template");
  pod["status"] = {{"phase", "Running"}, {"podIP", "192.0.2.7"}};
  EXPECT_EQ(loading_address(pod), "192.0.2.7");
  seen_.job_progress = parse_snapshot_report(R"({"loading": "3 of 8 tasks"})").value().loading;
  step();
  EXPECT_THAT(ready("message"), HasSubstr("3 of 8 tasks"));
  complete_job();
  for (int i = 0; i < 3; ++i) step();
  EXPECT_EQ(at(set(), "spec.replicas"), 2);
}

TEST_F(Savepoints, RefusesACloneThatACopiedReprocessWouldEmptyAtOnce) {
  Json app = seen_.app;
  app.erase("status");
  seen_ = {.app = app, .has_rollout_slot = true, .default_image = "millrace:1"};
  seen_.namespace_snapshots = {savepoint("shop.other")};
  edit("/cloneFrom", {{"snapshot", "saved"}});
  edit("/reprocess/id", "long-ago");
  step();
  EXPECT_THAT(seen_.jobs, IsEmpty());
  EXPECT_THAT(ready("message"), HasSubstr("would at once discard"));
}

TEST_F(Savepoints, AClonesWorkersStartOnlyAfterItsJobWhichRunsOnce) {
  Json app = seen_.app;
  app.erase("status");
  seen_ = {.app = app, .has_rollout_slot = true, .default_image = "millrace:1"};
  edit("/cloneFrom", {{"snapshot", "saved"}});
  step();
  EXPECT_TRUE(seen_.stateful_sets.empty() && seen_.jobs.empty());
  seen_.namespace_snapshots = {savepoint("shop.other")};
  step();
  EXPECT_THAT(job_arguments(), testing::AllOf(HasSubstr(R"(["clone")"), HasSubstr("--from-app=shop.other")));
  EXPECT_EQ(at(set(), "spec.replicas"), 0);
  EXPECT_THAT(to_text(seen_.config_maps.at(0)), testing::Not(HasSubstr("cloneFrom")));
  complete_job();
  step();
  seen_.namespace_snapshots.clear();
  for (int i = 0; i < 2; ++i) step();
  EXPECT_EQ(at(set(), "spec.replicas"), 2);

  edit("/reprocess/id", "later");
  for (int i = 0; i < 2; ++i) step();
  complete_job();
  for (int i = 0; i < 3; ++i) step();
  EXPECT_EQ(at(set(), "spec.replicas"), 2);
  EXPECT_THAT(seen_.jobs, IsEmpty());
}

}  // namespace
}  // namespace millrace::op
