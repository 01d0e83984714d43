#include <string>
#include <vector>

#include "tests/unit/operator/reconcile_fixture.h"

namespace millrace::op {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

class Skips : public Reconcile {
 protected:
  void ask(const char* request) { seen_.app["metadata"]["annotations"][api::kSkipAnnotation] = request; }
  void end_job(const char* how) {
    seen_.jobs.at(0)["status"]["conditions"] = Json::array({{{"type", how}, {"status", "True"}, {"message", "why"}}});
  }
  std::vector<std::string> event_reasons() const {
    std::vector<std::string> reasons;
    for (const Json& event : actions_.events) reasons.push_back(text_at(event, "reason"));
    return reasons;
  }
};

TEST_F(Skips, RunsOneJobBesideTheWorkersAndRestartsThoseThatFailedOnTheirInput) {
  stop_container(seen_.pods.at(1), R"({"state": {"waiting": {"reason": "CrashLoopBackOff"}},
      "lastState": {"terminated": {"exitCode": 1, "message": "error: BadRecord: offset 7"}}})");
  ask("--in/2/7/first");
  EXPECT_THAT(step(), ElementsAre(StartsWith("write Job")));
  const auto arguments =
      at(seen_.jobs.at(0), "spec.template.spec.containers").at(0).at("args").get<std::vector<std::string>>();
  EXPECT_THAT(std::vector(arguments.begin(), arguments.begin() + 3),
              ElementsAre("skip", "--app", "/etc/millrace/app.yaml"));
  EXPECT_THAT(std::vector(arguments.end() - 4, arguments.end()), ElementsAre("--", "--in", "2", "7"));
  EXPECT_THAT(step(), IsEmpty());

  end_job("Complete");
  EXPECT_THAT(step(), ElementsAre("delete Pod app-1"));
  EXPECT_THAT(event_reasons(), Contains("RecordSkipped"));
  EXPECT_EQ(at(seen_.app, "status.lastSkip.accepted"), true);
  EXPECT_THAT(step(), ElementsAre(StartsWith("delete Job")));
  EXPECT_THAT(step(), IsEmpty());
  EXPECT_THAT(event_reasons(), Not(Contains("RecordSkipped")));
}

TEST_F(Skips, ARefusalLeavesAWarningAndIsNotTriedAgain) {
  ask("in/0/7");
  step();
  end_job("Failed");
  EXPECT_THAT(step(), IsEmpty());
  EXPECT_THAT(event_reasons(), ElementsAre("SkipRefused"));
  EXPECT_EQ(text_at(seen_.app, "status.lastSkip.message"), "why");
  step();
  EXPECT_THAT(step(), IsEmpty());
  ask("in/0/7/again");
  EXPECT_THAT(step(), ElementsAre(StartsWith("write Job")));
}

TEST_F(Skips, NothingButARecordsNameReachesTheJob) {
  for (const char* request : {"in", "in/0", "in/0/-1", "$(MILLRACE_TOKEN)/0/1", "in/--tls/1", "a b/0/1"}) {
    ask(request);
    EXPECT_THAT(step(), IsEmpty()) << request;
    EXPECT_THAT(text_at(seen_.app, "status.lastSkip.message"), HasSubstr("TOPIC/PARTITION/OFFSET"));
  }
}

TEST_F(Skips, IsRefusedDuringAResetAndNotRepeatedAfterIt) {
  edit("/reprocess/id", "again");
  ask("in/0/7");
  EXPECT_THAT(step(), Not(Contains(StartsWith("write Job"))));
  EXPECT_THAT(text_at(seen_.app, "status.lastSkip.message"), HasSubstr("being reset"));
  seen_.app["spec"].erase("reprocess");
  EXPECT_THAT(step(), Not(Contains(StartsWith("write Job"))));
}

}  // namespace
}  // namespace millrace::op
