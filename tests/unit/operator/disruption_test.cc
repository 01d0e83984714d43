// What becomes of an app when its nodes are lost or drained.
#include <algorithm>
#include <functional>

#include "operator/decide/disruption/budget.h"
#include "operator/decide/disruption/lost_nodes.h"
#include "operator/decide/rollout/rollback.h"
#include "operator/observe/node_watch.h"
#include "tests/unit/operator/reconcile_fixture.h"

namespace millrace::op {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;

class Disruption : public Reconcile {
 protected:
  Json& pod(int ordinal) {
    return *std::ranges::find(seen_.pods, "app-" + std::to_string(ordinal),
                              [](const Json& each) { return text_at(each, "metadata.name"); });
  }
  std::string uid(int ordinal) { return text_at(pod(ordinal), "metadata.uid"); }
  void forget(int ordinal) { std::erase(seen_.pods, Json(pod(ordinal))); }
  int replicas() { return static_cast<int>(*integer_at(set(), "spec.replicas")); }

  void run_alone(bool with_volume = false) {
    edit("/replicas", 1);
    if (with_volume) edit("/storage", {{"persistent", true}});
    seen_.pods.clear();
    seen_.stateful_sets.clear();
    step();
    start_alone();
    step();
    ASSERT_EQ(ready(), "Running");
  }

  void start_alone(int ordinal = 0) {
    start_pod(ordinal);
    seen_.reports[uid(ordinal)]->total_tasks = 2;
  }

  // As the node controller leaves a pod: not ready, and with its container still running.
  void lose_node_of(int ordinal, bool answers = false) {
    pod(ordinal)["spec"]["nodeName"] = "far";
    pod(ordinal)["status"]["conditions"][0]["status"] = "False";
    seen_.nodes["far"].not_ready_since = seen_.now;
    if (!answers) seen_.reports[uid(ordinal)].reset();
  }

