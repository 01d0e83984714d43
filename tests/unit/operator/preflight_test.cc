// The Job that checks a change, or a savepoint, while the workers still run.
#include <string>

#include "operator/decide/rollout/jobs.h"
#include "tests/unit/operator/reconcile_fixture.h"

namespace millrace::op {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class Preflights : public Reconcile {
 protected:
  Preflights() {
    checks_pass_ = false;
    step();
  }

  void ask_for_rewind() {
    edit("/snapshots", {{"url", "s3://bucket/prefix"}});
    edit("/reprocess", {{"id", "undo"}, {"fromSnapshot", "saved"}});
    const Json object = Json::parse(R"({"metadata": {"name": "saved", "uid": "s1"}, "spec": {"consistent": true}})");
    seen_.namespace_snapshots = {{object, {"Completed", "", "streamsnapshot.saved.1", 1000, "shop.app"}}};
  }

  Json& job() { return seen_.jobs.at(0); }
  std::string arguments() { return to_text(at(at(job(), "spec.template.spec.containers")[0], "args")); }

  void start_job() {
    step();
    job()["metadata"].update({{"uid", "job"}, {"creationTimestamp", format_micro_time(seen_.now)}});
  }

  void end_job(int status, const std::string& message) {
    const Json ended = {{"terminated", {{"exitCode", status}, {"message", message}}}};
    seen_.pods.push_back({{"metadata", {{"name", "app-check-x"}, {"ownerReferences", list_of({{"uid", "job"}})}}},
                          {"status", {{"containerStatuses", list_of({{"name", "worker"}, {"state", ended}})}}}});
    job()["status"]["conditions"][0] = {{"type", status == 0 ? "Complete" : "Failed"},
                                        {"status", "True"},
                                        {"lastTransitionTime", format_micro_time(seen_.now)}};
  }

  bool is_undisturbed() {
    for (int turn = 0; turn < 3; ++turn) step();
    return set() == set_before_ && actions_.orders->drain.empty() && seen_.pods.size() >= 2;
  }

  Json set_before_ = set();
};

TEST_F(Preflights, AnEditThatWorkersWouldRefuseDisturbsNone) {
  edit(kStore, "other");
  start_job();
  EXPECT_THAT(arguments(), HasSubstr(R"(["worker",)"));
  EXPECT_THAT(arguments(), HasSubstr("--check"));
  EXPECT_TRUE(is_undisturbed());
  EXPECT_THAT(ready("message"), HasSubstr("checking the change"));

  end_job(1, "error: IncompatibleState: records wait in topic t\n");
  EXPECT_TRUE(is_undisturbed());
  EXPECT_EQ(ready(), "IncompatibleState");
  EXPECT_THAT(ready("message"), HasSubstr("records wait in topic t"));
  EXPECT_THAT(seen_.jobs, IsEmpty());

  seen_.app["metadata"]["annotations"][kRetry] = "1";
  EXPECT_TRUE(is_undisturbed());
  EXPECT_EQ(seen_.jobs.size(), 1U);
}

TEST_F(Preflights, AnEditGoesAheadOnceItsCheckHasPassed) {
  edit(kStore, "other");
  start_job();
  end_job(0, "");
  EXPECT_FALSE(is_undisturbed());
  EXPECT_THAT(seen_.jobs, IsEmpty());
}

TEST_F(Preflights, AnEditGoesAheadIfItsCheckFailsWithoutAVerdict) {
  edit(kStore, "other");
  start_job();
  end_job(1, "error: BrokerUnreachable: no answer");
  EXPECT_FALSE(is_undisturbed());
}

TEST_F(Preflights, AnEditGoesAheadIfItsCheckGetsNoPod) {
  edit(kStore, "other");
  start_job();
  EXPECT_TRUE(is_undisturbed());
  seen_.now += kPreflightStartMs;
  EXPECT_FALSE(is_undisturbed());
}

TEST_F(Preflights, AnEditOutsideTheTopologyNeedsNone) {
  edit("/commitInterval", "1s");
  EXPECT_FALSE(is_undisturbed());
  EXPECT_THAT(seen_.jobs, IsEmpty());
}

TEST_F(Preflights, ARewindThatWouldBeRefusedStopsNoWorkerAndIsCheckedAgain) {
  ask_for_rewind();
  start_job();
  EXPECT_THAT(arguments(), HasSubstr("--from-snapshot=streamsnapshot.saved.1"));
  EXPECT_THAT(arguments(), HasSubstr("--check"));
  EXPECT_TRUE(is_undisturbed());
  EXPECT_EQ(ready(), "Reprocessing");

  end_job(1, "error: InputGap: retention has cut topic in");
  EXPECT_TRUE(is_undisturbed());
  EXPECT_EQ(ready(), "SavepointUnusable");
  EXPECT_THAT(ready("message"), HasSubstr("InputGap: retention has cut topic in"));

  seen_.now += kResetRetryMs;
  EXPECT_TRUE(is_undisturbed());
  EXPECT_TRUE(at(job(), "status").is_null());
}

TEST_F(Preflights, ARewindsCheckIsNotTakenForTheRewind) {
  ask_for_rewind();
  start_job();
  end_job(0, "");
  step();
  EXPECT_EQ(at(set(), "spec.replicas"), 0);
  seen_.pods.clear();
  step();
  ASSERT_EQ(seen_.jobs.size(), 1U);
  EXPECT_THAT(arguments(), Not(HasSubstr("--check")));
  EXPECT_THAT(api::read_status(seen_.app).rollout.reprocessed, IsEmpty());
}

}  // namespace
}  // namespace millrace::op
