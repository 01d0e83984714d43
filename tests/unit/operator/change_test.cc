// What the operator and its webhook make of an edit's effect on the state.
#include "operator/decide/manifest/review.h"
#include "operator/decide/rollout/rollback.h"
#include "tests/unit/operator/reconcile_fixture.h"

namespace millrace::op {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class StateChange : public Reconcile {
 protected:
  static Json aggregate(const char* fields) {
    return {{"aggregate", {{"store", "sums"}, {"fields", Json::parse(fields)}}}};
  }

  // All pods go, and the new template is left for the test to start pods from.
  void stop_all() {
    step();
    step();
    ASSERT_EQ(integer_at(set(), "spec.replicas"), 0);
    seen_.pods.clear();
    step();
    step();
  }

  void run_with(const char* pointer, Json value) {
    edit(pointer, std::move(value));
    stop_all();
    start_pod(0);
    start_pod(1);
    step();
    step();
    ASSERT_EQ(ready(), "Running");
  }

  ReviewVerdict review_of(const char* pointer, Json value) {
    Json edited = seen_.app;
    edited[Json::json_pointer(pointer)] = std::move(value);
    return review({{"uid", "r"}, {"object", edited}, {"oldObject", seen_.app}}, {}, false, inspect_topology);
  }

  std::string running_version() { return annotation(at(set(), "spec.template"), kVersion); }

  static constexpr const char* kStep = "/topology/0/steps/1";
  static constexpr const char* kSum = R"({"x": {"sum": "value.n"}})";
  static constexpr const char* kMax = R"({"x": {"max": "value.n"}})";
};

TEST_F(StateChange, AnotherFunctionForAFieldDisturbsNoWorker) {
  run_with(kStep, aggregate(kSum));
  edit(kStep, aggregate(kMax));
  EXPECT_THAT(step(), IsEmpty());
  EXPECT_EQ(ready(), "IncompatibleState");
  EXPECT_THAT(ready("message"), HasSubstr("field x"));
}

TEST_F(StateChange, ANewFieldStopsAllWorkersAlthoughTheTasksStay) {
  run_with(kStep, aggregate(kSum));
  run_with(kStep, aggregate(R"({"x": {"sum": "value.n"}, "y": {"count": {}}})"));
}

TEST_F(StateChange, IsNotRolledBackToAStoreThatWouldStartEmpty) {
  const std::string stable = running_version();
  edit(kStep, aggregate(kSum));
  stop_all();
  start_pod(0);
  stop_container(start_pod(1), kCrashed);
  for (int turn = 0; turn < 4; ++turn, seen_.now += kFaultMs) step();
  EXPECT_NE(running_version(), stable);
  EXPECT_THAT(ready("message"), HasSubstr("not rolled back, since it has removed store counts"));

  // The state is that version's now, though it never became the stable one.
  const std::string failing = running_version();
  edit(kStep, aggregate(kMax));
  step();
  EXPECT_EQ(running_version(), failing);
  EXPECT_EQ(ready(), "IncompatibleState");
}

TEST_F(StateChange, IsRolledBackIfItNeverRan) {
  const std::string stable = running_version();
  edit(kStep, aggregate(kSum));
  stop_all();
  stop_container(start_pod(0), R"({"state": {"waiting": {"reason": "ErrImagePull"}}})");
  for (int turn = 0; turn < 4; ++turn, seen_.now += kFaultMs) step();
  EXPECT_EQ(running_version(), stable);
}

TEST_F(StateChange, TheWebhookRefusesWhatTheControllerWouldAndWarnsOfEmptyStores) {
  const Json window = {{"window", {{"tumbling", "1m"}}}};
  constexpr const char* kFirstStep = "/spec/topology/0/steps/0";
  step();
  EXPECT_THAT(review_of(kFirstStep, window).refusal, HasSubstr("store counts would be misread"));
  EXPECT_THAT(review_of("/spec/topology/0/steps/1/count/store", "other").warnings,
              ElementsAre("store counts is removed", "store other starts empty"));

  const Json running = seen_.app;
  seen_.app["metadata"]["annotations"][kRetry] = "1";
  EXPECT_EQ(review_of(kFirstStep, window).refusal, "");
  seen_.app = running;
  edit("/reprocess/id", "first");
  EXPECT_EQ(review_of(kFirstStep, window).refusal, "");

  // Undoing an edit that got past it must not be judged against that edit.
  seen_.app = running;
  edit("/topology/0/steps/0", window);
  step();
  EXPECT_EQ(review_of(kFirstStep, {{"filter", "true"}}).refusal, "");
}

}  // namespace
}  // namespace millrace::op