  void terminate(int ordinal) { pod(ordinal)["metadata"]["deletionTimestamp"] = format_time(seen_.now + 60'000); }
  void evict(int ordinal) {
    terminate(ordinal);
    pod(ordinal)["status"]["conditions"][1] = {{"type", "DisruptionTarget"}, {"status", "True"}};
  }

  void make_unready(int ordinal) {
    pod(ordinal)["status"]["conditions"][0].update(
        {{"status", "False"}, {"lastTransitionTime", format_time(seen_.now)}});
  }

  void find_no_node(int ordinal) {
    start_pod(ordinal, false)["status"] = {
        {"conditions", list_of({{"type", "PodScheduled"}, {"status", "False"}, {"message", "0/2 nodes"}})}};
    pod(ordinal)["metadata"]["creationTimestamp"] = format_time(seen_.now);
  }

  // After a step, as "1 IfHealthyBudget".
  std::string budget() {
    step();
    const Json& spec = at(seen_.disruption_budgets.at(0), "spec");
    return to_text(at(spec, "maxUnavailable")) + " " + text_at(spec, "unhealthyPodEvictionPolicy");
  }
};

TEST_F(Disruption, ReplacesAWorkerOnALostNodeAndNamesTheNodeUntilItIsBack) {
  run_alone();
  lose_node_of(0);
  EXPECT_THAT(step(), IsEmpty()) << "until it is on record";
  EXPECT_THAT(step(), ElementsAre("remove Pod app-0"));
  start_pod(0, false);
  step();
  EXPECT_EQ(ready(), "NodeLost");
  EXPECT_THAT(ready("message"), HasSubstr("the node far"));
  forget(0);
  start_alone();
  step();
  EXPECT_EQ(ready(), "Running");
  EXPECT_TRUE(at(seen_.app, "status.rollout.displaced").is_null());
}

TEST_F(Disruption, LeavesAWorkerThatStillAnswersAndHasItDrainToAStandIn) {
  lose_node_of(1, true);
  step();
  EXPECT_THAT(step(), IsEmpty());
  EXPECT_THAT(actions_.orders->drain, ElementsAre(uid(1)));
  seen_.now += 2 * kNodeReturnMs;
  EXPECT_THAT(step(), ElementsAre("write StatefulSet app"));
  EXPECT_EQ(replicas(), 3);
}

TEST_F(Disruption, RemovesNoPodWhileMostNodesAreLostButHasOneStandIn) {
  lose_node_of(1);
  seen_.nodes["far"].among_most_lost = true;
  step();
  EXPECT_THAT(step(), IsEmpty());
  EXPECT_THAT(ready("message"), HasSubstr("Most nodes are not ready"));
  seen_.now += 2 * kNodeReturnMs;
  EXPECT_THAT(step(), ElementsAre("write StatefulSet app"));
  EXPECT_EQ(replicas(), 3);
  seen_.nodes["far"].among_most_lost = false;
  EXPECT_THAT(step(), Contains("remove Pod app-1"));
}

TEST(Nodes, MostAreLostWhenKubernetesHoldsBackItsEvictions) {
  const auto holds = [](int lost, int all) {
    Nodes nodes;
    for (int i = 0; i < all; ++i) nodes[std::to_string(i)] = i < lost ? Node{.not_ready_since = 1} : Node{};
    return most_are_lost(nodes);
  };
  EXPECT_TRUE(holds(2, 2) && holds(3, 5) && holds(11, 20));
  EXPECT_FALSE(holds(1, 2) || holds(2, 3) || holds(10, 20));
}

TEST_F(Disruption, ForgetsANodeThatComesBackInTime) {
  lose_node_of(1, true);
  step();
  seen_.nodes["far"] = {};
  pod(1)["status"]["conditions"][0]["status"] = "True";
  seen_.now += kNodeReturnMs;
  EXPECT_THAT(step(), IsEmpty());
  EXPECT_THAT(actions_.orders->drain, IsEmpty());
  EXPECT_EQ(ready(), "Running");
}

TEST_F(Disruption, DoesNotRaceAPodThatToleratesALostNode) {
  lose_node_of(1);
  pod(1)["metadata"]["creationTimestamp"] = format_time(seen_.now + 1000);
  step();
  EXPECT_THAT(step(), IsEmpty());
}

TEST_F(Disruption, APodOnALostNodeHoldsUpNoRestartSuspensionOrDeletion) {
  const Observed before = seen_;
  for (const std::string_view what : {"restart", "suspension", "deletion"}) {
    seen_ = before;
    if (what == "restart") edit(kStore, "other");
    if (what == "suspension") edit("/suspend", true);
    if (what == "deletion") seen_.app["metadata"]["deletionTimestamp"] = format_time(seen_.now);
    lose_node_of(1);
    terminate(1);
    EXPECT_THAT(step(), Contains("remove Pod app-1")) << what;
  }
}

TEST_F(Disruption, RemovesAJobsPodOnlyOnceKubernetesHasGivenItUp) {
  edit("/reprocess/id", "first");
  step();
  seen_.pods.clear();
  step();
  Json& pod = seen_.pods.emplace_back(at(seen_.jobs.at(0), "spec.template"));
  pod["metadata"]["name"] = "app-reset";
  pod["spec"]["nodeName"] = "far";
  seen_.nodes["far"].not_ready_since = seen_.now;
  EXPECT_THAT(step(), IsEmpty());
  EXPECT_THAT(ready("message"), HasSubstr("the node far"));
  seen_.pods[0]["metadata"]["deletionTimestamp"] = format_time(seen_.now);
  EXPECT_THAT(step(), ElementsAre("remove Pod app-reset"));
}

TEST_F(Disruption, ALostNodeRollsNoChangeBack) {
  edit(kFilter, "true");
  step();
  const std::string version = text_at(seen_.app, "status.version");
  forget(1);
  start_pod(1, false);
  lose_node_of(1);
  step();
  step();
  find_no_node(1);
  for (int i = 0; i < 3; ++i) {
    step();
    seen_.now += kPendingMs;
  }
  EXPECT_EQ(text_at(seen_.app, "status.version"), version);
  EXPECT_EQ(ready(), "NodeLost");
  EXPECT_THAT(ready("message"), AllOf(HasSubstr("the node far"), HasSubstr("0/2 nodes")));
}

TEST_F(Disruption, ALostNodeDoesNotExcuseAChangeThatFitsNoNode) {
  run_alone();
  edit("/resources/requests/cpu", "64");
  step();
  lose_node_of(0);
  step();
  step();
  find_no_node(0);
  step();
  EXPECT_EQ(ready(), "NodeLost");
  seen_.now += kPendingMs;
  step();
  step();
  EXPECT_EQ(ready(), "RolledBack");
}

TEST_F(Disruption, ALackOfNodesRollsBackOnlyAChangeThatNeedsOthers) {
  const Observed before = seen_;
  for (const bool needs_more : {false, true}) {
    seen_ = before;
    needs_more ? edit("/resources/requests/cpu", "64") : edit(kFilter, "true");
    step();
    forget(1);
    find_no_node(1);
    step();
    seen_.now += kPendingMs;
    step();
    step();
    EXPECT_EQ(ready(), needs_more ? "RolledBack" : "Unschedulable");
  }
}

TEST_F(Disruption, AnotherPodStandsInForOneThatOnlyItsVolumeKeepsFromANode) {
  run_alone(true);
  forget(0);
  find_no_node(0);
  step();
  EXPECT_EQ(replicas(), 1);
  pod(0)["status"]["conditions"][0]["message"] = "1 node(s) didn't match PersistentVolume's node affinity";
  step();
  EXPECT_EQ(replicas(), 2);
}

TEST_F(Disruption, AnotherPodStandsInForOneWhoseVolumeIsOnALostNode) {
  run_alone(true);
  lose_node_of(0);
  step();
  step();
  find_no_node(0);
  step();
  EXPECT_EQ(replicas(), 2);
  start_alone(1);

  // It holds up no change.
  edit(kFilter, "true");
  step();
  EXPECT_THAT(step(), Contains("delete Pod app-0"));
  find_no_node(0);
  EXPECT_THAT(step(), Contains("delete Pod app-1"));
  start_alone(1);
  step();
  EXPECT_EQ(ready(), "NodeLost");

  // Nor is it forgotten while the app is stopped.
  edit("/suspend", true);
  step();
  seen_.pods.clear();
  step();
  EXPECT_EQ(ready(), "Suspended");
  edit("/suspend", false);
  step();
  EXPECT_EQ(replicas(), 2);

  start_alone();
  step();
  EXPECT_EQ(replicas(), 1);
}

TEST_F(Disruption, BlamesANodeNoLongerOnceItIsBackThoughCordoned) {
  run_alone(true);
  lose_node_of(0);
  step();
  step();
  find_no_node(0);
  step();
  start_alone(1);
  step();
  EXPECT_EQ(ready(), "NodeLost");
  seen_.status = api::read_status(seen_.app);
  EXPECT_THAT(nodes_to_observe(seen_), Contains("far")) << "though no pod is on it";

  seen_.nodes["far"] = {};
  step();
  EXPECT_EQ(ready(), "Unschedulable");
  EXPECT_THAT(ready("message"), AllOf(HasSubstr("0/2 nodes"), Not(HasSubstr("delete"))));
  EXPECT_EQ(replicas(), 2) << "the stand-in stays";

  seen_.nodes.erase("far");
  step();
  EXPECT_EQ(ready(), "NodeLost") << "a Node that is deleted is gone for good";
}

TEST_F(Disruption, AnotherPodStandsInForOneThatAFinalizerHolds) {
  run_alone();
  lose_node_of(0);
  terminate(0);
  pod(0)["metadata"].update({{"finalizers", list_of("example.com/audit")}, {"deletionGracePeriodSeconds", 0}});
  EXPECT_THAT(step(), ElementsAre("write StatefulSet app"));
  EXPECT_EQ(replicas(), 2);
  EXPECT_THAT(ready("message"), HasSubstr("finalizers"));
  seen_.nodes["far"] = {};
  step();
  EXPECT_EQ(replicas(), 2) << "also once the node is back";
}

TEST_F(Disruption, AllowsNoEvictionWhileAHandOverNeedsThePods) {
  EXPECT_EQ(budget(), "1 IfHealthyBudget");
  evict(0);
  EXPECT_EQ(budget(), "0 IfHealthyBudget");
  forget(0);
  EXPECT_EQ(budget(), "1 IfHealthyBudget") << "which the missing pod uses up";
  start_pod(0);
  make_unready(0);
  EXPECT_EQ(budget(), "0 IfHealthyBudget");
  forget(0);
  start_pod(0);
  EXPECT_EQ(budget(), "1 IfHealthyBudget");

  edit(kFilter, "true");
  step();
  EXPECT_EQ(budget(), "0 IfHealthyBudget") << "app-1 drains, and both are ready";
}

TEST_F(Disruption, ABrokenWorkerUsesUpNoneOfTheBudget) {
  const Observed before = seen_;
  stop_container(pod(1), kCrashed);
  EXPECT_EQ(budget(), "2 AlwaysAllow");

  const std::pair<Millis, std::function<void()>> cases[] = {
      {kStartHoldsMs, [&] { make_unready(1); }},
      {kProblemHoldsMs,
       [&] {
         make_unready(1);
         seen_.reports[uid(1)]->problem = {"TopicMissing", ""};
       }},
      {kUnschedulableHoldsMs,
       [&] {
         forget(1);
         find_no_node(1);
       }},
      {120'000, [&] { terminate(1); }},
  };
  for (const auto& [holds_ms, strike] : cases) {
    seen_ = before;
    strike();
    EXPECT_THAT(budget(), HasSubstr("IfHealthyBudget")) << holds_ms;
    EXPECT_LE(actions_.recheck_ms.value(), holds_ms);
    seen_.now += holds_ms;
    EXPECT_EQ(budget(), "2 AlwaysAllow") << holds_ms;
  }
}

TEST_F(Disruption, TheBudgetIsWrittenFirstAndMayBeRefused) {
  checks_pass_ = false;
  evict(0);
  edit(kFilter, "true");
  step();
  EXPECT_EQ(actions_.writes.at(0).resource, kDisruptionBudgets);
  EXPECT_TRUE(actions_.writes.at(0).optional);
  EXPECT_EQ(actions_.writes.back().resource, kJobs);
}

TEST_F(Disruption, AnEvictedLoneWorkerWaitsForASuccessor) {
  run_alone();
  EXPECT_EQ(budget(), "1 AlwaysAllow");
  EXPECT_THAT(actions_.orders->successor_wait_ms, ElementsAre(Pair(uid(0), 10'000)));
  evict(0);
  EXPECT_EQ(budget(), "0 IfHealthyBudget");
  EXPECT_EQ(replicas(), 2);
  EXPECT_GT(actions_.orders->successor_wait_ms.at(uid(0)), 60'000);
  start_alone(1);
  forget(0);
  step();
  EXPECT_EQ(replicas(), 2);
  start_alone();
  step();
  drain();
  step();
  EXPECT_EQ(replicas(), 1);
}

TEST_F(Disruption, ALoneWorkerWaitsForNoSuccessorThatCannotCome) {
  run_alone();
  const Observed before = seen_;
  const std::function<void()> cases[] = {
      [&] { terminate(0); },
      [&] { edit("/suspend", true); },
      [&] { edit(kStore, "other"); },
      [&] { seen_.admission.worker_limit = 1; },
      [&] {
        evict(0);
        step();
        find_no_node(1);
      },
  };
  for (const auto& strike : cases) {
    seen_ = before;
    strike();
    step();
    EXPECT_THAT(actions_.orders->successor_wait_ms, IsEmpty());
  }
}

TEST_F(Disruption, AnotherPodStandsInForAnEvictedOneWhoseVolumeCannotMove) {
  run_alone(true);
  evict(0);
  EXPECT_THAT(step(), Not(Contains("write StatefulSet app")));
  forget(0);
  find_no_node(0);
  step();
  EXPECT_EQ(replicas(), 2);
  EXPECT_EQ(ready(), "Unschedulable");
}

}  // namespace
}  // namespace millrace::op
