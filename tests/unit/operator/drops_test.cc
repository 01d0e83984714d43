#include "operator/decide/status/drops.h"

#include "tests/unit/operator/reconcile_fixture.h"

namespace millrace::op {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Json drop(const std::string& step, const char* reason, Json records) {
  return {{"flow", "counts"}, {"step", step}, {"reason", reason}, {"records", std::move(records)}};
}

class Drops : public Reconcile {
 protected:
  // Each of the worker's two tasks reports them.
  void report(const char* pod, const std::vector<Json>& drops) {
    const Json task = {{"role", "active"}, {"state", "running"}, {"dropped", drops}};
    seen_.reports[pod] =
        parse_worker_report(to_text({{"state", "running"}, {"totalTasks", 4}, {"tasks", Json::array({task, task})}}));
  }

  // As "step reason records".
  std::vector<std::string> shown() {
    std::vector<std::string> lines;
    for (const Json& entry : at(seen_.app, "status.dropped")) {
      lines.push_back(text_at(entry, "step") + " " + text_at(entry, "reason") + " " + to_text(at(entry, "records")));
    }
    return lines;
  }
};

TEST_F(Drops, AreAddedUpOverTasksAndWorkersWithLossesFirst) {
  EXPECT_FALSE(seen_.app["status"].contains("dropped"));
  report("pod1", {drop("a", "duplicate", 100), drop("count", "late", 1)});
  report("pod2", {drop("count", "late", 2), drop("b", "skipped", 4), drop("count", "null_key", 5)});
  step();
  EXPECT_THAT(shown(), ElementsAre("count late 6", "count null_key 10", "b skipped 8", "a duplicate 200"));
  EXPECT_EQ(ready(), "Running");
}

TEST_F(Drops, AThrottledAppIsReadyAndSaysSo) {
  report("pod1", {});
  report("pod2", {});
  seen_.reports["pod2"] = parse_worker_report(to_text({{"state", "running"}, {"totalTasks", 2}, {"throttled", true}}));
  seen_.reports["pod1"]->total_tasks = 2;
  step();
  EXPECT_EQ(ready(), "Running");
  EXPECT_THAT(to_text(at(seen_.app, "status.conditions")), testing::HasSubstr("throttling"));
}

TEST_F(Drops, CountsThatKeepGrowingAreWrittenOnceAMinuteAndEndExact) {
  int writes = 0;
  for (int second = 1; second <= 150; ++second) {
    report("pod1", {drop("count", "late", second), drop("a", "duplicate", second * second)});
    step();
    writes += actions_.status ? 1 : 0;
  }
  EXPECT_EQ(writes, 3);

  seen_.now += kDropsRewriteMs;
  step();
  EXPECT_THAT(shown(), ElementsAre("count late 300", "a duplicate 45000"));
  seen_.now += 2 * kDropsKeptMs;
  step();
  EXPECT_FALSE(actions_.status.has_value());
}

TEST_F(Drops, ANewCauseShowsAtOnce) {
  report("pod1", {drop("a", "duplicate", 1)});
  step();
  report("pod1", {drop("a", "duplicate", 2), drop("count", "late", 1)});
  step();
  EXPECT_THAT(shown(), ElementsAre("count late 2", "a duplicate 2"));
}

TEST_F(Drops, OutlastTheirWorkersCountsByADay) {
  report("pod1", {drop("count", "late", 1)});
  step();
  report("pod1", {});
  seen_.now += kDropsKeptMs / 2;
  step();
  EXPECT_THAT(shown(), ElementsAre("count late 2"));
  seen_.now += kDropsKeptMs / 2;
  step();
  EXPECT_THAT(shown(), IsEmpty());
}

TEST_F(Drops, TheListIsBoundedWhateverWorkersSay) {
  std::string long_name = "\"{{x}}\n";
  while (long_name.size() < 5000) long_name += "€";
  std::vector<Json> drops = {1, drop("z", "late", -1), drop("z", "late", "many")};
  for (int step = 0; step < 100; ++step) drops.push_back(drop(std::to_string(step), "duplicate", 1));
  report("pod1", drops);
  step();
  drops.push_back(drop(long_name, "late", 1));
  report("pod2", drops);
  step();
  ASSERT_EQ(shown().size(), api::kMaxDropCauses);
  EXPECT_THAT(shown().front(), AllOf(testing::StartsWith("\"{{x}}\n€"), testing::EndsWith("... late 2")));
  EXPECT_LT(shown().front().size(), 300U);

  seen_.app = Json::parse(seen_.app.dump());  // As the server would hand it back.
  step();
  EXPECT_FALSE(actions_.status.has_value());
}

}  // namespace
}  // namespace millrace::op
